"""What the guard needs to know about one window of audio."""

from typing import Protocol

from engine.correction.faults import Finding
from engine.correction.reading import Reading
from engine.correction.steering import Course, Repair


class Evidence(Protocol):
    """A witness, other than the decoder, to where the speech is."""

    @property
    def course(self) -> Course: ...

    def audit(self, reading: Reading) -> list[Finding]: ...

    def repairs(self, reading: Reading, finding: Finding) -> list[Repair]:
        """The decodes to try, in order."""

    def cost(self, reading: Reading) -> float:
        """How badly a decode fits the audio, in nats, for comparison with others of the same window."""
