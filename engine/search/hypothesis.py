"""What every search returns."""

from dataclasses import dataclass
from typing import Self

from engine.correction.reading import Reading


@dataclass(frozen=True)
class Hypothesis:
    """One utterance's tokens, without prompt or end token, and the encoder frame at which each was heard."""

    tokens: tuple[int, ...]
    frames: tuple[int, ...]

    @classmethod
    def from_reading(cls, reading: Reading) -> Self:
        return cls(tuple(reading.written), tuple(reading.frames[: reading.num_tokens].tolist()))
