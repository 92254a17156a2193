"""Named ways to turn a transcript into the units that are scored.

Scripts written without spaces are always cut into characters, and everything else into words.
"""

import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache

import opencc
import regex
from whisper_normalizer.english import EnglishTextNormalizer

from engine.errors import InputError
from engine.text.non_speech import without_non_speech
from engine.text.numbers import as_digits, with_signs_in_words
from engine.text.words import UNSPACED_SCRIPTS

Normalizer = Callable[[str, str | None], list[str]]  # (text, language code) to units
REMEMBERED_UNITS = 2**16

_CHARACTER = regex.compile(rf"[{UNSPACED_SCRIPTS}]\p{{M}}*")
_WORD = regex.compile(rf"{_CHARACTER.pattern}|[^\s{UNSPACED_SCRIPTS}]+")
# All but letters, marks and digits; an apostrophe inside a word and a point inside a number stay.
_PUNCTUATION = regex.compile(r"(?:(?<=\p{L})'(?=\p{L})|(?<=\d)\.(?=\d))(*SKIP)(*FAIL)|[^\p{L}\p{M}\p{N}]")
_INVISIBLE = regex.compile(r"(?!\u200b)\p{Cf}|\p{Variation_Selector}")
_ENGLISH_READINGS = [
    (regex.compile(written), spoken)
    for written, spoken in (
        (r"&", " and "),
        (r"\bmr\b", "mister"),
        (r"\bmrs\b", "missus"),
        (r"\bdr\b", "doctor"),
    )
]


def split_words(text: str) -> list[str]:
    """Cut at spaces, and around each character of a script that has none."""
    return _WORD.findall(text)


@lru_cache(maxsize=REMEMBERED_UNITS)
def is_character(unit: str) -> bool:
    """Whether a unit is one character of a script written without spaces."""
    return bool(_CHARACTER.fullmatch(unit))


def plain(text: str, language: str | None) -> str:
    """In lower case, with signs and titles in words and no punctuation, as many corpora write speech."""
    return _as_spoken(_folded(text), language or "en")


def _folded(text: str) -> str:
    return _INVISIBLE.sub("", unicodedata.normalize("NFKC", text).casefold()).replace("’", "'")


def _as_spoken(text: str, language: str) -> str:
    text = with_signs_in_words(text, language)
    if language == "en":
        for written, spoken in _ENGLISH_READINGS:
            text = written.sub(spoken, text)
    return " ".join(_PUNCTUATION.sub(" ", text).split())


def _standard(text: str, language: str | None) -> list[str]:
    """Fold case, punctuation and ways of writing the same speech, and drop no word that was said."""
    language = language or "en"
    text = _as_spoken(without_non_speech(_folded(text), language), language)
    return [_usual_form(unit, language) for unit in split_words(as_digits(text, language))]


@lru_cache(maxsize=REMEMBERED_UNITS)
def _usual_form(unit: str, language: str) -> str:
    """Simplified Chinese, and American spelling."""
    if language != "ja" and is_character(unit):
        # One character at a time, so that an error next to it cannot change how it is converted.
        return _traditional_to_simplified().convert(unit)
    return _whisper_english().standardize_spellings.mapping.get(unit, unit) if language == "en" else unit


@cache
def _traditional_to_simplified() -> opencc.OpenCC:
    return opencc.OpenCC("t2s")


@cache
def _whisper_english() -> EnglishTextNormalizer:
    normalizer = EnglishTextNormalizer()
    for word in ("cause", "dunno", "kinda", "sorta"):  # The package rewrites these; Whisper does not.
        normalizer.replacers.pop(rf"\b{word}\b", None)
    return normalizer


DEFAULT_NORMALIZER = "standard"
NORMALIZERS: dict[str, Normalizer] = {
    "standard": _standard,
    # For comparison with published figures. It fuses runs of digits and deletes bracketed text.
    "whisper": lambda text, _: split_words(_whisper_english()(text)),
    "none": lambda text, _: split_words(text),
}


def normalize(text: str, normalizer: str = DEFAULT_NORMALIZER, language: str | None = None) -> list[str]:
    """The units of `text`. With no `language`, numbers and spellings are read as English."""
    if normalizer not in NORMALIZERS:
        raise InputError(f"There is no normaliser called {normalizer!r}; choose {', '.join(NORMALIZERS)}.")
    return NORMALIZERS[normalizer](text, language)
