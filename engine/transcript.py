"""What a transcription returns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import Tensor

from engine.correction.faults import Fault
from engine.options import Options
from engine.text.words import group_words, is_spoken, join_words

LONGEST_TOKEN_S = 0.5  # A word ends this long after its last token is heard, unless the next starts sooner.


@dataclass(frozen=True)
class Word:
    text: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Segment:
    """The decode of one window. Times count from the start of the recording."""

    start_s: float
    end_s: float
    text: str = ""
    language: str | None = None
    words: tuple[Word, ...] = ()
    faults: tuple[Fault, ...] = ()
    tokens: tuple[int, ...] = field(default=(), repr=False)  # with the end token, if the decode reached it
    firings: Counter[str] = field(default_factory=Counter, repr=False, compare=False)
    anchors: Tensor | None = field(default=None, repr=False, compare=False)  # with tokens, replays the decode


@dataclass(frozen=True)
class Transcript:
    name: str
    duration_s: float
    segments: tuple[Segment, ...]  # they tile the recording
    options: Options  # with the search that ran
    notes: tuple[str, ...] = ()  # sentences on how the audio was read

    @property
    def text(self) -> str:
        return join_words(segment.text for segment in self.segments)

    @property
    def words(self) -> tuple[Word, ...]:
        return tuple(word for segment in self.segments for word in segment.words)

    @property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(fault for segment in self.segments for fault in segment.faults)

    @property
    def firings(self) -> Counter[str]:
        """At how many steps the correction took each branch: leap, rewind or steer."""
        return sum((segment.firings for segment in self.segments), Counter())

    @property
    def language(self) -> str | None:
        """The language of most windows that have text, if the model names one."""
        counts = Counter(segment.language for segment in self.segments if segment.text)
        return max(counts, key=counts.__getitem__, default=None)


def timed_words(pieces: Sequence[str], times_s: Sequence[float], end_s: float) -> tuple[Word, ...]:
    """Words from each token's piece and the time, never decreasing, at which it was heard."""
    groups = group_words(pieces)
    heard = [[times_s[i] for i in group if is_spoken(pieces[i])] or [times_s[group[0]]] for group in groups]
    limits = [*(times[0] for times in heard[1:]), end_s]
    return tuple(
        Word(
            "".join(pieces[group.start : group.stop]).strip(),
            round(times[0], 3),
            round(min(times[-1] + LONGEST_TOKEN_S, limit), 3),
        )
        for group, times, limit in zip(groups, heard, limits, strict=False)
    )
