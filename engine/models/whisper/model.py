"""Whisper as a speech model: its encoder, the shared decoder and its prompt."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from engine.audio import SAMPLE_RATE
from engine.models.decoder import AttentionEdit, Decoder, DecoderConfig, Memory
from engine.models.graphs import Graphs
from engine.models.precision import use_fastest_format
from engine.models.speech_model import Encoding, Prompt, SpeechModel
from engine.models.whisper.encoder import EncoderConfig, EncoderLayer, WhisperEncoder
from engine.models.whisper.features import log_mel
from engine.text.tokenizer import Tokenizer

PADDING_POOL = 8
UNPOOLED_PADDING = 25  # frames next to the audio, which differ too much from each other to be pooled
LENGTH_BLOCK = 50  # Lengths are rounded up to this, since every new shape costs a new kernel.


@dataclass(frozen=True)
class SpecialTokens:
    end: int  # every later token is special too
    start: int
    transcribe: int
    previous: int  # opens the text that came before
    no_timestamps: int
    languages: Mapping[str, int]  # empty for an English-only model


class Whisper(SpeechModel):
    decoder: Decoder
    frame_s = 0.02
    pads_to_s = 30.0
    default_beam = 5
    reads_context = True
    padding_pool = 1  # padding frames that the encoder computes as one

    def __init__(
        self, encoder: EncoderConfig, decoder: DecoderConfig, tokenizer: Tokenizer, special: SpecialTokens
    ) -> None:
        super().__init__()
        self.encoder = WhisperEncoder(encoder)
        self.decoder = Decoder(decoder)
        self.ctc = self.transducer = None
        self.tokenizer = tokenizer
        self.special = special
        self.end_token, self.vocab_size = special.end, decoder.vocab_size
        self.languages = tuple(special.languages) or ("en",)

    def encode(self, waveforms: Sequence[Tensor]) -> Encoding:
        if self.device.type == "cpu":  # Alone, a window stays in the cache and has only its own length.
            return Encoding.stack([self._encode_together([waveform]) for waveform in waveforms])
        return self._encode_together(waveforms)

    def _encode_together(self, waveforms: Sequence[Tensor]) -> Encoding:
        config = self.encoder.config
        lengths = [math.ceil(len(each) / round(self.frame_s * SAMPLE_RATE)) for each in waveforms]
        margin = UNPOOLED_PADDING if self.padding_pool > 1 else config.num_frames
        computed = min(math.ceil((max(lengths) + margin) / LENGTH_BLOCK) * LENGTH_BLOCK, config.num_frames)
        features = log_mel(waveforms, config.num_bins, 2 * computed)
        frames, counts = self.encoder(features.to(self.dtype), self.padding_pool)
        real, visible = torch.tensor([lengths, [len(counts)] * len(lengths)], device=self.device)
        return Encoding(
            frames, real, visible, counts.expand(len(frames), -1) if self.padding_pool > 1 else None
        )

    def speed_up(self) -> None:
        if self.device.type == "cuda":
            self.graphs = Graphs(self.device)
        elif self.device.type == "cpu":
            self.padding_pool, self.pads_to_s = PADDING_POOL, self.pads_to_s / PADDING_POOL
            for layer in self.encoder.layers:
                cast(EncoderLayer, layer).self_attention.join_projections()
        use_fastest_format(self, self.encoder.layers, int8_pays=True)
        self.prunes_beams = self.rounds_coarsely

    def prompt(self, language: str | None = None, context: Sequence[int] = ()) -> Prompt:
        special, language = self.special, language or self.own_language or self.languages[0]
        before = (special.previous, *context) if context else ()
        task = (special.languages[language], special.transcribe) if special.languages else ()
        return Prompt((*before, special.start, *task, special.no_timestamps), language)

    def language_logits(self, memory: Memory, num_queries: int, edit: AttentionEdit) -> Tensor:
        """Whisper names the language straight after its start token."""
        start = torch.full((len(memory) * num_queries, 1), self.special.start, device=self.device)
        states = self.decoder(start, memory, edit=edit).view(len(memory), num_queries, -1)
        weight = cast(Tensor, (self.decoder.output or self.decoder.embedding).weight)
        return states.float() @ weight[list(self.special.languages.values())].float().T

    def token_limit(self, num_frames: int) -> int:
        return (self.decoder.config.learned_positions or 0) - len(self.prompt().tokens)
