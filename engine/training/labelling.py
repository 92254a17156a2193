"""Text for audio that has none: what a model hears, where the guard finds nothing wrong with it."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from engine.audio import Audio
from engine.corpus import SetAside, Utterance
from engine.corpus.loading import load_audio
from engine.errors import InputError
from engine.options import Options
from engine.recognizer import Recognizer
from engine.text.normalizers import plain
from engine.transcript import Segment

Style = Literal["written", "upper", "lower"]
Doubt = Literal["a fault", "no words", "a numeral"]


@dataclass(frozen=True)
class Label:
    """One window of a recording, as a model heard it."""

    utterance: Utterance  # with the window's times and channel, and the model's text
    doubt: Doubt | None  # why it should not be trained on

    def row(self, model: str) -> dict[str, Any]:
        """For a NeMo manifest."""
        each = self.utterance
        assert each.end_s is not None
        duration_s = (
            math.floor(1000 * (each.end_s - each.start_s)) / 1000
        )  # Rounded up, it could be too long.
        row = {"audio_filepath": str(each.audio), "offset": round(each.start_s, 3), "duration": duration_s}
        known = {"channel": each.channel, "speaker": each.speaker, "language": each.language}
        known = {name: value for name, value in known.items() if value}
        return row | known | {"text": each.text, "labelled_by": model}


def label(
    recognizer: Recognizer, utterances: Iterable[Utterance], options: Options, style: Style = "written"
) -> Iterator[Label | SetAside]:
    """Every window of the utterances, doubtful ones too, and each recording that cannot be read."""
    options = recognizer.resolve(options)
    if (options.search, options.correction) != ("attention", "guard"):
        raise InputError("Labels are checked by the guard, so they need it and the attention search.")
    by_language, known = defaultdict(list), recognizer.model.languages
    for utterance in utterances:
        if (language := utterance.language) and known and language not in known:
            yield SetAside(utterance.origin, f"The model does not know its language, {language}.")
        else:
            by_language[language or options.language].append(utterance)
    for language, rows in by_language.items():
        yield from _label_all(recognizer, rows, replace(options, language=language), style)


def _label_all(
    recognizer: Recognizer, utterances: list[Utterance], options: Options, style: Style
) -> Iterator[Label | SetAside]:
    waiting: deque[Utterance] = deque()
    unreadable: list[SetAside] = []

    def audios() -> Iterator[Audio]:
        for loaded in load_audio(utterances):
            if isinstance(loaded, SetAside):
                unreadable.append(loaded)
            else:
                waiting.append(loaded[0])
                yield loaded[1]

    for transcript in recognizer.stream(audios(), options):
        utterance = waiting.popleft()
        yield from (_label(utterance, segment, style) for segment in transcript.segments)
    yield from unreadable


def _label(whole: Utterance, segment: Segment, style: Style) -> Label:
    language = segment.language or whole.language
    text = segment.text if style == "written" else plain(segment.text, language)
    text = text.upper() if style == "upper" else text
    doubt: Doubt | None = None
    if segment.faults:  # Repaired or not, the window was hard for the model.
        doubt = "a fault"
    elif not any(map(str.isalnum, text)):
        doubt = "no words"
    elif style != "written" and any(map(str.isdigit, text)):  # 1850 has several spoken forms.
        doubt = "a numeral"
    start_s, end_s = whole.start_s + segment.start_s, whole.start_s + segment.end_s
    channel = segment.channel or whole.channel
    part = replace(whole, text=text, start_s=start_s, end_s=end_s, channel=channel, language=language)
    return Label(part, doubt)
