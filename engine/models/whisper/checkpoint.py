"""Whisper from the files that transformers saves."""

import re
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import safetensors.torch
import tokenizers
import torch
from torch import Tensor

from engine.base.failures import is_out_of_memory
from engine.errors import InputError
from engine.models.decoder import DecoderConfig
from engine.models.source import Source
from engine.models.weights import renamed
from engine.models.whisper.encoder import EncoderConfig
from engine.models.whisper.languages import own_language
from engine.models.whisper.model import SpecialTokens, Whisper
from engine.text.byte_pairs import BytePairs

JsonObject = dict[str, Any]

_NAMES = {
    "proj_out": "decoder.output",
    "embed_tokens": "embedding",
    "embed_positions": "positions",
    "self_attn": "self_attention",
    "self_attn_layer_norm": "self_norm",
    "encoder_attn": "cross_attention",
    "encoder_attn_layer_norm": "cross_norm",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "final_layer_norm": "feed_forward_norm",
    "fc1": "expand",
    "fc2": "contract",
    "layer_norm": "norm",
}


def is_whisper(source: Source) -> bool:
    named_other = (source.weights or "").endswith(".pt")  # which only happens to lie in a Whisper's folder
    kind = source.read_json("config.json").get("model_type")
    return kind == "whisper" and bool(_shards(source)) and not named_other


def load_whisper(source: Source) -> Whisper:
    config, generation = source.read_json("config.json"), source.read_json("generation_config.json")
    vocabulary = _vocabulary(source)
    shards = [source.fetch(file) for file in _shards(source)]
    try:
        return _build(source, config, generation, vocabulary, shards)
    except KeyError as error:
        raise InputError(f"The config.json of {source.name} does not give {error.args[0]}.") from error
    except (RuntimeError, EOFError, UnpicklingError, safetensors.SafetensorError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"The weights of {source.name} are damaged, unsafe or not those of its config.json."
        ) from error


def _build(
    source: Source,
    config: JsonObject,
    generation: JsonObject,
    vocabulary: tokenizers.Tokenizer,
    shards: list[Path],
) -> Whisper:
    # Older checkpoints keep their generation settings in config.json.
    settings = config | {key: value for key, value in generation.items() if value}
    special = _special_tokens(source, vocabulary, settings)
    with torch.device("meta"):
        model = Whisper(_encoder_config(config), _decoder_config(config), BytePairs(vocabulary), special)
    stored = (each for shard in shards for each in _weights(shard).items())
    weights = {renamed(key.removeprefix("model."), _NAMES): tensor for key, tensor in stored}
    if model.decoder.output is None:
        weights.pop("decoder.output.weight", None)
    else:
        weights["decoder.output.bias"] = torch.zeros(config["vocab_size"])
    model.load_state_dict(weights, assign=True)

    model.own_language = own_language(config, generation, special.languages)
    suppressed = {*(settings.get("suppress_tokens") or ()), *range(special.end + 1, config["vocab_size"])}
    model.barred_tokens = tuple(sorted(suppressed))
    model.barred_first_tokens = tuple(settings.get("begin_suppress_tokens") or ())
    listed = tuple((layer, head) for layer, head in settings.get("alignment_heads", ()))
    # A distilled model may still list its teacher's heads, which it does not have.
    if all(layer < config["decoder_layers"] for layer, _ in listed):
        model.alignment_heads = listed
    return model


def _encoder_config(config: JsonObject) -> EncoderConfig:
    return EncoderConfig(
        num_bins=config["num_mel_bins"],
        num_frames=config["max_source_positions"],
        num_layers=config["encoder_layers"],
        num_heads=config["encoder_attention_heads"],
        width=config["d_model"],
        hidden_width=config["encoder_ffn_dim"],
    )


def _decoder_config(config: JsonObject) -> DecoderConfig:
    return DecoderConfig(
        vocab_size=config["vocab_size"],
        num_layers=config["decoder_layers"],
        num_heads=config["decoder_attention_heads"],
        width=config["d_model"],
        attention_width=config["d_model"],
        hidden_width=config["decoder_ffn_dim"],
        encoder_width=config["d_model"],
        learned_positions=config["max_target_positions"],
        embedding_scale=1.0,
        activation="gelu",
        key_bias=False,
        final_norm=True,
        tied_output=config.get("tie_word_embeddings", True),
    )


def _vocabulary(source: Source) -> tokenizers.Tokenizer:
    if "tokenizer.json" in source.files or "vocab.json" not in source.files:
        path = source.fetch("tokenizer.json")
        try:
            return tokenizers.Tokenizer.from_buffer(path.read_bytes())
        except ValueError as error:
            raise InputError(f"The tokenizer.json of {source.name} is damaged.") from error
    # Many fine-tunes were saved with only the slow tokenizer's files. Without merges, text is spelt in bytes.
    ids = source.read_json("vocab.json") | source.read_json("added_tokens.json")
    listing = source.fetch("merges.txt").read_text("utf-8", "replace") if "merges.txt" in source.files else ""
    pairs = (line.partition(" ")[::2] for line in listing.splitlines())
    merges = [(left, right) for left, right in pairs if {left, right, left + right} <= ids.keys()]
    vocabulary = tokenizers.Tokenizer(tokenizers.models.BPE(ids, merges))
    vocabulary.decoder = tokenizers.decoders.ByteLevel()
    vocabulary.add_special_tokens([name for name in ids if name.startswith("<|")])
    return vocabulary


def _special_tokens(source: Source, vocabulary: tokenizers.Tokenizer, settings: JsonObject) -> SpecialTokens:
    def find(name: str) -> int:
        token = vocabulary.token_to_id(f"<|{name}|>")
        if token is None:
            raise InputError(f"The tokenizer of {source.name} has no <|{name}|>, so it is not Whisper's.")
        return int(token)

    start, no_timestamps = find("startoftranscript"), find("notimestamps")
    # The English-only vocabulary lists the languages too, but is one token shorter.
    multilingual = settings.get("is_multilingual", settings["vocab_size"] >= 51_865)
    language_tokens = range(start + 1, find("translate")) if multilingual else ()
    return SpecialTokens(
        end=find("endoftext"),
        start=start,
        transcribe=find("transcribe"),
        previous=find("startofprev"),
        no_timestamps=no_timestamps,
        languages={str(vocabulary.id_to_token(token)).strip("<|>"): token for token in language_tokens},
    )


def _shards(source: Source) -> list[str]:
    """Every file of the safetensors weights or, failing those, of the pickled ones."""
    for stem, extension in (("model", "safetensors"), ("pytorch_model", "bin")):
        if found := [
            file for file in source.files if re.fullmatch(rf"{stem}(-\d+-of-\d+)?\.{extension}", file)
        ]:
            return found
    return []


def _weights(shard: Path) -> dict[str, Tensor]:
    if shard.suffix == ".safetensors":
        # Unlike a mapped file, each tensor that is read gives its memory back once it has been converted.
        return safetensors.torch.load_file(shard, backend="pread")
    return torch.load(shard, map_location="cpu", weights_only=True)
