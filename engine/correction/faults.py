"""The four ways in which a decode goes wrong."""

from dataclasses import dataclass
from typing import Literal

FaultKind = Literal["skip", "early_stop", "loop", "no_speech"]

_SENTENCES: dict[FaultKind, tuple[str, str, str]] = {
    "skip": ("The decoder jumped over the speech {span}", "the guard steered it back", "words are missing"),
    "early_stop": (
        "The decoder stopped before the speech {span}",
        "the guard made it go on",
        "words are missing",
    ),
    "loop": (
        "The decoder wrote more than once what it heard {span}",
        "the guard moved it on",
        "the text repeats",
    ),
    "no_speech": ("There is no speech {span}", "the guard left it blank", "any text there is invented"),
}


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    start_s: float
    end_s: float
    repaired: bool

    def describe(self) -> str:
        """One sentence on what happened and what was done."""
        event, repair, damage = _SENTENCES[self.kind]
        event = event.format(span=f"from {self.start_s:.1f} s to {self.end_s:.1f} s")
        return f"{event}; {repair}." if self.repaired else f"{event}, so {damage}."


@dataclass(frozen=True)
class Finding:
    """A fault in one window's track, in encoder frames."""

    kind: FaultKind
    start: int
    end: int
    step: int  # the first step that is wrong
    frontier: int  # the last frame that the steps before it reached
    repaired: bool = False

    @property
    def is_false_text(self) -> bool:
        """The other faults lose speech."""
        return self.kind in ("loop", "no_speech")

    def spans(self, num_frames: int) -> bool:
        return self.start == 0 and self.end >= num_frames

    def recurs(self, other: "Finding") -> bool:
        """Whether the other is the same trouble in the same place. Skips and early stops are alike."""
        alike = self.is_false_text == other.is_false_text
        return alike and (
            self.start == other.start or max(self.start, other.start) < min(self.end, other.end)
        )

    def in_seconds(self, start_s: float, end_s: float, frame_s: float) -> Fault:
        """As a fault of the recording, given the window's place in it."""
        start, end = (round(min(start_s + frame * frame_s, end_s), 3) for frame in (self.start, self.end))
        return Fault(self.kind, start, end, self.repaired)
