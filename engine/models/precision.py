"""Number formats that make a model faster, at a small cost in precision."""

from collections.abc import Callable, Container
from functools import cache
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.models.decoder import Decoder
from engine.models.ranking import top_k
from engine.models.speech_model import SpeechModel

NUM_EXACT_LOGITS = 8
PEAK = 127  # of a signed byte
ZERO = 128  # as an unsigned one
INTEGERS = {torch.bfloat16: torch.int16, torch.float32: torch.int32}  # of the same size
VECTOR = 16  # channels that a kernel reads at once
ROUNDED_ROWS = 256  # of weights at once, so that they stay in the cache


def has_native_bfloat16() -> bool:
    """Without these instructions, bfloat16 is slower than float32."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.cpu._is_avx512_bf16_supported()


def has_int8() -> bool:
    return torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


class LargeLinear(nn.Linear):
    """The same map, by oneDNN when an x86 CPU decodes. On AMD's, PyTorch's usual kernel is half as fast."""

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu and torch.is_inference_mode_enabled() and x.dtype == torch.float32 and has_int8():
            return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")
        return super().forward(x)


class PackedLinear(nn.Module):
    """A linear map in bfloat16, whose weights are laid out for oneDNN once, and not at every call."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach().bfloat16())
        self.bias = None if bias is None else bias.detach().bfloat16()

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")


class Int8Linear(nn.Module):
    """A linear map in 8-bit integers, for many rows at once. Each row of weights and of input has a scale.

    Integers add up exactly in any order, so a row's result is the same, bit for bit, among any other rows.
    """

    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        # Without VNNI, two products are added in 16 bits, which weights of a full 8 bits would overflow.
        rounded, steps = _rounded(weight, PEAK if _has_vnni() else PEAK // 2)
        self.scales, self.zero_points = steps.float(), torch.zeros_like(steps, dtype=torch.long)
        sums = torch.cat([rows.sum(1, dtype=torch.int32) for rows in rounded.split(ROUNDED_ROWS)])
        self.offsets = -ZERO * sums * self.scales  # The kernel's own way is slow.
        self.packed = self._packed(rounded)
        self.register_buffer("bias", _bias(weight, bias).float(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        # Magnitudes are in the same order as their bits, and integers are compared several times faster.
        peaks = x.abs().view(INTEGERS[x.dtype]).amax(-1, keepdim=True).view(x.dtype)
        steps = peaks / (PEAK - 1)  # One is spared for the step's own rounding.
        levels = (x / steps).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(ZERO)
        y = self._product(levels, x.dtype)
        return torch.addcmul(self.bias, y, steps, out=y)

    def _packed(self, rounded: Tensor) -> Tensor:
        return torch.ops.onednn.qlinear_prepack(rounded, None)

    def _product(self, levels: Tensor, dtype: torch.dtype) -> Tensor:
        weights = self.packed, self.scales, self.zero_points, self.offsets
        return torch.ops.onednn.qlinear_pointwise.default(
            levels, 1.0, 0, *weights, 1.0, 0, dtype, "none", [], ""
        )


class Int8Pointwise(Int8Linear):
    """The same map as a convolution. With plain AVX2, oneDNN would lay out a linear layer at every call."""

    GEOMETRY = [1, 1], [0, 0], [1, 1], 1  # stride, padding, dilation and groups

    def _packed(self, rounded: Tensor) -> Tensor:
        return torch.ops.onednn.qconv_prepack(rounded[..., None, None], self.scales, 1.0, 0, *self.GEOMETRY)

    def _product(self, levels: Tensor, dtype: torch.dtype) -> Tensor:
        pixels = levels.view(1, 1, -1, levels.shape[-1]).permute(0, 3, 1, 2)
        weights = self.packed, self.scales, self.zero_points, self.offsets, *self.GEOMETRY
        y = torch.ops.onednn.qconv2d_pointwise.default(
            pixels, 1.0, 0, *weights, 1.0, 0, dtype, "none", [], ""
        )
        return y.permute(0, 2, 3, 1).reshape(*levels.shape[:-1], -1)


class StepLinear(nn.Module):
    """A linear map from 8-bit weights and rows (row, channel) in bfloat16, for a few rows at once.

    It is a single light call, and each row's result is again the same among any other rows.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.spare = -weight.shape[1] % VECTOR
        self.rounded, self.steps = _rounded(functional.pad(weight, (0, self.spare)), PEAK)
        self.bias = _bias(weight, bias).bfloat16()

    def forward(self, x: Tensor) -> Tensor:
        x = functional.pad(x, (0, self.spare)) if self.spare else x
        return torch._weight_int8pack_mm(x, self.rounded, self.steps).add_(self.bias)


class Int8Logits(nn.Module):
    """An output layer that ranks the vocabulary in 8 bits, then scores its leaders with the real weights."""

    def __init__(self, real: nn.Module) -> None:
        super().__init__()
        self.weight, bias = cast(Tensor, real.weight), getattr(real, "bias", None)
        self.rough = (Int8Pointwise if _is_plain_avx2() else Int8Linear)(self.weight, bias)
        self.bias = _bias(self.weight, bias).float()

    def forward(self, states: Tensor) -> Tensor:
        states = states.float()
        logits = self.rough(states)
        _, leaders = top_k(logits, NUM_EXACT_LOGITS)
        exact = (functional.embedding(leaders, self.weight) * states[..., None, :]).sum(-1)
        return logits.scatter_(-1, leaders, exact.add_(self.bias.take(leaders)))


def use_fastest_format(model: SpeechModel, encoder: nn.Module, int8_pays: bool = False) -> None:
    """Switch for good to float16 on a GPU, and on an x86 CPU to 8 bits, with bfloat16 if it has that.

    `int8_pays` says that the encoder's layers are large enough to be faster in 8 bits than in bfloat16.
    Layers are converted one by one, so the weights may be in any format to begin with.
    """
    if model.device.type == "cuda":
        model.half()  # what the published models were trained in, and three bits finer than bfloat16
    elif has_int8():
        model.rounds_coarsely = True
        _pack(encoder, PackedLinear if has_native_bfloat16() and not int8_pays else Int8Linear)
        dtype = torch.bfloat16 if has_native_bfloat16() else torch.float32
        for part in model.children():
            _pack_decoder(part, dtype) if isinstance(part, Decoder) else part.to(dtype)
    else:
        model.float()


def _pack_decoder(decoder: Decoder, frames_dtype: torch.dtype) -> None:
    for layer in decoder.stack:
        layer.self_attention.join_projections()
        _pack(layer, StepLinear, spare=("key", "value"))  # They read many frames, or are folded.
    decoder.bfloat16()
    for layer in decoder.stack:
        layer.cross_attention.to(frames_dtype)
    decoder.output = Int8Logits(decoder.output or decoder.embedding)


def _pack(
    module: nn.Module, kind: Callable[[Tensor, Tensor | None], nn.Module], spare: Container[str] = ()
) -> None:
    """Replace every linear layer, but for those with a spared name."""
    for name, child in module.named_children():
        if not isinstance(child, nn.Linear):
            _pack(child, kind, spare)
        elif name not in spare:
            setattr(module, name, kind(child.weight.detach(), child.bias))


@cache
def _has_vnni() -> bool:
    """Whether oneDNN uses those instructions, of either width. Without them, the largest bytes overflow."""
    weights = torch.ops.onednn.qlinear_prepack(torch.full((1, VECTOR), PEAK, dtype=torch.int8), None)
    levels, unscaled = torch.full((1, VECTOR), 255, dtype=torch.uint8), (torch.ones(1), torch.zeros(1).long())
    total = torch.ops.onednn.qlinear_pointwise(
        levels, 1.0, 0, weights, *unscaled, None, 1.0, 0, torch.float32, "none", [], ""
    )
    return bool(total == VECTOR * PEAK * 255)


def _is_plain_avx2() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX2" and not _has_vnni()


def _rounded(weight: Tensor, peak: int) -> tuple[Tensor, Tensor]:
    """Whole numbers of at most `peak`, and for each row the step in bfloat16 that they count."""
    largest = weight.detach().amax(1).maximum(-weight.detach().amin(1)).float()
    steps = (
        largest.clamp(min=1e-8) / (peak - 0.5)
    ).bfloat16()  # The half allows for the step's own rounding.
    blocks = zip(weight.detach().split(ROUNDED_ROWS), steps.float()[:, None].split(ROUNDED_ROWS), strict=True)
    return torch.cat([(rows / each).round_().to(torch.int8) for rows, each in blocks]), steps


def _bias(weight: Tensor, bias: Tensor | None) -> Tensor:
    return weight.new_zeros(len(weight)) if bias is None else bias.detach()
