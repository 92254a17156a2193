"""A track read against the audio: where each of its tokens was heard."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Self

import numpy as np
from numpy.typing import NDArray
from torch.nn import functional

from engine.correction.track import Track
from engine.text.tokenizer import Tokenizer
from engine.text.words import is_spoken

SPREAD = 5  # frames over which a peak is summed, since heads disagree by a frame or two
MIN_ECHOES = 4  # in a row, to make a loop

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Reading:
    track: Track
    tokenizer: Tokenizer
    end_token: int

    @cached_property
    def tokens(self) -> Indices:
        return self.track.tokens.numpy()

    @cached_property
    def pieces(self) -> list[str]:
        return self.tokenizer.pieces(self.tokens.tolist())

    @property
    def ended(self) -> bool:
        """False if the search was cut off."""
        return self.end_token in self.tokens[-1:]

    @property
    def num_frames(self) -> int:
        return self.track.focus.shape[-1]

    @property
    def num_tokens(self) -> int:
        """The end token aside."""
        return len(self.tokens) - self.ended

    @property
    def written(self) -> list[int]:
        """The tokens, less the end token."""
        return self.tokens[: self.num_tokens].tolist()

    @cached_property
    def spoken(self) -> Indices:
        """The steps whose attention is evidence."""
        return np.flatnonzero([is_spoken(piece) for piece in self.pieces])

    @cached_property
    def gamma(self) -> Indices:
        """Where each step's focus peaks."""
        return self._for_every_step(self._heat.argmax(-1))

    @cached_property
    def frames(self) -> Indices:
        """Where each step was heard. The frames never go back, and one stray peak cannot move them."""
        # Tokens written again from one place share one vote, or a long loop would drag the path to it.
        votes = 1 / self._twins(self.gamma, SPREAD).sum(-1)
        return self._for_every_step(_best_path(self._heat * votes[self.spoken, None]))

    @property
    def sharpness(self) -> NDArray[np.float32]:
        """For each spoken token, the attention around its peak."""
        return self._heat.max(-1)

    @property
    def log_prob(self) -> float:
        """Of the spoken tokens."""
        return float(self.track.log_probs[self.spoken].sum())

    def echoes(self, margin: int) -> NDArray[np.bool_]:
        """Which steps repeat text with no audio to show for it. A true repeat is heard somewhere else.

        A stall writes one token twice from the same frame. A rewind writes a passage twice, and since
        `frames` cannot go back, one of the two is squeezed into a single frame.
        """
        tokens = self.tokens[self.spoken]
        same = (tokens[:, None] == tokens) & ~np.eye(len(tokens), dtype=bool)
        pairs = (same[1:, 1:] & same[:-1, :-1]).any(-1)  # each pair of neighbours that also stands elsewhere
        repeated = np.append(pairs, False) | np.append(False, pairs)
        squeezed = np.diff(self.frames[self.spoken], prepend=-SPREAD) <= SPREAD // 2
        echoes = np.tril(self._twins(self.frames, margin), -1).sum(-1) > 0
        for first, end in runs(repeated & squeezed):
            if end - first >= MIN_ECHOES:
                echoes[self.spoken[first] : self.spoken[end - 1] + 1] = True
        return echoes

    @cached_property
    def chants(self) -> list[Indices]:
        """The steps of each run of one word, three or more long. Decoders lose count of these."""
        groups = groupby(self.spoken, lambda step: self.pieces[step].strip().lower())
        return [steps for _, run in groups if len(steps := np.array(list(run))) >= 3]

    def until(self, step: int) -> Self:
        """The track as if it had ended at that step."""
        track = self.track.until(step + 1).map(lambda values: values.clone())
        track.tokens[-1] = self.end_token
        return replace(self, track=track)

    @cached_property
    def _heat(self) -> NDArray[np.float32]:
        """(spoken step, frame). A little of the bare focus breaks the ties that summing makes."""
        focus = self.track.focus
        around = functional.avg_pool1d(focus[None], SPREAD, 1, SPREAD // 2)[0] * SPREAD
        return (around + focus / 8).numpy()[self.spoken]

    def _twins(self, frames: Indices, margin: int) -> NDArray[np.bool_]:
        """(step, step): the same token, within a margin of the same frame."""
        return (self.tokens[:, None] == self.tokens) & (abs(frames[:, None] - frames) <= margin)

    def _for_every_step(self, frames: Indices) -> Indices:
        """Punctuation takes the frame of the spoken token before it."""
        latest = np.searchsorted(self.spoken, np.arange(len(self.tokens)), side="right")
        return np.concatenate([[0], frames])[latest]


def runs(flags: NDArray[np.bool_]) -> list[list[int]]:
    """The start and end of each run of true flags."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()


def _best_path(heat: NDArray[np.floating]) -> Indices:
    """The non-decreasing frames (step,) that gather the most heat (step, frame)."""
    gathered = heat.copy()
    for step in range(1, len(gathered)):
        gathered[step] += np.maximum.accumulate(gathered[step - 1])
    path = np.empty(len(gathered), dtype=np.int64)
    latest = gathered.shape[1] - 1
    for step in reversed(range(len(gathered))):
        path[step] = latest = int(gathered[step, : latest + 1].argmax())
    return path
