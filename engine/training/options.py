"""Training settings, declared once. Flags and forms take their names, defaults and ranges from here."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, Self, cast

from engine.base.settings import SettingError, Settings, setting
from engine.models.conformer.config import PRESETS as CONFORMER_PRESETS
from engine.models.conformer.config import ConformerConfig
from engine.models.zipformer.config import PRESETS as ZIPFORMER_PRESETS
from engine.models.zipformer.config import ZipformerConfig

REQUIRED = cast(Any, MISSING)
DEFAULT_EPOCHS = 50
ADAM_LR = 0.002
FINE_TUNING_LR_SHARE = 0.1

Architecture = ZipformerConfig | ConformerConfig
PRESETS: dict[str, Mapping[str, Architecture]] = {
    "zipformer": ZIPFORMER_PRESETS,
    "conformer": CONFORMER_PRESETS,
}


@dataclass(frozen=True)
class Recipe:
    """The settings whose default depends on the preset."""

    lr: float = 0.045
    batch_s: float = 600.0
    join_s: float = 0.0
    ctc_weight: float = 0.1
    guidance: float = 0.0
    masking: float = 1.0


RECIPES = {
    "tiny": Recipe(lr=0.04, batch_s=16.0, join_s=8.0, ctc_weight=0.3, guidance=0.5, masking=0.3),
    "mini": Recipe(lr=0.03, batch_s=48.0, ctc_weight=0.5, guidance=0.3, masking=0.3),
    "small": Recipe(lr=0.04),
    "medium": Recipe(),
    "large": Recipe(),
    "paper": Recipe(lr=0.04, ctc_weight=0.3),
}


def _distance(preset: Architecture, model: Architecture) -> tuple[bool, int]:
    """First whether they begin at different frame rates, and then by width."""
    first_rates = {getattr(each, "downsampling_factor", (1,))[0] for each in (preset, model)}
    return len(first_rates) > 1, abs(preset.output_dim - model.output_dim)


@dataclass(frozen=True, kw_only=True)
class TrainOptions(Settings):
    train: tuple[str, ...] = setting(
        REQUIRED, "training corpora, such as NeMo manifests or LibriSpeech folders", label="Training corpus"
    )
    valid: str | None = setting(
        None, "validation corpus; if not given, a sample is held out of training", label="Validation corpus"
    )
    out: str = setting(REQUIRED, "the run's folder; the same command resumes a run found there")
    encoder: Literal["zipformer", "conformer"] = setting("zipformer", "a new model's family")
    preset: Literal["tiny", "mini", "small", "medium", "large", "paper"] = setting(
        "tiny", "a new model's size and recipe; a Conformer is tiny or paper"
    )
    decoder_layers: int | None = setting(
        None, "of a new model's attention decoder", low=1, high=24, label="Decoder layers"
    )
    fine_tune: str | None = setting(None, "start from this model, keeping its family, size and heads")
    new_tokens: bool = setting(False, "when fine-tuning, learn tokens from the text in place of the model's")
    heads: Literal["attention", "ctc", "transducer", "all"] = setting(
        "attention", "what a new model has besides its CTC head", label="Heads besides CTC"
    )

    max_minutes: float | None = setting(
        None, "budget in minutes of training", low=0.01, high=1e6, label="Budget in minutes"
    )
    max_updates: int | None = setting(None, "budget in updates", low=1, label="Budget in updates")
    max_epochs: int | None = setting(
        None, f"budget in epochs; {DEFAULT_EPOCHS} if none is given", low=1, label="Budget in epochs"
    )

    optimizer: Literal["scaled-adam", "adam"] = setting("scaled-adam", "the optimizer")
    lr: float | None = setting(None, "Eden's base learning rate", low=1e-8, high=1, label="Learning rate")
    batch_s: float | None = setting(
        None, "seconds of audio per batch and device", low=1, high=10_000, label="Batch, seconds"
    )
    ctc_weight: float | None = setting(
        None, "CTC's share of the loss", low=0.01, high=0.99, label="CTC's share"
    )
    guidance: float | None = setting(None, "how hard CTC shows the decoder where to look", low=0, high=10)
    cr_ctc: bool = setting(
        False, "make CTC agree on two differently masked copies of each batch", label="CR-CTC"
    )
    average: float = setting(0.2, "the final share of the run whose weights are averaged", low=0, high=1)

    tokens: Literal["auto", "pieces", "characters"] = setting("auto", "auto gives Chinese characters")
    vocab_size: int = setting(500, "the most word pieces to learn", low=8, high=32_000, label="Vocabulary")
    max_clip_s: float = setting(
        30.0, "longer recordings are set aside", low=1, high=120, label="Longest clip, s"
    )
    join_s: float | None = setting(
        None, "join short clips up to this length; 0 for none", low=0, high=30, label="Joined length, s"
    )
    masking: float | None = setting(None, "SpecAugment's strength; 1 is the published one", low=0, high=2)
    perturb: bool = setting(True, "vary each example's speed, level, clipping and noise floor")
    noise: str | None = setting(None, "a folder of noise recordings, mixed into half of the examples")

    validations: int = setting(10, "validations and checkpoints over the run", low=1, high=1000)
    valid_s: float = setting(
        600.0, "validate on a sample of at most this many seconds", low=1, label="Validation sample, s"
    )
    seed: int = setting(0, "fixes the weights' start, the batches and all noise", low=0, high=2**32 - 1)
    device: str | None = setting(None, "such as cpu or cuda; the GPU if there is one")
    compile: bool = setting(False, "compile a Zipformer's blocks; needs a compiler, and takes minutes")
    queue: str | None = setting(None, "a lock file; runs that name the same one take turns")

    def __post_init__(self) -> None:
        if isinstance(self.train, str):
            object.__setattr__(self, "train", (self.train,))
        super().__post_init__()
        if not self.train:
            raise SettingError("{} must name a corpus.", self.declared("train"))
        if self.new_tokens and not self.fine_tune:
            raise SettingError("{} applies only with {}.", *map(self.declared, ("new_tokens", "fine_tune")))
        preset, heads, layers = map(self.declared, ("preset", "heads", "decoder_layers"))
        if self.preset not in PRESETS[self.encoder]:
            known = ", ".join(PRESETS[self.encoder])
            template = "{} must be one of {} for a {}, not {}."
            raise SettingError(template, preset, known, self.encoder.capitalize(), self.preset)
        if self.encoder == "conformer" and self.heads != "attention":
            raise SettingError("{} must be attention for a Conformer, not {}.", heads, self.heads)
        if self.decoder_layers and (self.fine_tune or self.heads not in ("attention", "all")):
            raise SettingError("{} applies only to a new model with an attention decoder.", layers)

    def recipe(self, model: Architecture) -> Recipe:
        """The recipe of the preset nearest to the model, with whatever was set here in its place."""
        presets = PRESETS["conformer" if isinstance(model, ConformerConfig) else "zipformer"]
        recipe = RECIPES[min(presets, key=lambda name: _distance(presets[name], model))]
        lr = ADAM_LR if self.optimizer == "adam" else recipe.lr
        is_gentle = self.fine_tune and not self.new_tokens  # New output layers must learn from nothing.
        recipe = replace(recipe, lr=lr * FINE_TUNING_LR_SHARE if is_gentle else lr)
        given = {field.name: getattr(self, field.name) for field in fields(Recipe)}
        return replace(recipe, **{name: value for name, value in given.items() if value is not None})

    def progress(self, minutes: float, updates: int, epochs: float) -> float:
        """The share of the budget that is spent; with several budgets, of the one that will end first."""
        spent = [(minutes, self.max_minutes), (updates, self.max_updates), (epochs, self.max_epochs)]
        return min(
            1.0, max((used / limit for used, limit in spent if limit), default=epochs / DEFAULT_EPOCHS)
        )

    def anchored(self) -> Self:
        """The same options with absolute paths, so that they mean the same from any working directory."""

        def absolute(name: str, path: str) -> str:
            if not path.strip():
                raise SettingError("{} must name a file or folder, but is empty.", self.declared(name))
            return str(Path(path).expanduser().resolve())

        train = tuple(absolute("train", path) for path in self.train)
        if twice := [path for path in train if train.count(path) > 1]:
            raise SettingError("{} names {} twice.", self.declared("train"), twice[0])
        paths = {"valid": self.valid, "out": self.out, "noise": self.noise}
        if self.fine_tune and Path(self.fine_tune).expanduser().exists():
            paths["fine_tune"] = self.fine_tune
        others: dict[str, Any] = {
            name: absolute(name, path) for name, path in paths.items() if path is not None
        }
        return replace(self, train=train, **others)
