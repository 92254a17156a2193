"""What the guard needs to know about one window of audio."""

from typing import Protocol

from engine.correction.faults import Finding
from engine.correction.steering import Course
from engine.correction.track import Track


class Evidence(Protocol):
    """A witness to where the speech is, independent of the decoder."""

    @property
    def course(self) -> Course: ...

    def audit(self, track: Track) -> list[Finding]:
        """The track's faults, in order of their steps."""

    def cost(self, track: Track) -> float:
        """How badly the track fits the audio, for comparison with other tracks of the same window."""
