"""The whole Zipformer: Conv-Embed, the encoder and whichever heads its configuration asks for."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from engine.models.decoder import Decoder, DecoderConfig, Memory
from engine.models.shapers import Scheduled, Whiten
from engine.models.speech_model import Encoding, Prompt, SpeechModel
from engine.models.zipformer.config import ZipformerConfig
from engine.models.zipformer.embed import MIN_FEATURE_FRAMES, ConvEmbed
from engine.models.zipformer.encoder import Encoder
from engine.models.zipformer.features import PADDING_VALUE, fbank
from engine.models.zipformer.transducer import Transducer
from engine.text.symbols import SymbolTable
from engine.text.tokenizer import BLANK

_DROPOUT = 0.1
_QUIET_PEAK, _USUAL_PEAK, _MOST_GAIN = 0.02, 0.3, 1000.0
_CPU_BATCH_FRAMES = 1200  # A CPU gains from batching only short clips; beyond this it just pays for padding.


class Zipformer(SpeechModel):
    """An utterance's result does not depend on what else is in its batch."""

    tokenizer: SymbolTable
    transducer: Transducer | None
    frame_s = 0.04

    def __init__(self, config: ZipformerConfig, tokenizer: SymbolTable) -> None:
        super().__init__()
        self.config, self.tokenizer = config, tokenizer
        self.end_token = config.eos_id
        self.encoder_embed = ConvEmbed(config.embed_channels, config.encoder_dim[0])
        self.encoder = Encoder(config)
        self.ctc = _ctc_head(config) if config.use_ctc else None
        self.decoder = Decoder(_decoder_config(config)) if config.use_attention_decoder else None
        self.transducer = Transducer(config) if config.use_transducer else None
        self.barred_tokens = () if config.eos_id == BLANK else (BLANK,)

    def encode(self, waveforms: Sequence[Tensor]) -> Encoding:
        features = [fbank(_audible(waveform)) for waveform in waveforms]
        budget = _CPU_BATCH_FRAMES if self.device.type == "cpu" else math.inf
        encoded: dict[int, Encoding] = {}
        for rows in _batches([len(frames) for frames in features], budget):
            lengths = torch.tensor([len(features[row]) for row in rows], device=self.device)
            batch = pad_sequence(
                [features[row] for row in rows], batch_first=True, padding_value=PADDING_VALUE
            )
            encoded.update(
                zip(rows, self.encode_features(batch.to(self.dtype), lengths).split(), strict=True)
            )
        return Encoding.stack([encoded[row] for row in range(len(features))])

    def encode_features(self, features: Tensor, lengths: Tensor) -> Encoding:
        """Encode filterbank features (batch, frame, 80), of which each row has at least 9 frames."""
        if lengths.min() < MIN_FEATURE_FRAMES:
            raise ValueError(f"Zipformer needs at least {MIN_FEATURE_FRAMES} feature frames.")
        frames, lengths = self.encoder(*self.encoder_embed(features, lengths))
        return Encoding(frames, lengths, lengths)

    def prompts(self, memory: Memory, language: str | None) -> list[Prompt]:
        return [Prompt((self.config.sos_id,))] * len(memory.hidden)

    def token_limit(self, num_frames: int) -> int:
        return num_frames

    def set_schedule_count(self, count: float) -> None:
        """Move every shaper limit and dropping rate. The recipe counts one per 600 s of audio."""
        for module in self.modules():
            if isinstance(module, Scheduled):
                module.count = count

    def shaper_state(self) -> dict[str, float]:
        """What training changes besides the weights. An exact resume needs it; a checkpoint does not."""
        return {name: module.share for name, module in self.named_modules() if isinstance(module, Whiten)}

    def load_shaper_state(self, state: Mapping[str, float]) -> None:
        for name, module in self.named_modules():
            if isinstance(module, Whiten):
                module.share = state[name]


def num_encoder_frames(num_feature_frames: int) -> int:
    return max(0, ((num_feature_frames - 7) // 2 + 1) // 2)


def _batches(lengths: Sequence[int], budget: float) -> list[list[int]]:
    """Rows grouped by length, so that a group of several holds at most `budget` frames once padded."""
    batches: list[list[int]] = []
    for row in sorted(range(len(lengths)), key=lengths.__getitem__):
        if not batches or (len(batches[-1]) + 1) * lengths[row] > budget:
            batches.append([])
        batches[-1].append(row)
    return batches


def _audible(waveform: Tensor) -> Tensor:
    """Features are not normalised, so a recording far below any that was trained on is turned up."""
    peak = waveform.abs().max()
    return torch.where(peak < _QUIET_PEAK, waveform * (_USUAL_PEAK / peak).clamp(max=_MOST_GAIN), waveform)


def _ctc_head(config: ZipformerConfig) -> nn.Module:
    return nn.Sequential(
        nn.Dropout(_DROPOUT), nn.Linear(config.output_dim, config.vocab_size), nn.LogSoftmax(-1)
    )


def _decoder_config(config: ZipformerConfig) -> DecoderConfig:
    return DecoderConfig(
        vocab_size=config.vocab_size,
        num_layers=config.attention_decoder_num_layers,
        num_heads=config.attention_decoder_num_heads,
        width=config.attention_decoder_dim,
        attention_width=config.attention_decoder_attention_dim,
        hidden_width=config.attention_decoder_feedforward_dim,
        encoder_width=config.output_dim,
        learned_positions=None,
        embedding_scale=math.sqrt(config.attention_decoder_dim),
        activation="silu",
        key_bias=True,
        final_norm=False,
        tied_output=False,
        dropout=_DROPOUT,
    )
