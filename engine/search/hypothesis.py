"""What every search returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hypothesis:
    """One utterance's tokens, without prompt or end token, and the encoder frame at which each was heard."""

    tokens: tuple[int, ...]
    frames: tuple[int, ...]
