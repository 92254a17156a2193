"""From a model's name to its files. This needs no PyTorch, so it can run while that is imported."""

from difflib import get_close_matches
from pathlib import Path

from engine.errors import InputError
from engine.models.names import OFFERED_MODELS, SHORT_NAMES, WHISPER_NAMES, WHISPER_SIZES
from engine.models.source import GatedError, OnDownload, Source

_WHISPER_FILES = {"config.json", "generation_config.json", "model.safetensors", "tokenizer.json"}


def find_model(name: str, on_download: OnDownload | None = None) -> Source:
    """OpenAI's Whispers are final, so the hub is not asked about one that is here in full."""
    is_final = name in WHISPER_NAMES.values() and not Path(name).exists()
    if is_final and (cached := Source.cached(name)) and _WHISPER_FILES.issubset(cached.files):
        return cached
    try:
        return Source.open(SHORT_NAMES.get(name, name), on_download)
    except InputError as error:
        known = {each.rpartition("/")[2]: each for each in OFFERED_MODELS}
        meant = get_close_matches(f"whisper-{name}" if name in WHISPER_SIZES else name, known, 1, cutoff=0.8)
        if name in OFFERED_MODELS or not meant or isinstance(error, GatedError):
            raise
        raise InputError(f"There is no model {name}; did you mean {known[meant[0]]}?") from error
