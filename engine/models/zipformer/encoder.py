"""The stacks of blocks, each at its own frame rate and width."""

import copy
import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.models.layers import valid_frames
from engine.models.shapers import Schedule
from engine.models.zipformer.attention import position_code
from engine.models.zipformer.block import Block
from engine.models.zipformer.config import StackConfig, ZipformerConfig
from engine.models.zipformer.convolution import Extent
from engine.models.zipformer.dropping import Drop
from engine.models.zipformer.layers import Bypass, Downsample

_HIDDEN_SCORE = -10_000.0  # Finite, because a padded query of a causal model may have every key hidden.
_kept_code = lru_cache(32)(position_code)  # Decoding meets few lengths.


@dataclass(frozen=True)
class Pass:
    """What every stack shares during one forward pass."""

    padded: bool  # whether any utterance may be shorter than the batch
    chunk_size: int  # in 50 Hz frames; -1 for unlimited
    left_context_frames: int
    feature_masks: tuple[Tensor, Tensor] | None  # each (batch, 1, 1); the second drops what the first does


class Stack(nn.Module):
    def __init__(self, config: StackConfig, num_stacks: int) -> None:
        super().__init__()
        self.config = config
        self.code_dropout = Drop(0.15, axes=(0, 1), rescale=True)
        first = Block(config)
        blocks = [copy.deepcopy(first) for _ in range(config.num_encoder_layers)]
        # Blocks stop being skipped one after another, from the input upward.
        stack_span = 4000 / (num_stacks + 1)
        for place, block in enumerate(blocks):
            start = stack_span * (config.index + 1 + place / len(blocks))
            rates = (0.5, 0.035 * math.sqrt(config.factor))
            block.skip.rate = Schedule((start, start + stack_span / len(blocks)), rates)
        self.layers = nn.ModuleList(blocks)

    def forward(self, x: Tensor, lengths: Tensor, shared: Pass) -> Tensor:
        num_frames = x.shape[1]
        make_code = _kept_code if x.is_cpu and torch.is_inference_mode_enabled() else position_code
        code = self.code_dropout(make_code(num_frames, self.config.pos_dim, x.device).to(x.dtype))
        extent = Extent(
            lengths,
            valid=valid_frames(lengths, num_frames)[..., None].to(x.dtype) if shared.padded else None,
            chunk_frames=shared.chunk_size // self.config.factor if shared.chunk_size > 0 else num_frames,
        )
        score_bias = _score_bias(x, extent, shared)
        mask = self._feature_mask(shared)
        x = x if mask is None else x * mask
        for block in self.layers:
            x = block(x, code, score_bias, extent)
            x = x if mask is None else x * mask
        return x

    def _feature_mask(self, shared: Pass) -> Tensor | None:
        """Hides the upper channels of some utterances, so that the lower ones learn to suffice."""
        width, unmasked = self.config.encoder_dim, self.config.encoder_unmasked_dim
        if shared.feature_masks is None or unmasked >= width:
            return None
        lower, upper = shared.feature_masks
        channels = torch.arange(width, device=lower.device)
        return torch.where(
            channels < unmasked, 1, torch.where(channels < (unmasked + width) // 2, lower, upper)
        )


def _score_bias(x: Tensor, extent: Extent, shared: Pass) -> Tensor | None:
    """What to add to scores (batch, head, query, key) to hide padding, and what a causal model cannot see."""
    seen = None if extent.valid is None else extent.valid.mT[:, None]
    if shared.chunk_size > 0:
        chunks = torch.arange(x.shape[1], device=x.device) // extent.chunk_frames
        behind = (chunks[:, None] - chunks)[None, None]
        in_reach = behind >= 0
        if shared.left_context_frames >= 0:
            in_reach = in_reach & (behind <= max(1, shared.left_context_frames // shared.chunk_size))
        seen = in_reach.to(x.dtype) if seen is None else seen * in_reach
    return None if seen is None else (1 - seen) * _HIDDEN_SCORE


class DownsampledStack(nn.Module):
    def __init__(self, config: StackConfig, num_stacks: int) -> None:
        super().__init__()
        self.downsample = Downsample(config.factor)
        self.encoder = Stack(config, num_stacks)
        self.out_combiner = Bypass(config.encoder_dim)

    def forward(self, x: Tensor, lengths: Tensor, shared: Pass) -> Tensor:
        slow = self.encoder(*self.downsample(x, lengths), shared)
        return self.out_combiner(x, slow.repeat_interleave(self.downsample.factor, dim=1)[:, : x.shape[1]])


class Encoder(nn.Module):
    def __init__(self, config: ZipformerConfig) -> None:
        super().__init__()
        self.config = config
        stacks = config.stacks
        self.widths = [stack.encoder_dim for stack in stacks]
        self.encoders = nn.ModuleList(
            (Stack if stack.factor == 1 else DownsampledStack)(stack, len(stacks)) for stack in stacks
        )
        self.downsample_output = Downsample(2)
        self.feature_drop = Drop(0.125)

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Frames (batch, frame, width) and their lengths: 50 Hz in, 25 Hz out."""
        first, second = self.feature_drop.draw(x), self.feature_drop.draw(x)
        # To look would hold up a GPU, and give a compiled block or an exported graph a second form.
        may_look = x.is_cpu and not self.training and not torch.jit.is_tracing()
        shared = Pass(
            padded=not may_look or bool(lengths.min() < x.shape[1]),
            chunk_size=self._choose(self.config.chunk_size),
            left_context_frames=self._choose(self.config.left_context_frames),
            feature_masks=None if first is None or second is None else (first, first * second),
        )
        widest = x[..., :0]  # each channel from the last stack that had it
        for stack, width in zip(self.encoders, self.widths, strict=True):
            x = stack(functional.pad(x, (0, width - x.shape[-1])), lengths, shared)
            widest = x if width >= widest.shape[-1] else torch.cat([x, widest[..., width:]], dim=-1)
        return self.downsample_output(widest, lengths)

    def _choose(self, spans: tuple[int, ...]) -> int:
        if not self.config.causal:
            return -1
        if self.training:
            return spans[int(torch.randint(len(spans), (), device="cpu"))]
        return -1 if -1 in spans else max(spans)
