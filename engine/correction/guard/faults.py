"""The four ways in which a decode goes wrong."""

from dataclasses import dataclass
from typing import Literal

FaultKind = Literal["skip", "early_stop", "loop", "no_speech"]

_SENTENCES: dict[FaultKind, tuple[str, str, str]] = {
    "skip": ("The decoder jumped over the speech {span}", "the guard brought it back", "words are missing"),
    "early_stop": (
        "The decoder stopped before the speech {span}",
        "the guard made it go on",
        "words are missing",
    ),
    "loop": (
        "The decoder wrote more than once what it heard {span}",
        "the guard removed the copies",
        "the text repeats",
    ),
    "no_speech": ("There is no speech {span}", "the guard left it blank", "any text there is invented"),
}
_OTHER_LANGUAGE = (
    "The speech {span} is in another language ({language})",
    "the guard wrote it in that language",
    "its words are missing",
)


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    start_s: float
    end_s: float
    repaired: bool
    heard: str = ""  # by the second witness, where the decoder lost speech or miscounted it
    language: str | None = None  # of that speech, if it differs from the text around it
    channel: int | None = None

    def describe(self) -> str:
        """One sentence on what happened and what was done."""
        event, repair, damage = _OTHER_LANGUAGE if self.language else _SENTENCES[self.kind]
        where = f" on channel {self.channel}" if self.channel else ""
        span = f"from {self.start_s:.1f} s to {self.end_s:.1f} s{where}"
        event = event.format(span=span, language=self.language)
        return f"{event}; {repair}." if self.repaired else f"{event}, so {damage}."
