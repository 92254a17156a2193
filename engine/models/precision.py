"""Number formats that make a model faster on a CPU, at a small cost in precision."""

import warnings

import torch
from torch import Tensor, nn

NUM_EXACT_LOGITS = 8


def has_native_bfloat16() -> bool:
    """Without these instructions, bfloat16 is slower than float32."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.cpu._is_avx512_bf16_supported()


def has_int8() -> bool:
    return torch.backends.quantized.engine in ("x86", "fbgemm")


class Int8Linear(nn.Module):
    """A linear map with 8-bit weights, whose input is rounded to 7 bits on the fly. It returns float32."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        weight = weight.detach().float()
        scales = weight.abs().amax(1).clamp(min=1e-8).double() / 127
        with warnings.catch_warnings(action="ignore"):  # PyTorch deprecates this, yet has nothing as fast.
            rounded = torch.quantize_per_channel(
                weight, scales, torch.zeros_like(scales).long(), 0, torch.qint8
            )
        self.packed = torch.ops.quantized.linear_prepack(rounded, None)
        self.bias = None if bias is None else bias.detach().float()

    def forward(self, x: Tensor) -> Tensor:
        # The kernel has one scale for its whole input, so a loud row would drown the others.
        peaks = x.abs().amax(-1, keepdim=True).float().clamp_(min=1e-6)
        y = torch.ops.quantized.linear_dynamic(x / peaks, self.packed, True)
        return y.mul_(peaks) if self.bias is None else torch.addcmul(self.bias, y, peaks, out=y)


class Int8Logits(nn.Module):
    """An output layer that ranks the vocabulary in 8 bits, then scores its leaders with the real weights."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.rough = Int8Linear(weight, None)
        self.weight = weight

    def forward(self, states: Tensor) -> Tensor:
        logits = self.rough(states)
        leaders = logits.topk(NUM_EXACT_LOGITS, sorted=False).indices
        exact = (self.weight[leaders].float() * states.float()[..., None, :]).sum(-1)
        return logits.scatter_(-1, leaders, exact)


def linears_to_int8(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            setattr(module, name, Int8Linear(child.weight, child.bias))
        else:
            linears_to_int8(child)
