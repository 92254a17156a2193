"""Standard multi-head attention, either fused or with its weights in the open."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.models.shapers import penalize_scores

SCORE_LIMIT = 50.0  # Training pushes back on larger scores, which half precision cannot resolve.
BITS = math.log2(math.e)  # in a nat; powers of two are the quicker to compute
LARGEST_TOTAL = 1e30  # of raised scores; bfloat16 ends at 3e38


class Projected(NamedTuple):
    keys: Tensor  # (batch, head, position, channel), like values
    values: Tensor


Attended = Tensor | Projected
"""What attention reads: keys and values, or the bare states (batch, position, width) that they come from.

Bare states are read by *folding*: the key projection is applied to the queries, and the value projection to
the average. The result is the same. That costs more arithmetic for each query, but all heads and layers then
read one tensor, and a decode step has few queries and waits mostly for memory.
"""


class Attention(nn.Module):
    def __init__(
        self,
        width: int,
        source_width: int,
        inner_width: int,
        num_heads: int,
        key_bias: bool,
        linear: type[nn.Linear] = nn.Linear,
    ):
        super().__init__()
        self.num_heads = num_heads
        self.scale = 1 / math.sqrt(inner_width // num_heads)
        self.query = linear(width, inner_width)
        self.key = linear(source_width, inner_width, bias=key_bias)
        self.value = linear(source_width, inner_width)
        self.out = linear(inner_width, width)
        self.joined: nn.Module | None = None  # the first three as one

    def join_projections(self) -> None:
        """For good, make one layer of the three that self-attention applies to the same input."""
        parts = self.query, self.key, self.value
        biases = [
            part.weight.new_zeros(len(part.weight)) if part.bias is None else part.bias for part in parts
        ]
        joined = nn.Linear(self.query.in_features, 3 * self.query.out_features, device="meta")
        weights = {
            "weight": torch.cat([part.weight.detach() for part in parts]),
            "bias": torch.cat([each.detach() for each in biases]),
        }
        joined.load_state_dict(weights, assign=True)
        self.joined = joined
        del self.query, self.key, self.value

    def projections(self, x: Tensor) -> Tensor:
        """Queries, keys and values, side by side on the last axis."""
        return self.joined(x) if self.joined else torch.cat([self.query(x), self.key(x), self.value(x)], -1)

    def forward(self, x: Tensor, bias: Tensor | None) -> Tensor:
        """Self-attention over x (batch, position, width), keeping no weights. Keys may have a score bias."""
        queries, keys, values = map(self._split, self.projections(x).chunk(3, -1))
        return self.attend(queries, Projected(keys, values), bias)

    def attend(self, queries: Tensor, source: Projected, bias: Tensor | None) -> Tensor:
        """For queries (batch, head, query, channel), and a bias that expands to (batch, head, 1, key)."""
        bias = None if bias is None else bias.expand(*queries.shape[:2], 1, -1)
        if queries.is_cpu and queries.dtype == torch.bfloat16:
            # The fused kernel does not use the CPU's bfloat16 instructions. One head fits in the cache.
            scaled, keys, values = (each.flatten(0, 1) for each in (queries * self.scale, *source))
            biases = [None] * len(keys) if bias is None else bias.flatten(0, 2)
            mixed = torch.stack(list(map(_attend_with_one_head, scaled, keys, values, biases)))
            return self.out(merge_heads(mixed.view_as(queries)))
        return self.out(merge_heads(functional.scaled_dot_product_attention(queries, *source, bias)))

    def project(self, states: Tensor) -> Projected:
        return Projected(self._split(self.key(states)), self._split(self.value(states)))

    def weights(self, queries: Tensor, source: Attended, bias: Tensor) -> Tensor:
        """Weights (batch, head, query, key) in float32, after a float32 bias is added to the scores.

        The queries (batch, head, query, channel) have been multiplied by `scale`.
        """
        if isinstance(source, Projected):
            scores = queries @ source.keys.mT
        else:  # The key's own bias would add the same to every score.
            folded = _per_head(queries, self._by_head(self.key.weight))
            scores = torch.bmm(folded.flatten(1, 2), source.mT).unflatten(1, (self.num_heads, -1))
        if self.training:
            scores = penalize_scores(scores, SCORE_LIMIT)
        return (scores + bias).softmax(-1)

    def average(self, weights: Tensor, source: Attended) -> Tensor:
        """Each head's output (batch, head, query, channel) for weights that sum to one."""
        if isinstance(source, Projected):
            return weights.to(source.values.dtype) @ source.values
        states = torch.bmm(weights.flatten(1, 2).to(source.dtype), source).unflatten(1, (self.num_heads, -1))
        mixed = _per_head(states, self._by_head(self.value.weight).mT)
        return mixed + self._by_head(self.value.bias)[:, None]

    def _by_head(self, parameter: Tensor) -> Tensor:
        return parameter.view(self.num_heads, -1, *parameter.shape[1:])

    def _split(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.num_heads, -1)).transpose(1, 2)


def merge_heads(heads: Tensor) -> Tensor:
    """(batch, head, query, channel) as (batch, query, width)."""
    return heads.transpose(1, 2).flatten(2)


def _attend_with_one_head(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
    """Softmax would take half of the time, so a decode raises the scores as they are, if in range."""
    if torch.is_inference_mode_enabled():
        raised = functional.linear(queries * BITS, keys, None if bias is None else bias * BITS).exp2_()
        totals = raised.sum(-1, keepdim=True)
        if totals.clamp(1 / LARGEST_TOTAL, LARGEST_TOTAL).equal(totals):
            return (raised @ values).div_(totals)
    return functional.linear(queries, keys, bias).softmax(-1) @ values


def _per_head(x: Tensor, matrices: Tensor) -> Tensor:
    """x (batch, head, query, in) times matrices (head, in, out). `@` would copy those for each utterance."""
    return torch.bmm(x.transpose(0, 1).flatten(1, 2), matrices).unflatten(1, (len(x), -1)).transpose(0, 1)
