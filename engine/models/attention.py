"""Standard multi-head attention, either fused or with its weights in the open."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.models.shapers import penalize_scores

SCORE_LIMIT = 50.0  # Training pushes back on larger scores, which half precision cannot resolve.


class Attention(nn.Module):
    def __init__(self, width: int, source_width: int, inner_width: int, num_heads: int, key_bias: bool):
        super().__init__()
        self.num_heads = num_heads
        self.query = nn.Linear(width, inner_width)
        self.key = nn.Linear(source_width, inner_width, bias=key_bias)
        self.value = nn.Linear(source_width, inner_width)
        self.out = nn.Linear(inner_width, width)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        """Self-attention over x (1, position, width), keeping no weights. Each key has a score bias."""
        queries, (keys, values) = self._split(self.query(x)), self.keys_values(x)
        if x.is_cpu and x.dtype == torch.bfloat16:
            # The fused kernel does not use the CPU's bfloat16 instructions. One head fits in the cache.
            scale = 1 / math.sqrt(keys.shape[-1])
            heads = zip(queries[0], keys[0], values[0], strict=True)
            mixed = [torch.addmm(bias, q, k.T, alpha=scale).softmax(-1) @ v for q, k, v in heads]
            return self._merge(torch.stack(mixed)[None])
        return self._merge(functional.scaled_dot_product_attention(queries, keys, values, bias[None]))

    def keys_values(self, source: Tensor) -> tuple[Tensor, Tensor]:
        """Both (batch, head, position, channel)."""
        return self._split(self.key(source)), self._split(self.value(source))

    def weights(self, x: Tensor, keys: Tensor, hidden: Tensor) -> Tensor:
        """Weights (batch, head, query, key) in float32, zero where `hidden` is true."""
        queries = self._split(self.query(x)) / math.sqrt(keys.shape[-1])
        scores = queries @ keys.mT
        if self.training:
            scores = penalize_scores(scores, SCORE_LIMIT)
        return scores.masked_fill(hidden, -math.inf).softmax(-1, dtype=torch.float32)

    def average(self, weights: Tensor, values: Tensor) -> Tensor:
        return self._merge(weights.to(values.dtype) @ values)

    def _split(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.num_heads, -1)).transpose(1, 2)

    def _merge(self, heads: Tensor) -> Tensor:
        return self.out(heads.transpose(1, 2).flatten(2))
