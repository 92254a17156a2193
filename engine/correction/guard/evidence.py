"""What the guard knows about one window of audio, and the decodes that it asks for to learn more."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from engine.correction.guard.faults import FaultKind
from engine.correction.guard.steering import SteeringPlan
from engine.search.aligned import AlignedText
from engine.search.history import Start

Span = tuple[int, int]  # a first frame, and the frame after the last


@dataclass(frozen=True)
class FrameFault:
    """A fault in one window's text, in encoder frames."""

    kind: FaultKind
    start: int
    end: int
    steps: range  # those that are wrong; empty, at the place where they belong, if words are missing
    heard: str = ""
    language: str | None = None
    repaired: bool = False

    @property
    def is_false_text(self) -> bool:
        """The other faults lose speech."""
        return self.kind in ("loop", "no_speech")

    def overlaps(self, other: "FrameFault") -> bool:
        return self.start == other.start or max(self.start, other.start) < min(self.end, other.end)

    def recurs(self, other: "FrameFault") -> bool:
        """Whether the other is the same trouble in the same place. Skips and early stops are alike."""
        return self.is_false_text == other.is_false_text and self.overlaps(other)


@dataclass(frozen=True)
class Steer:
    """Decode again from a rollback, under steering. The answer is an `AlignedText`."""

    start: Start
    release: int  # the frame at which steering ends


@dataclass(frozen=True)
class Listen:
    """Cut these spans out of the audio and decode each alone. The answer is a `Hearing` for each."""

    spans: Sequence[Span]


T = TypeVar("T")
Asking = Generator[Steer | Listen, Any, T]
"""Yields the decodes that it needs and is sent their answers, so that those of many windows run together."""


class Evidence(Protocol):
    @property
    def plan(self) -> SteeringPlan: ...

    def path(self, text: AlignedText) -> list[int]:
        """The frame at which each step was heard. It never goes back."""

    def audit(self, text: AlignedText) -> Asking[list[FrameFault]]:
        """The faults that something other than the decode itself confirms."""

    def repair(self, text: AlignedText, fault: FrameFault) -> Asking[AlignedText | None]:
        """The text without the fault, or None if no such text can be confirmed."""

    def settle(self, text: AlignedText, faults: Sequence[FrameFault]) -> AlignedText:
        """The text to keep once no repair is left to try, given the faults that it still has."""
