"""What every corpus reader yields."""

from dataclasses import dataclass
from pathlib import Path

from engine.errors import InputError


@dataclass(frozen=True, slots=True)
class Utterance:
    """A recording, or the part of it from `start_s` to `end_s`, and what was said."""

    origin: str  # where the corpus lists it, such as "train.jsonl line 7"
    audio: Path
    text: str | None  # None where there is no transcript; empty where nothing was said
    speaker: str | None = None
    start_s: float = 0.0
    end_s: float | None = None


@dataclass(frozen=True, slots=True)
class SetAside:
    """A row that cannot be used, and one sentence that says why."""

    origin: str
    reason: str

    def __str__(self) -> str:
        return f"{self.origin}: {self.reason}"


@dataclass(frozen=True)
class Corpus:
    utterances: list[Utterance]
    set_aside: list[SetAside]


def read_listing(path: Path) -> str:
    """The text of a manifest or transcript file."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; a corpus listing must be saved as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
