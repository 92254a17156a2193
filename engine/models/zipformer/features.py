"""Kaldi's log mel filterbank, with the settings that icefall trains on."""

import math
from functools import cache

import torch
from torch import Tensor

NUM_BINS = 80
HOP_SAMPLES = 160
PADDING_VALUE = math.log(1e-10)  # fills a batch past each utterance's end

_WINDOW_SAMPLES = 400
_FFT_SAMPLES = 512
_SAMPLE_RATE = 16_000


def num_feature_frames(num_samples: int) -> int:
    return (num_samples + HOP_SAMPLES // 2) // HOP_SAMPLES


def fbank(waveform: Tensor) -> Tensor:
    """Features (..., frame, 80) in float32, for 16 kHz samples (..., sample) in [-1, 1]."""
    if num_feature_frames(waveform.shape[-1]) == 0:
        return torch.empty(*waveform.shape[:-1], 0, NUM_BINS, device=waveform.device)
    window, filters = _tables(waveform.device)
    with torch.autocast(waveform.device.type, enabled=False):
        frames = _frames(waveform.float())
        frames = frames - frames.mean(-1, keepdim=True)
        previous = torch.cat([frames[..., :1], frames[..., :-1]], dim=-1)
        spectrum = torch.fft.rfft(frames.sub(previous, alpha=0.97) * window, n=_FFT_SAMPLES)
        power = torch.addcmul(spectrum.real.square(), spectrum.imag, spectrum.imag)
        return (power @ filters).clamp(min=2**-23).log()


def _frames(waveform: Tensor) -> Tensor:
    """Windows centred on each hop. The signal is mirrored at both ends, repeating the edge sample."""
    num_samples = waveform.shape[-1]
    margin = (_WINDOW_SAMPLES - HOP_SAMPLES) // 2

    def mirrored(start: int, stop: int) -> Tensor:
        index = torch.arange(start, stop, device=waveform.device) % (2 * num_samples)
        return waveform[..., torch.minimum(index, 2 * num_samples - 1 - index)]

    stop = num_feature_frames(num_samples) * HOP_SAMPLES + margin
    padded = torch.cat([mirrored(-margin, 0), waveform, mirrored(num_samples, stop)], dim=-1)
    return padded.unfold(-1, _WINDOW_SAMPLES, HOP_SAMPLES)


@cache
@torch.inference_mode(False)
def _tables(device: torch.device) -> tuple[Tensor, Tensor]:
    """Povey's window (sample,) and the mel triangles (FFT bin, mel bin) from 20 to 7600 Hz."""
    window = torch.hann_window(_WINDOW_SAMPLES, periodic=False, dtype=torch.float64) ** 0.85
    low, high = _mel(torch.tensor([20, 7600], dtype=torch.float64))
    bins = _mel(torch.fft.rfftfreq(_FFT_SAMPLES, 1 / _SAMPLE_RATE, dtype=torch.float64))
    position = (bins - low) / (high - low) * (NUM_BINS + 1)
    filters = (1 - (position[:, None] - torch.arange(1, NUM_BINS + 1)).abs()).clamp(min=0)
    return window.float().to(device), filters.float().to(device)


def _mel(hertz: Tensor) -> Tensor:
    return 1127 * torch.log1p(hertz / 700)
