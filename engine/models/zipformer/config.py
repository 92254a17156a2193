"""A Zipformer's architecture, under icefall's option names."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from engine.errors import InputError
from engine.text.tokenizer import BLANK

_LEAST = {"sos_id": 0, "eos_id": 0, "chunk_size": -1, "left_context_frames": -1}  # 1 for the other numbers


@dataclass(frozen=True)
class StackConfig:
    index: int
    factor: int
    num_encoder_layers: int
    encoder_dim: int
    encoder_unmasked_dim: int
    feedforward_dim: int
    num_heads: int
    cnn_module_kernel: int
    query_head_dim: int
    value_head_dim: int
    pos_head_dim: int
    pos_dim: int
    causal: bool


@dataclass(frozen=True)
class ZipformerConfig:
    """The defaults are the medium model. A per-stack tuple of one value applies to every stack."""

    vocab_size: int = 500
    sos_id: int = 1
    eos_id: int = 1
    use_ctc: bool = True
    use_transducer: bool = False
    use_attention_decoder: bool = True

    embed_channels: tuple[int, ...] = (8, 32, 128)  # Conv-Embed's three layers; icefall has no such option
    downsampling_factor: tuple[int, ...] = (1, 2, 4, 8, 4, 2)
    num_encoder_layers: tuple[int, ...] = (2, 2, 3, 4, 3, 2)
    encoder_dim: tuple[int, ...] = (192, 256, 384, 512, 384, 256)
    encoder_unmasked_dim: tuple[int, ...] = (192, 192, 256, 256, 256, 192)
    feedforward_dim: tuple[int, ...] = (512, 768, 1024, 1536, 1024, 768)
    num_heads: tuple[int, ...] = (4, 4, 4, 8, 4, 4)
    cnn_module_kernel: tuple[int, ...] = (31, 31, 15, 15, 15, 31)
    query_head_dim: tuple[int, ...] = (32,)
    value_head_dim: tuple[int, ...] = (12,)
    pos_head_dim: tuple[int, ...] = (4,)
    pos_dim: int = 48

    # In 50 Hz frames, with -1 for unlimited. Training draws one of each per batch; decoding takes the widest.
    causal: bool = False
    chunk_size: tuple[int, ...] = (16, 32, 64, -1)
    left_context_frames: tuple[int, ...] = (64, 128, 256, -1)

    decoder_dim: int = 512  # the transducer's predictor
    joiner_dim: int = 512
    context_size: int = 2

    attention_decoder_dim: int = 512
    attention_decoder_num_layers: int = 6
    attention_decoder_attention_dim: int = 512
    attention_decoder_num_heads: int = 8
    attention_decoder_feedforward_dim: int = 2048

    def __post_init__(self) -> None:
        num_stacks = len(self.downsampling_factor)
        for name in _PER_STACK:
            if len(getattr(self, name)) not in (1, num_stacks):
                raise InputError(f"{name} must have one value, or one for each of the {num_stacks} stacks.")
        if len(self.embed_channels) != 3:
            raise InputError("embed_channels must have three values.")
        if max(self.sos_id, self.eos_id) >= self.vocab_size:
            raise InputError("sos_id and eos_id must be less than vocab_size.")
        if self.attention_decoder_attention_dim % self.attention_decoder_num_heads:
            raise InputError("attention_decoder_num_heads must divide attention_decoder_attention_dim.")
        chunks = [size for size in self.chunk_size if self.causal and size != -1]
        if any(size == 0 or size % factor for size in chunks for factor in self.downsampling_factor):
            raise InputError("chunk_size must be -1 or a positive multiple of every downsampling_factor.")

    @property
    def output_dim(self) -> int:
        return max(self.encoder_dim)

    @property
    def stacks(self) -> list[StackConfig]:
        options = {name: getattr(self, name) for name in _PER_STACK}
        return [
            StackConfig(
                index=index,
                factor=factor,
                pos_dim=self.pos_dim,
                causal=self.causal,
                **{name: values[index % len(values)] for name, values in options.items()},
            )
            for index, factor in enumerate(self.downsampling_factor)
        ]

    def to_options(self) -> dict[str, Any]:
        """The options as config.json holds them."""
        options = {"feature_dim": 80, "blank_id": BLANK, **asdict(self)}
        for name, value in options.items():
            if isinstance(value, tuple):
                options[name] = value[0] if len(value) == 1 else list(value)
        return options


_PER_STACK = [
    field.name for field in fields(StackConfig) if type(getattr(ZipformerConfig, field.name, None)) is tuple
]


def parse_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the options that are fields of `ZipformerConfig`, each checked and in its field's type.

    As in icefall, a tuple may be a number, a list or "2,2,3".
    """
    if options.get("blank_id", BLANK) != BLANK:
        raise InputError(f"blank_id must be {BLANK}.")
    return {
        field.name: _parse(field.name, options[field.name], field.default)
        for field in fields(ZipformerConfig)
        if field.name in options
    }


def _parse(name: str, value: Any, default: Any) -> Any:
    if isinstance(default, bool):
        if value not in (True, False):
            raise InputError(f"{name} must be true or false, not {value!r}.")
        return bool(value)
    try:
        parts = value if isinstance(value, list | tuple) else str(value).split(",")
        numbers = tuple(int(str(part)) for part in parts)
    except ValueError:
        numbers = ()
    least, several = _LEAST.get(name, 1), isinstance(default, tuple)
    if not numbers or min(numbers) < least or (len(numbers) > 1 and not several):
        kind = "whole numbers" if several else "a whole number"
        raise InputError(f"{name} must be {kind} of at least {least}, not {value!r}.")
    return numbers if several else numbers[0]


PRESETS = {
    "tiny": ZipformerConfig(
        embed_channels=(8, 16, 32),
        num_encoder_layers=(1,),
        encoder_dim=(64, 96, 96, 96, 96, 96),
        encoder_unmasked_dim=(64,),
        feedforward_dim=(128, 192, 192, 192, 192, 192),
        num_heads=(2,),
        cnn_module_kernel=(15,),
        decoder_dim=96,
        joiner_dim=96,
        attention_decoder_dim=96,
        attention_decoder_attention_dim=96,
        attention_decoder_num_heads=4,
        attention_decoder_feedforward_dim=192,
    ),
    # For sentences on a CPU. It has no stack at 50 Hz, where attention would take most of the time.
    "mini": ZipformerConfig(
        embed_channels=(8, 16, 32),
        downsampling_factor=(2, 4, 8, 4, 2),
        num_encoder_layers=(2, 2, 1, 1, 1),
        encoder_dim=(128, 192, 192, 192, 144),
        encoder_unmasked_dim=(128, 160, 160, 160, 128),
        feedforward_dim=(256, 384, 256, 384, 288),
        num_heads=(2, 4, 4, 4, 2),
        cnn_module_kernel=(15,),
        decoder_dim=128,
        joiner_dim=128,
        attention_decoder_dim=128,
        attention_decoder_attention_dim=128,
        attention_decoder_num_heads=4,
        attention_decoder_feedforward_dim=256,
    ),
    "small": ZipformerConfig(
        num_encoder_layers=(2, 2, 2, 2, 2, 2),
        encoder_dim=(192, 256, 256, 256, 256, 256),
        encoder_unmasked_dim=(192, 192, 192, 192, 192, 192),
        feedforward_dim=(512, 768, 768, 768, 768, 768),
    ),
    "medium": ZipformerConfig(),
    "large": ZipformerConfig(
        num_encoder_layers=(2, 2, 4, 5, 4, 2),
        encoder_dim=(192, 256, 512, 768, 512, 256),
        encoder_unmasked_dim=(192, 192, 256, 320, 256, 192),
        feedforward_dim=(512, 768, 1536, 2048, 1536, 768),
    ),
}
