"""The attention decoder of every model family, for training and for stepwise decoding."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.errors import InputError
from engine.models.attention import Attended, Attention, Projected, merge_heads
from engine.models.layers import Sinusoids, embedding, valid_frames

AttentionEdit = Callable[[int, Tensor], Tensor]
"""Given a layer, from 0, and its cross-attention weights (batch, head, query, frame), the weights to use.

The query axis holds every position of the first beam, then of the second, and so on.
"""

ACTIVATIONS: dict[str, type[nn.Module]] = {"gelu": nn.GELU, "relu": nn.ReLU, "silu": nn.SiLU}


@dataclass(frozen=True)
class DecoderConfig:
    vocab_size: int
    num_layers: int
    num_heads: int
    width: int
    attention_width: int
    hidden_width: int
    encoder_width: int
    learned_positions: int | None  # the size of the table; None for sinusoids
    embedding_scale: float
    activation: str  # one of ACTIVATIONS
    key_bias: bool
    final_norm: bool
    tied_output: bool
    dropout: float = 0.0

    def __post_init__(self) -> None:
        if self.activation not in ACTIVATIONS:
            known = ", ".join(ACTIVATIONS)
            raise InputError(f"The decoder's activation must be one of {known}, not {self.activation!r}.")


@dataclass(frozen=True)
class Memory:
    """Encoder frames as cross-attention reads them. An utterance's beams share one copy."""

    frames: Tensor  # (batch, frame, width)
    bias: Tensor  # (batch, 1, 1, frame) for the scores; -inf where a frame must not be attended to
    projected: tuple[Projected, ...]  # per layer; with none, each layer folds the frames

    def __len__(self) -> int:
        return len(self.frames)

    def source(self, layer: int) -> Attended:
        return self.projected[layer] if self.projected else self.frames

    def rounded(self, block: int) -> Self:
        """With hidden frames added, up to a multiple of `block`."""
        extra = -self.frames.shape[1] % block
        pad = partial(functional.pad, pad=(0, 0, 0, extra))
        projected = tuple(Projected(pad(keys), pad(values)) for keys, values in self.projected)
        return type(self)(pad(self.frames), functional.pad(self.bias, (0, extra), value=-math.inf), projected)

    def select(self, rows: Tensor) -> Self:
        take = partial(torch.index_select, dim=0, index=rows)
        projected = tuple(Projected(take(keys), take(values)) for keys, values in self.projected)
        return type(self)(take(self.frames), take(self.bias), projected)


@dataclass(frozen=True)
class Past:
    """What self-attention may look back on during one pass.

    An utterance's beams share its cache. Each token has a slot there, and a beam sees only its own tokens.
    """

    bias: Tensor  # (batch, 1, query, slot), -inf on the slots that a query does not see
    cache: Tensor | None  # (layer, key or value, batch, head, slot, channel)
    slots: Tensor  # (query,) those that this pass writes


@dataclass(frozen=True)
class Reading:
    """Tokens (batch × beam, query) for one pass of the decoder, with all that they attend to."""

    tokens: Tensor
    positions: Tensor
    past: Past
    memory: Memory
    edit: AttentionEdit | None

    @classmethod
    def of_texts(
        cls, tokens: Tensor, memory: Memory, cache: Tensor | None, edit: AttentionEdit | None
    ) -> Self:
        """For whole sequences, padded at the end. Each token's slot is its position."""
        places = torch.arange(tokens.shape[1], device=tokens.device)
        slots = places if cache is None else torch.arange(cache.shape[-2], device=tokens.device)
        bias = torch.where(slots > places[:, None], -math.inf, 0.0).expand(len(tokens), 1, -1, -1)
        return cls(tokens, places.expand_as(tokens), Past(bias, cache, places), memory, edit)


class DecoderLayer(nn.Module):
    def __init__(self, config: DecoderConfig, index: int) -> None:
        super().__init__()
        self.index = index
        heads = (config.attention_width, config.num_heads, config.key_bias)
        self.self_norm = nn.LayerNorm(config.width)
        self.self_attention = Attention(config.width, config.width, *heads)
        self.cross_norm = nn.LayerNorm(config.width)
        self.cross_attention = Attention(config.width, config.encoder_width, *heads)
        self.feed_forward_norm = nn.LayerNorm(config.width)
        self.expand = nn.Linear(config.width, config.hidden_width)
        self.activation = ACTIVATIONS[config.activation]()
        self.contract = nn.Linear(config.hidden_width, config.width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, readings: Sequence[Reading]) -> Tensor:
        """x is (token, width), one reading after another."""
        own, cross = self.self_attention, self.cross_attention
        projections = own.projections(self.self_norm(x))
        x = x + self._dropped(own.out(_in_turn(self._self_attend, projections, readings)))
        queries = cross.query(self.cross_norm(x)) * cross.scale
        x = x + self._dropped(cross.out(_in_turn(self._cross_attend, queries, readings)))
        hidden = self._dropped(self.activation(self.expand(self.feed_forward_norm(x))))
        return x + self._dropped(self.contract(hidden))

    def _self_attend(self, projections: Tensor, reading: Reading) -> Tensor:
        attention, past = self.self_attention, reading.past
        batch, _, num_queries, _ = past.bias.shape
        heads = projections.view(batch, num_queries, 3, attention.num_heads, -1).permute(2, 0, 3, 1, 4)
        if past.cache is None:
            queries, source = heads[0] * attention.scale, Projected(heads[1], heads[2])
            return attention.average(attention.weights(queries, source, past.bias), source)
        heads = heads.to(past.cache.dtype)
        keys, values = past.cache[self.index].index_copy_(3, past.slots, heads[1:]).unbind()
        return functional.scaled_dot_product_attention(heads[0], keys, values, past.bias.to(keys.dtype))

    def _cross_attend(self, queries: Tensor, reading: Reading) -> Tensor:
        attention, memory = self.cross_attention, reading.memory
        source, heads = memory.source(self.index), attention.num_heads
        queries = queries.to(memory.frames.dtype).view(len(memory), -1, heads, queries.shape[1] // heads)
        weights = attention.weights(queries.transpose(1, 2), source, memory.bias)
        if reading.edit is not None:
            weights = reading.edit(self.index, weights)
        return attention.average(weights, source)

    def _dropped(self, x: Tensor) -> Tensor:
        return self.dropout(x) if self.training else x  # Even an idle module costs a decode step time.


class Decoder(nn.Module):
    """A pre-norm stack of self-attention, cross-attention and feed-forward layers."""

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.config = config
        self.embedding = embedding(config.vocab_size, config.width)
        self.positions = (
            embedding(config.learned_positions, config.width)
            if config.learned_positions
            else Sinusoids(config.width)
        )
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(DecoderLayer(config, index) for index in range(config.num_layers))
        self.norm = nn.LayerNorm(config.width) if config.final_norm else nn.Identity()
        self.output: nn.Module | None = (
            None if config.tied_output else nn.Linear(config.width, config.vocab_size)
        )

    @property
    def stack(self) -> Iterable[DecoderLayer]:
        return cast(Iterable[DecoderLayer], self.layers)

    def remember(
        self, frames: Tensor, visible: Tensor, counts: Tensor | None = None, fold: bool = False
    ) -> Memory:
        """A memory of encoder frames (batch, frame, width), of which each row's first `visible` are seen.

        Attention weighs a frame as if it stood there `counts` (batch, frame) times.
        """
        seen = valid_frames(visible, frames.shape[1])
        bias = torch.where(seen, 0.0 if counts is None else counts.log(), -math.inf)
        layers = () if fold else self.stack
        projected = (layer.cross_attention.project(frames) for layer in layers)
        return Memory(
            frames,
            bias[:, None, None],
            tuple(Projected(keys.contiguous(), values.contiguous()) for keys, values in projected),
        )

    def new_cache(self, batch: int, num_slots: int) -> Tensor:
        config, heads = self.config, self.config.num_heads
        shape = config.num_layers, 2, batch, heads, num_slots, config.attention_width // heads
        weight = self.embedding.weight  # A CPU multiplies small matrices fastest in float32.
        return weight.new_zeros(shape, dtype=torch.float32 if weight.is_cpu else None)

    def forward(
        self, tokens: Tensor, memory: Memory, cache: Tensor | None = None, edit: AttentionEdit | None = None
    ) -> Tensor:
        """States (batch × beam, query, width) for whole texts (batch × beam, query), padded at the end."""
        return self.read([Reading.of_texts(tokens, memory, cache, edit)]).unflatten(0, tokens.shape)

    def read(self, readings: Sequence[Reading]) -> Tensor:
        """States (token, width) for `logits`. The readings share each linear layer, and attend one by one."""
        tokens = torch.cat([each.tokens.flatten() for each in readings])
        positions = torch.cat([each.positions.flatten() for each in readings])
        x = self.embedding(tokens) * self.config.embedding_scale
        x = self.dropout(x + self.positions(positions).to(x.dtype))
        for layer in self.layers:
            x = layer(x, readings)
        return self.norm(x)

    def logits(self, states: Tensor) -> Tensor:
        """Apart from `forward` because it is the largest product, and often only one position needs it."""
        return (
            functional.linear(states, self.embedding.weight) if self.output is None else self.output(states)
        )


def _in_turn(attend: Callable[[Tensor, Reading], Tensor], x: Tensor, readings: Sequence[Reading]) -> Tensor:
    """Each reading's attention on its own rows of x (token, any), with the heads merged again."""
    if len(readings) == 1:
        return merge_heads(attend(x, readings[0])).flatten(0, 1).to(x.dtype)
    parts = x.split_with_sizes([each.tokens.numel() for each in readings])
    return torch.cat([merge_heads(heads).flatten(0, 1) for heads in map(attend, parts, readings)]).to(x.dtype)
