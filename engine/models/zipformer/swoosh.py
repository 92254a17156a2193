"""Zipformer's activations: softplus(x - shift) - 0.08 x - offset."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.models.shapers import Balancer

_LEAK = 0.08
_CACHED_ELEMENTS = 2**17
_MOST_THREADS = 64


class SwooshR(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return _swoosh(x, _Curve(shift=1.0, offset=0.313261687))


class SwooshL(nn.Module):
    """Further right than SwooshR, so that it is normally off. Its input is always balanced."""

    def __init__(self) -> None:
        super().__init__()
        self.balancer = Balancer((0.3, 1), (0.75, 5))

    def forward(self, x: Tensor) -> Tensor:
        return _swoosh(self.balancer(x), _Curve(shift=4.0, offset=0.035))


class _Curve(NamedTuple):
    shift: float
    offset: float


def _swoosh(x: Tensor, curve: _Curve) -> Tensor:
    if torch.jit.is_tracing():  # ONNX Runtime's Softplus would take nearly half of an exported model's time.
        z = x - curve.shift
        return z.relu() - z.abs().sigmoid().log() - (_LEAK * x + curve.offset)
    if x.is_cpu and not torch.compiler.is_compiling():
        return _CpuSwoosh.apply(x, curve)
    with torch.autocast(x.device.type, enabled=False):  # It would move twice the bytes, in float32.
        return functional.softplus(x - curve.shift).sub(x, alpha=_LEAK) - curve.offset


class _CpuSwoosh(torch.autograd.Function):
    """PyTorch's softplus would take a CPU longer than the products on either side of it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, curve: _Curve) -> Tensor:
        ctx.save_for_backward(x)
        ctx.curve = curve
        return _evaluate(_value, curve, x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _evaluate(_slope, ctx.curve, *ctx.saved_tensors).mul_(grad), None


def _value(curve: _Curve, x: Tensor) -> Tensor:
    """Takes softplus(z) as z - ln σ(z), a difference that needs float32."""
    z = (x - curve.shift).clamp_(min=-17)  # softplus is below float32's resolution from here down
    return z.sub_(z.sigmoid().log_()).sub_(x, alpha=_LEAK).sub_(curve.offset)


def _slope(curve: _Curve, x: Tensor) -> Tensor:
    return (x - curve.shift).sigmoid_().sub_(_LEAK)


def _evaluate(function: Callable[[_Curve, Tensor], Tensor], curve: _Curve, x: Tensor) -> Tensor:
    """The function of each element, in pieces that stay in the cache."""
    result = x.new_empty(x.shape)
    inputs, outputs = x.reshape(-1), result.view(-1)
    for start in range(0, x.numel(), _CACHED_ELEMENTS):
        piece, out = inputs[start : start + _CACHED_ELEMENTS], outputs[start : start + _CACHED_ELEMENTS]
        if x.dtype == torch.bfloat16:
            rows = math.gcd(len(piece), _MOST_THREADS)  # Threads share a gather by rows.
            bits = piece.view(torch.uint16).long().view(rows, -1)
            table = _table(function, curve).expand(rows, -1)
            torch.gather(table, 1, bits, out=out.view(torch.int16).view(rows, -1))
        else:
            out.copy_(function(curve, piece.float()))
    return result


@cache
@torch.inference_mode(False)
def _table(function: Callable[[_Curve, Tensor], Tensor], curve: _Curve) -> Tensor:
    """bfloat16 has only 65,536 values. These are the bits of the function's result, by those of its input."""
    every = torch.arange(2**16, device="cpu").to(torch.uint16).view(torch.bfloat16)
    return function(curve, every.float()).bfloat16().view(torch.int16)
