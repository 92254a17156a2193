"""A window's frames measured in speech, so that a pause of any length counts for nothing."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from engine.audio.voice import Voice
from engine.correction.guard.evidence import Span
from engine.correction.guard.steering import SteeringPlan
from engine.search.aligned import Indices

TOKEN_S = 0.3  # γ marks where a token starts, so this much of the speech after it is that token's.
PUSH = 25.0
LONGEST_PIECE_S = 6  # In more than this, the witness would skip speech as the decoder did.


@dataclass(frozen=True)
class SpeechMap:
    voice: Voice
    num_frames: int
    frame_s: float
    delta: int  # in frames, like nu
    nu: int
    language: str | None = None  # that the decoder was asked to write
    room: int = sys.maxsize  # the most tokens that it can write
    openings: Mapping[str, float] = field(default_factory=dict)  # how likely it was to begin with each piece

    @property
    def token_frames(self) -> int:
        return round(TOKEN_S / self.frame_s)

    @property
    def lag(self) -> int:
        """γ comes at most this long after a word begins."""
        return self.token_frames // 2

    @property
    def longest_gap(self) -> int:
        return self.nu + self.token_frames

    @cached_property
    def plan(self) -> SteeringPlan:
        """Attend to the next ν of speech, and do not end while more than that is left."""
        frames = np.arange(self.num_frames)
        heard = self._speech_before[frames]
        last = np.searchsorted(self._speech_before, heard + self.nu).clip(max=self.num_frames - 1)
        ending = np.where(self._speech_before[-1] - heard > self.longest_gap, -1, 0)
        return SteeringPlan(frames - self.delta, last, least=frames, most=last, ending=ending, push=PUSH)

    def speech(self, start: int, end: int) -> int:
        """How many frames of speech lie between two frames."""
        before, through = self._speech_before.take([start, end], mode="clip")
        return int(through - before)

    def crop(self, start: int, end: int) -> Span:
        """A span less the silence at its ends."""
        start, end = max(start, 0), min(end, self.num_frames)
        voiced = start + np.flatnonzero(np.diff(self._speech_before[start : end + 1]))
        if not len(voiced):
            return start, end
        return max(start, int(voiced[0]) - self.token_frames), min(end, int(voiced[-1]) + self.token_frames)

    def pieces(self, start: int, end: int) -> list[Span]:
        """A span's speech in crops, divided at its pauses."""
        start, end = self.crop(start, end)
        start_s, end_s = start * self.frame_s, end * self.frame_s
        if end_s - start_s <= LONGEST_PIECE_S:
            return [(start, end)]
        cut = round(
            self.voice.quietest_s(start_s + 1, min(start_s + LONGEST_PIECE_S, end_s - 1)) / self.frame_s
        )
        spans = [self.crop(start, cut), *self.pieces(cut, end)]
        return [span for span in spans if self.speech(*span)]

    @cached_property
    def _speech_before(self) -> Indices:
        """How many frames of speech precede each frame, and the end."""
        return np.concatenate([[0], np.cumsum(self.voice.in_frames(self.num_frames, self.frame_s))])
