"""Evidence from a voice detector: faults are found by laying γ beside the stretches of speech."""

import os
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from engine.correction.alignment import align, heat
from engine.correction.faults import Finding
from engine.correction.steering import Course
from engine.correction.track import Track
from engine.correction.voice import Voice
from engine.text.tokenizer import Tokenizer
from engine.text.words import is_spoken

P = lambda k, d: float(os.environ.get(k, d))
MIN_ECHOES = 4


@dataclass(frozen=True)
class VoiceEvidence:
    voice: Voice
    num_frames: int
    frame_s: float
    tokenizer: Tokenizer
    no_speech_probability: float | None
    delta: int  # in frames, like nu
    nu: int

    @cached_property
    def speech_before(self) -> NDArray[np.int64]:
        """How many frames of speech precede each frame, and the end. Healthy decodes seldom ask."""
        return np.concatenate([[0], np.cumsum(self.voice.in_frames(self.num_frames, self.frame_s))])

    @cached_property
    def course(self) -> Course:
        frames = np.arange(self.num_frames)
        heard = self.speech_before[frames]
        last = np.searchsorted(self.speech_before, heard + P("REACH", 1) * self.nu).clip(
            max=self.num_frames - 1
        )
        ending = np.where(self.speech_before[-1] - heard > self.nu, -1, 0)
        return Course(
            first=frames - int(self.delta * P("BACK", 1)), last=last, least=frames, most=last, ending=ending
        )

    def audit(self, track: Track) -> list[Finding]:
        steps = self._spoken_steps(track)
        findings = self._gaps(track, steps) + self._loops(track, steps)
        return sorted(findings, key=lambda finding: finding.step)

    def cost(self, track: Track) -> float:
        steps = self._spoken_steps(track)
        lost = sum(self._speech(gap.start, gap.end) for gap in self._gaps(track, steps)) * self.frame_s
        echoes = self._echoes(track, steps).sum()
        return float(P("LOST", 4) * lost + echoes - track.log_probs[steps].sum())

    def _spoken_steps(self, track: Track) -> NDArray[np.int64]:
        return np.flatnonzero([is_spoken(piece) for piece in self.tokenizer.pieces(track.tokens.tolist())])

    def _speech(self, start: int, end: int) -> int:
        return int(self.speech_before[end] - self.speech_before[start])

    def _gaps(self, track: Track, steps: NDArray[np.int64]) -> list[Finding]:
        stops = [0, *align(track.focus[steps]).tolist(), self.num_frames]
        nexts = [*steps.tolist(), len(track) - 1]
        return [
            Finding(
                "early_stop" if end == self.num_frames else "skip", start, end, step if index else 0, start
            )
            for index, (start, end, step) in enumerate(zip(stops, stops[1:], nexts, strict=False))
            if end - start > self.nu and self._speech(start, end) > self.nu
        ]

    def _echoes(self, track: Track, steps: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which tokens were written before from the same place. A true repeat is heard somewhere else."""
        if not len(steps):
            return np.zeros(0, dtype=bool)
        tokens, path = track.tokens[steps].numpy(), align(track.focus[steps])
        gamma = heat(track.focus[steps]).argmax(-1)
        near = (abs(gamma[:, None] - gamma) <= self.delta) | (abs(path[:, None] - path) <= self.delta)
        return np.tril((tokens[:, None] == tokens) & near, -1).any(-1)

    def _loops(self, track: Track, steps: NDArray[np.int64]) -> list[Finding]:
        edges = np.flatnonzero(np.diff(self._echoes(track, steps), prepend=False, append=False))
        path = align(track.focus[steps])
        return [
            Finding(
                "loop",
                int(path[first - 1]),
                int(path[end - 1]) + self.delta,
                int(steps[first]),
                int(path[first - 1]),
            )
            for first, end in edges.reshape(-1, 2)
            if end - first >= MIN_ECHOES
        ]
