"""What a teacher's encoder makes of each training clip. It listens once, before training starts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from engine.audio import SAMPLE_RATE
from engine.models.speech_model import SpeechModel
from engine.training.clips import ClipStore

Frames = NDArray[np.float32]  # (frame, channel)

FRAME_SAMPLES = SAMPLE_RATE // 25  # as the student's encoder has them
PIECE_FRAMES = 750  # 30 s, the most that a Whisper hears at once
STORED = np.dtype("<f2")
PRIOR_CLIPS = 20  # The mean at a place that fewer clips reach leans on the mean of all places.


def num_frames(num_samples: int) -> int:
    return math.ceil(num_samples / FRAME_SAMPLES)


@dataclass(frozen=True)
class TeacherFrames:
    """The frames of a store's clips, end to end in a file beside it."""

    path: Path
    starts: list[int]  # each clip's first frame, and last the number of frames
    # Whisper's frames tell their place in the window. A student that knows only distances cannot learn that.
    means: Frames  # for each place in a piece
    deviations: NDArray[np.float32]  # for each channel

    @property
    def width(self) -> int:
        return len(self.deviations)

    @classmethod
    def open(cls, store: ClipStore) -> Self | None:
        """None if no teacher has heard the store."""
        if not store.path.with_suffix(".npz").exists():
            return None
        starts = accumulate((num_frames(clip.num_samples) for clip in store.clips), initial=0)
        with np.load(store.path.with_suffix(".npz")) as moments:
            return cls(store.path.with_suffix(".frames"), list(starts), **moments)

    def read(self, clip: int) -> Frames:
        """With zero mean and unit variance in each channel."""
        start, count = self.starts[clip], self.starts[clip + 1] - self.starts[clip]
        stored = np.fromfile(
            self.path, STORED, count * self.width, offset=start * self.width * STORED.itemsize
        )
        means = self.means[np.arange(count) % PIECE_FRAMES]
        return (stored.reshape(count, -1) - means) / self.deviations


def record_teacher(teacher: SpeechModel, store: ClipStore, on_clip: Callable[[], None]) -> None:
    """Write the files that `TeacherFrames.open` reads."""
    moments = _Moments()
    with store.path.with_suffix(".frames").open("wb") as file, teacher.inference():
        for clip in store.clips:
            on_clip()
            samples = torch.from_numpy(store.read(clip.first_sample, clip.num_samples))
            for piece in samples.split(PIECE_FRAMES * FRAME_SAMPLES):
                frames = _listen(teacher, piece)
                file.write(frames.numpy().astype(STORED).tobytes())
                moments.add(frames)
    means, deviations = moments.result()
    np.savez(store.path.with_suffix(".npz"), means=means.numpy(), deviations=deviations.numpy())


def _listen(teacher: SpeechModel, samples: Tensor) -> Tensor:
    """Frames (frame, channel) at the student's rate."""
    padded = functional.pad(samples, (0, max(0, SAMPLE_RATE - len(samples))))  # Some encoders need a length.
    encoding = teacher.encode([padded.to(teacher.device)])
    heard = encoding.frames[0, : int(encoding.lengths[0])].float().cpu()
    return functional.adaptive_avg_pool1d(heard.T, num_frames(len(padded))).T[: num_frames(len(samples))]


class _Moments:
    def __init__(self) -> None:
        self.counts = torch.zeros(PIECE_FRAMES, 1, dtype=torch.float64)
        self.sums = self.squares = torch.zeros((), dtype=torch.float64)

    def add(self, frames: Tensor) -> None:
        self.counts[: len(frames)] += 1
        self.sums = self.sums + functional.pad(frames.double(), (0, 0, 0, PIECE_FRAMES - len(frames)))
        self.squares = self.squares + frames.double().square().sum(0)

    def result(self) -> tuple[Tensor, Tensor]:
        """The mean at each place, and each channel's deviation from those."""
        total = self.counts.sum()
        means = (self.sums + PRIOR_CLIPS * self.sums.sum(0) / total) / (self.counts + PRIOR_CLIPS)
        explained = (means * (2 * self.sums - self.counts * means)).sum(0)
        return means.float(), ((self.squares - explained) / total).clamp(min=1e-8).sqrt().float()
