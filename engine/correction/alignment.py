"""Where each token was heard: the path through attention that never goes back."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from engine.text.words import is_spoken

SPREAD = 5  # frames over which a peak is summed, since heads disagree by a frame or two


def heat(focus: Tensor) -> NDArray[np.float32]:
    """Focus (step, frame), summed around each frame."""
    return (functional.avg_pool1d(focus[None], SPREAD, 1, SPREAD // 2)[0] * SPREAD + focus / 8).numpy()


def align(focus: Tensor) -> NDArray[np.int64]:
    """The non-decreasing frames (step,) that gather the most of focus (step, frame).

    One stray peak cannot move the path, as it would move γ.
    """
    if not len(focus):
        return np.zeros(0, dtype=np.int64)
    gathered = heat(focus)
    for step in range(1, len(gathered)):
        gathered[step] += np.maximum.accumulate(gathered[step - 1])
    path = np.empty(len(gathered), dtype=np.int64)
    latest = gathered.shape[1] - 1
    for step in reversed(range(len(gathered))):
        path[step] = latest = int(gathered[step, : latest + 1].argmax())
    return path


def align_spoken(focus: Tensor, pieces: Sequence[str]) -> list[int]:
    """A frame for every step. Punctuation takes that of the spoken token before it."""
    spoken = np.flatnonzero([is_spoken(piece) for piece in pieces])
    frames = np.zeros(len(pieces), dtype=np.int64)
    frames[spoken] = align(focus[spoken])
    return np.maximum.accumulate(frames).tolist()
