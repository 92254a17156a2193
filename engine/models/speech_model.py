"""The interface at which every difference between model families ends."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import product
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from engine.models.decoder import AttentionEdit, Decoder, Memory
from engine.models.graphs import Graphs, one_thread_at_a_time
from engine.models.transducer import TransducerHead
from engine.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class Encoding:
    """A batch of encoder outputs."""

    frames: Tensor  # (batch, frame, width)
    lengths: Tensor  # (batch,) frames that hold audio
    visible: Tensor  # (batch,) frames that a decoder may attend to; Whisper's include its padding
    counts: Tensor | None = None  # (batch, frame) how many frames each stands for, where padding is pooled

    def split(self) -> list[Self]:
        """Each utterance as a batch of one."""
        return [
            type(self)(
                self.frames[row : row + 1, :visible].clone(),
                self.lengths[row : row + 1],
                self.visible[row : row + 1],
                None if self.counts is None else self.counts[row : row + 1, :visible],
            )
            for row, visible in enumerate(self.visible.tolist())
        ]

    @classmethod
    def stack(cls, utterances: Sequence[Self]) -> Self:
        """The inverse of `split`."""
        counts = [each.counts[0] for each in utterances if each.counts is not None]
        return cls(
            pad_sequence([each.frames[0] for each in utterances], batch_first=True),
            torch.cat([each.lengths for each in utterances]),
            torch.cat([each.visible for each in utterances]),
            pad_sequence(counts, batch_first=True) if counts else None,
        )

    def unpooled(self) -> Self:
        """With each frame as many times as it counts, for those who read attention frame by frame."""
        if self.counts is None:
            return self
        rows = [each.repeat_interleave(n, 0) for each, n in zip(self.frames, self.counts, strict=True)]
        return type(self)(pad_sequence(rows, batch_first=True), self.lengths, self.counts.sum(-1))


@dataclass(frozen=True)
class Prompt:
    """The tokens that start an utterance's decode."""

    tokens: tuple[int, ...]
    language: str | None = None
    biased: bool = field(default=False, repr=False)  # whether the search favours the options' hotwords


class SpeechModel(nn.Module, ABC):
    """An encoder with its heads and tokenizer. It holds weights only, so requests may share it."""

    tokenizer: Tokenizer
    decoder: Decoder | None
    ctc: nn.Module | None  # (batch, frame, width) -> (batch, frame, token) log-probabilities
    transducer: TransducerHead | None
    frame_s: float
    end_token: int
    vocab_size: int

    digest: str = ""  # of the weights as they were loaded, before any speed-up
    default_beam: int = 1
    rounds_coarsely: bool = False  # whether a CPU computes it in bfloat16 or 8 bits
    prunes_beams: bool = False  # whether the search of a lone utterance drops those that cannot win
    reads_context: bool = False  # whether a prompt can hold the text that came before
    pads_to_s: float = 0.0  # A shorter waveform costs as much as one of this length.
    languages: tuple[str, ...] = ()  # the codes that a prompt can ask for
    own_language: str | None = None  # the one of them that a fine-tune was made for
    alignment_heads: tuple[tuple[int, int], ...] = ()  # (layer, head), from 0, known to follow the speech
    barred_tokens: tuple[int, ...] = ()  # never written by the attention search
    barred_first_tokens: tuple[int, ...] = ()
    graphs: Graphs | None = None  # with these, the attention search replays its steps as CUDA graphs

    @abstractmethod
    def encode(self, waveforms: Sequence[Tensor]) -> Encoding:
        """Encode 16 kHz waveforms of 0.1 to 30 s, which are on the model's device."""

    @abstractmethod
    def prompt(self, language: str | None = None, context: Sequence[int] = ()) -> Prompt:
        """For speech in one of `languages`. `context` is the tokens of the text before it."""

    @abstractmethod
    def token_limit(self, num_frames: int) -> int:
        """The most tokens that the attention search may write after a prompt with no context."""

    def room(self, num_frames: int, prompt: Prompt) -> int:
        """The token limit, less the positions that a longer prompt takes."""
        return self.token_limit(num_frames) - len(prompt.tokens) + len(self.prompt().tokens)

    def language_logits(self, memory: Memory, num_queries: int, edit: AttentionEdit) -> Tensor:
        """(batch, query, language), for a model with several. The edit sets what each query may hear."""
        raise NotImplementedError

    def speed_up(self) -> None:
        """Switch for good to the approximations that suit the model's device."""

    @contextmanager
    def inference(self) -> Iterator[None]:
        with torch.inference_mode(), one_thread_at_a_time if self.graphs else nullcontext():
            yield

    @property
    def watched_heads(self) -> tuple[tuple[int, int], ...]:
        """The heads that γ is read from: the alignment heads, or else the upper half of the layers."""
        if self.alignment_heads or self.decoder is None:
            return self.alignment_heads
        config = self.decoder.config
        return tuple(product(range(config.num_layers // 2, config.num_layers), range(config.num_heads)))

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype
