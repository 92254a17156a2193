"""The attention decoder of every model family, for training and for stepwise decoding."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.models.attention import Attention

CACHE_BLOCK = 32

AttentionEdit = Callable[[int, Tensor], Tensor]
"""Given a layer, from 0, and its cross-attention weights (batch, head, query, frame), the weights to use.

The query axis holds every position of the first beam, then of the second, and so on.
"""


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
    activation: Literal["gelu", "silu"]
    key_bias: bool
    final_norm: bool
    tied_output: bool
    dropout: float = 0.0


@dataclass(frozen=True)
class Memory:
    """Encoder frames as each layer's cross-attention reads them. An utterance's beams share one copy."""

    keys: list[Tensor]  # per layer, (batch, head, frame, channel)
    values: list[Tensor]
    hidden: Tensor  # (batch, 1, 1, frame), true where a frame must not be attended to

    def select(self, rows: Tensor) -> Self:
        return type(self)(
            [keys[rows] for keys in self.keys], [values[rows] for values in self.values], self.hidden[rows]
        )


@dataclass
class Cache:
    """Self-attention keys and values, allocated once and written at each row's own position."""

    entries: Tensor  # (layer, key or value, batch × beam, head, position, channel)
    length: int = 0  # no row has gone past this many positions

    @property
    def span(self) -> int:
        """The positions that attention reads. It grows in blocks, since each shape costs a new kernel."""
        return math.ceil(self.length / CACHE_BLOCK) * CACHE_BLOCK

    def extend(self, layer: int, positions: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Store keys and values (row, head, query, channel) at positions (row, query); return all so far."""
        rows = torch.arange(len(positions), device=positions.device)[:, None]
        all_keys, all_values = self.entries[layer]
        all_keys[rows, :, positions] = keys.transpose(1, 2)
        all_values[rows, :, positions] = values.transpose(1, 2)
        return all_keys[:, :, : self.span], all_values[:, :, : self.span]

    def grow(self, num_positions: int) -> None:
        """Open more positions. They are cleared only now, so memory that a decode never reaches is free."""
        cleared = self.span
        self.length += num_positions
        self.entries[..., cleared : self.span, :] = 0

    def reorder(self, rows: Tensor) -> None:
        """Make row i a copy of row rows[i], and drop the rows beyond."""
        moved = self.entries[:, :, rows, :, : self.span]
        self.entries = self.entries[:, :, : len(rows)]
        self.entries[..., : self.span, :] = moved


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
        self.activation = nn.GELU() if config.activation == "gelu" else nn.SiLU()
        self.contract = nn.Linear(config.hidden_width, config.width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self, x: Tensor, positions: Tensor, memory: Memory, cache: Cache | None, edit: AttentionEdit | None
    ) -> Tensor:
        """x is (batch × beam, query, width) and positions (batch × beam, query)."""
        x = x + self.dropout(self._look_back(self.self_norm(x), positions, cache))
        x = x + self.dropout(self._listen(self.cross_norm(x), memory, edit))
        hidden = self.dropout(self.activation(self.expand(self.feed_forward_norm(x))))
        return x + self.dropout(self.contract(hidden))

    def _look_back(self, x: Tensor, positions: Tensor, cache: Cache | None) -> Tensor:
        keys, values = self.self_attention.keys_values(x)
        if cache is not None:
            keys, values = cache.extend(self.index, positions, keys, values)
        later = torch.arange(keys.shape[2], device=x.device) > positions[:, None, :, None]
        return self.self_attention.average(self.self_attention.weights(x, keys, later), values)

    def _listen(self, x: Tensor, memory: Memory, edit: AttentionEdit | None) -> Tensor:
        keys, values = memory.keys[self.index], memory.values[self.index]
        beams_as_queries = x.reshape(len(keys), -1, x.shape[-1])
        weights = self.cross_attention.weights(beams_as_queries, keys, memory.hidden)
        if edit is not None:
            weights = edit(self.index, weights)
        return self.cross_attention.average(weights, values).view_as(x)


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

    def remember(self, frames: Tensor, visible: Tensor) -> Memory:
        """Project encoder frames (batch, frame, width), of which each row's first `visible` count."""
        projected = [
            layer.cross_attention.keys_values(frames)
            for layer in self.layers
            if isinstance(layer, DecoderLayer)
        ]
        hidden = torch.arange(frames.shape[1], device=frames.device) >= visible[:, None]
        return Memory(
            keys=[keys.contiguous() for keys, _ in projected],
            values=[values.contiguous() for _, values in projected],
            hidden=hidden[:, None, None],
        )

    def new_cache(self, num_rows: int, num_positions: int) -> Cache:
        config = self.config
        channels = config.attention_width // config.num_heads
        shape = (config.num_layers, 2, num_rows, config.num_heads, num_positions, channels)
        return Cache(self.embedding.weight.new_empty(shape))

    def forward(
        self,
        tokens: Tensor,
        memory: Memory,
        positions: Tensor | None = None,
        cache: Cache | None = None,
        edit: AttentionEdit | None = None,
    ) -> Tensor:
        """States (batch × beam, query, width) for tokens (batch × beam, query), to be given to `logits`.

        Without a cache, the tokens are whole sequences, padded at the end with any token.
        """
        if positions is None:
            positions = torch.arange(tokens.shape[1], device=tokens.device).expand_as(tokens)
        if cache is not None:
            cache.grow(tokens.shape[1])
        x = self.embedding(tokens) * self.config.embedding_scale
        x = self.dropout(x + self.positions(positions).to(x.dtype))
        for layer in self.layers:
            x = layer(x, positions, memory, cache, edit)
        return self.norm(x)

    def logits(self, states: Tensor) -> Tensor:
        """Apart from `forward` because it is the largest product, and often only one position needs it."""
        return (
            functional.linear(states, self.embedding.weight) if self.output is None else self.output(states)
        )


def embedding(num_rows: int, width: int) -> nn.Embedding:
    """An ordinary table, left undrawn on the meta device, where drawing imports the compiler for seconds."""
    weight = torch.empty(num_rows, width)
    return nn.Embedding.from_pretrained(weight if weight.is_meta else weight.normal_(), freeze=False)


class Sinusoids(nn.Module):
    """Positions as interleaved sines and cosines, with no limit on length."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, positions: Tensor) -> Tensor:
        rates = 10_000 ** -(torch.arange(0, self.width, 2, device=positions.device) / self.width)
        angles = positions[..., None] * rates
        return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)
