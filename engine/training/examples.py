"""Turn planned examples into sound: join their clips, then vary their speed, level, clipping and noise."""

from dataclasses import dataclass

import numpy as np
import soxr

from engine.audio import SAMPLE_RATE, Samples
from engine.training.clips import ClipStore
from engine.training.sampler import Example

PEAK_DB = (-24.0, 0.0)
CLIP_PEAK_DB = (-6.0, 0.0)  # of each joined clip, relative to its example
OVERLOAD_DB, OVERLOAD_SHARE = (0.0, 20.0), 0.25
HISS_SNR_DB, HISS_SHARE = (25.0, 60.0), 0.8
NOISE_SNR_DB, NOISE_SHARE = (10.0, 20.0), 0.5


@dataclass(frozen=True)
class Speech:
    """A batch, with one entry per example in each list."""

    waveforms: list[Samples]
    tokens: list[list[int]]
    texts: list[str]

    @property
    def duration_s(self) -> float:
        return sum(map(len, self.waveforms)) / SAMPLE_RATE

    @property
    def num_tokens(self) -> int:
        """With the end token, so never zero."""
        return sum(len(tokens) + 1 for tokens in self.tokens)


@dataclass(frozen=True)
class Renderer:
    speech: ClipStore
    perturb: bool = False
    noise: ClipStore | None = None

    def render(self, examples: list[Example], rng: np.random.Generator) -> Speech:
        strings = [[self.speech.clips[index] for index in example.clips] for example in examples]
        return Speech(
            waveforms=[self._waveform(example, rng) for example in examples],
            tokens=[[token for clip in clips for token in clip.tokens] for clips in strings],
            texts=[" ".join(clip.text for clip in clips) for clips in strings],
        )

    def _waveform(self, example: Example, rng: np.random.Generator) -> Samples:
        samples = self._join(example, rng)
        if example.speed != 1:
            samples = soxr.resample(samples, SAMPLE_RATE * example.speed, SAMPLE_RATE)
        if self.perturb and rng.random() < OVERLOAD_SHARE:
            peak = np.abs(samples).max()
            samples = (samples * _gain(rng.uniform(*OVERLOAD_DB))).clip(-peak, peak)
        if self.noise and rng.random() < NOISE_SHARE:
            samples = _mix(samples, _excerpt(self.noise, len(samples), rng), rng.uniform(*NOISE_SNR_DB))
        if self.perturb and rng.random() < HISS_SHARE:
            samples = _mix(samples, rng.standard_normal(len(samples), np.float32), rng.uniform(*HISS_SNR_DB))
        return samples

    def _join(self, example: Example, rng: np.random.Generator) -> Samples:
        peak_db = rng.uniform(*PEAK_DB)
        parts = [_silence(example.pauses_s[0])]
        for index, pause_s in zip(example.clips, example.pauses_s[1:], strict=True):
            clip = self.speech.clips[index]
            samples = self.speech.read(clip.first_sample, clip.num_samples)
            if self.perturb and (peak := float(np.abs(samples).max())):
                samples *= _gain(peak_db + rng.uniform(*CLIP_PEAK_DB)) / peak
            parts += [samples, _silence(pause_s)]
        return np.concatenate(parts)


def _silence(duration_s: float) -> Samples:
    return np.zeros(round(duration_s * SAMPLE_RATE), np.float32)


def _excerpt(noise: ClipStore, num_samples: int, rng: np.random.Generator) -> Samples:
    """A random stretch of a random recording, repeated if it is too short."""
    clip = noise.clips[rng.integers(len(noise.clips))]
    length = min(num_samples, clip.num_samples)
    start = int(rng.integers(clip.num_samples - length + 1))
    return np.resize(noise.read(clip.first_sample + start, length), num_samples)


def _mix(speech: Samples, noise: Samples, snr_db: float) -> Samples:
    noise_level = float(noise.std())
    return speech + noise * (float(speech.std()) * _gain(-snr_db) / noise_level) if noise_level else speech


def _gain(decibels: float) -> float:
    return float(10 ** (decibels / 20))
