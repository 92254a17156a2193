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
        written = slice(reading.num_tokens)
        return cls(tuple(reading.tokens[written].tolist()), tuple(reading.frames[written].tolist()))
