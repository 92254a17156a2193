"""SpecAugment (Park et al., 2019), with the settings of the Zipformer recipe at strength 1."""

import math
import random

import torch
from torch import Tensor
from torch.nn import functional

PROBABILITY = 0.9
MAX_WARP_FRAMES = 80
NUM_BAND_MASKS, BAND_MASK_BINS = 2, 27
MAX_TIME_MASKS, TIME_MASK_FRAMES, TIME_MASK_SHARE = 10, 100, 0.15
CR_CTC_TIME_MASKING = 2.5


def warp_time(features: Tensor, strength: float) -> Tensor:
    """Move one frame of (frame, bin) features, stretching one side and squeezing the other."""
    reach, length = round(MAX_WARP_FRAMES * strength), len(features)
    if not reach or length <= 2 * reach + 1 or random.random() >= PROBABILITY:
        return features
    source = random.randrange(reach + 1, length - reach)
    target = source + random.randint(-reach, reach)
    return torch.cat([_resize(features[:source], target), _resize(features[source:], length - target)])


def mask(features: Tensor, strength: float, time_masking: float = 1.0) -> Tensor:
    """Fill random bands and spans of each utterance in (batch, frame, bin) with its mean."""
    batch, num_frames, num_bins = features.shape
    masked_frames = TIME_MASK_SHARE * strength * time_masking * num_frames
    num_spans = min(round(MAX_TIME_MASKS * time_masking), math.ceil(masked_frames / TIME_MASK_FRAMES))
    span_frames = min(TIME_MASK_FRAMES, masked_frames // max(num_spans, 1))

    spans = _random_runs(batch, num_frames, num_spans, span_frames, features.device)
    bands = _random_runs(batch, num_bins, NUM_BAND_MASKS, BAND_MASK_BINS * strength, features.device)
    chosen = torch.rand(batch, 1, 1, device=features.device) < PROBABILITY
    hidden = chosen & (spans[:, :, None] | bands[:, None, :])
    return torch.where(hidden, features.mean(dim=(1, 2), keepdim=True), features)


def _resize(features: Tensor, num_frames: int) -> Tensor:
    return functional.interpolate(features[None, None], (num_frames, features.shape[1]), mode="bicubic")[0, 0]


def _random_runs(batch: int, size: int, count: int, width_below: float, device: torch.device) -> Tensor:
    """(batch, size), true within `count` runs of uniform width and position."""
    widths = (torch.rand(batch, count, 1, device=device) * width_below).floor()
    starts = (torch.rand(batch, count, 1, device=device) * (size - widths + 1)).floor()
    positions = torch.arange(size, device=device)
    return ((positions >= starts) & (positions < starts + widths)).any(dim=1)
