"""The whole Zipformer: Conv-Embed, the encoder and whichever heads its configuration asks for."""

import math
from collections.abc import Sequence

from torch import Tensor

from engine.models.decoder import Decoder, DecoderConfig
from engine.models.filterbank_model import FilterbankModel, ctc_head, round_up
from engine.models.speech_model import Encoding
from engine.models.zipformer.config import ZipformerConfig
from engine.models.zipformer.embed import MIN_FEATURE_FRAMES, ConvEmbed
from engine.models.zipformer.encoder import Encoder
from engine.models.zipformer.features import fbank, num_feature_frames
from engine.models.zipformer.transducer import Transducer
from engine.text.symbols import SymbolTable

_DROPOUT = 0.1


class Zipformer(FilterbankModel):
    frame_s = 0.04

    def __init__(self, config: ZipformerConfig, tokenizer: SymbolTable) -> None:
        super().__init__(tokenizer, config.output_dim, config.sos_id, config.eos_id)
        self.config = config
        self.encoder_embed = ConvEmbed(config.embed_channels, config.encoder_dim[0])
        self.encoder = Encoder(config)
        self.ctc = ctc_head(self.width, config.vocab_size, _DROPOUT) if config.use_ctc else None
        self.decoder = Decoder(_decoder_config(config)) if config.use_attention_decoder else None
        self.transducer = Transducer(config) if config.use_transducer else None

    def features(self, samples: Tensor, sizes: Sequence[int]) -> tuple[Tensor, Tensor]:
        return fbank(samples, sizes)

    def encode_features(self, features: Tensor, lengths: Tensor) -> Encoding:
        if lengths.min() < MIN_FEATURE_FRAMES:
            raise ValueError(f"Zipformer needs at least {MIN_FEATURE_FRAMES} feature frames.")
        lengths = lengths.to(features.device, non_blocking=True)
        frames, lengths = self.encoder(*self.encoder_embed(features, lengths))
        return Encoding(frames, lengths, lengths)

    def num_frames(self, num_samples: int) -> int:
        return num_encoder_frames(num_feature_frames(num_samples))

    def rounded_length(self, length: int) -> int:
        """Building a length's 80 kernels takes a CPU as long as using them, so there it has few lengths."""
        frames = math.ceil((length - 7) / 2)  # as the first stack sees it
        is_brief = self.device.type == "cpu" and not self.training  # A run uses each length for hours.
        return 2 * (round_up(frames, per_octave=2) if is_brief else round_up(frames)) + 7


def num_encoder_frames(length: int) -> int:
    """For features of this length."""
    return max(0, ((length - 7) // 2 + 1) // 2)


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
