"""What Zipformer and Conformer share: a token list, CTC, and an encoder of filterbanks of any length."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from engine.audio.levels import QUIET, gain_for
from engine.models.graphs import Graphs
from engine.models.precision import use_fastest_format
from engine.models.shapers import Scheduled, Whiten
from engine.models.speech_model import Encoding, Prompt, SpeechModel
from engine.models.zipformer.transducer import Transducer
from engine.text.symbols import SymbolTable
from engine.text.tokenizer import BLANK

_WIDE = 192
_LONGEST_STEP = 256


class FilterbankModel(SpeechModel):
    """The models that train here. On a CPU, an utterance's encoding is the same in any batch, bit for bit."""

    tokenizer: SymbolTable
    encoder: nn.Module
    transducer: Transducer | None
    rounds_lengths = False

    def __init__(self, tokenizer: SymbolTable, width: int, start_token: int, end_token: int) -> None:
        super().__init__()
        self.tokenizer, self.vocab_size, self.width = tokenizer, len(tokenizer), width
        self.start_token, self.end_token = start_token, end_token
        self.barred_tokens = () if end_token == BLANK else (BLANK,)

    @abstractmethod
    def features(self, samples: Tensor, sizes: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Features (batch, frame, bin) in float32, and each row's number of frames, which stays on the host.

        `samples` (batch, sample) are 16 kHz audio in [-1, 1], of which each row's first `sizes` count.
        """

    @abstractmethod
    def encode_features(self, features: Tensor, lengths: Tensor) -> Encoding:
        """With `lengths` on the host, nothing here waits for a GPU."""

    @abstractmethod
    def num_frames(self, num_samples: int) -> int:
        """How many frames the encoder makes of a waveform."""

    @abstractmethod
    def rounded_length(self, length: int) -> int:
        """The length to pad features to, so that the encoder's blocks meet a length of `round_up`."""

    def encode(self, waveforms: Sequence[Tensor]) -> Encoding:
        if self.device.type == "cpu":  # A kernel's rounding depends on the shape that it is given.
            return Encoding.stack([self.encode_together([waveform]) for waveform in waveforms])
        return self.encode_together(waveforms)

    def encode_together(self, waveforms: Sequence[Tensor]) -> Encoding:
        """In one padded batch, which changes nothing but the rounding."""
        sizes = [len(waveform) for waveform in waveforms]
        features, lengths = self.features(_audible(pad_sequence(list(waveforms), batch_first=True)), sizes)
        if self.rounds_lengths:
            length = features.shape[1]
            features = functional.pad(features, (0, 0, 0, self.rounded_length(length) - length))
        encoding = self.encode_features(features.to(self.dtype), lengths)
        return replace(encoding, frames=encoding.frames[:, : self.num_frames(max(sizes))])

    @property
    def is_wide(self) -> bool:
        """On a CPU, a narrow model loses more by converting to a shorter number format than it gains."""
        return self.width >= _WIDE

    def speed_up(self) -> None:
        if self.device.type == "cuda":
            self.graphs = Graphs(self.device)
        if self.device.type == "cuda" or self.is_wide:
            use_fastest_format(self, self.encoder)
        self.rounds_lengths = True

    def prompt(self, language: str | None = None, context: Sequence[int] = ()) -> Prompt:
        return Prompt((self.start_token,))

    def token_limit(self, num_frames: int) -> int:
        return num_frames

    def set_schedule_count(self, count: float) -> None:
        """Move every shaper limit and dropping rate. The recipe counts one per 600 s of audio."""
        for module in self.modules():
            if isinstance(module, Scheduled):
                module.count = count

    def shaper_state(self) -> dict[str, float]:
        """What training changes besides the weights. An exact resume needs it; a checkpoint does not."""
        return {
            name: float(module.share) for name, module in self.named_modules() if isinstance(module, Whiten)
        }

    def load_shaper_state(self, state: Mapping[str, float]) -> None:
        for name, module in self.named_modules():
            if isinstance(module, Whiten):
                module.share = state[name]


def ctc_head(width: int, vocab_size: int, dropout: float) -> nn.Module:
    return nn.Sequential(nn.Dropout(dropout), nn.Linear(width, vocab_size), nn.LogSoftmax(-1))


def round_up(length: int, per_octave: int = 8) -> int:
    """To one of a few lengths, since each shape costs new kernels."""
    step = min(max(8, 2 ** (length.bit_length() - 1) // per_octave), _LONGEST_STEP)
    return step * math.ceil(length / step)


def _audible(samples: Tensor) -> Tensor:
    """Features keep their level, so a row far below any recording that was trained on is turned up."""
    peaks = samples.abs().amax(-1, keepdim=True)
    return samples * torch.where(peaks < QUIET, gain_for(peaks), 1)
