"""The models that are offered by name. Listing them imports no PyTorch."""

import assets
from engine.models.zipformer.published import PUBLISHED

DEFAULT_MODEL = "openai/whisper-base"
BUNDLED_MODEL = "zipformer-digits"

WHISPER_SIZES = (
    "tiny",
    "base",
    "small",
    "medium",
    "large-v3",
    "large-v3-turbo",
    "tiny.en",
    "base.en",
    "small.en",
)
SHORT_NAMES = {BUNDLED_MODEL: str(assets.ROOT / "models" / BUNDLED_MODEL), **PUBLISHED}
OFFERED_MODELS = (*(f"openai/whisper-{size}" for size in WHISPER_SIZES), *SHORT_NAMES)
