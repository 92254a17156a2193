"""NeMo manifests: JSON objects with `audio_filepath` and `text`, one to a line."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from engine.corpus.records import SetAside, Utterance, read_listing
from engine.errors import InputError


def read_nemo(manifest: Path) -> Iterator[Utterance | SetAside]:
    for place, row in _rows(read_listing(manifest)):
        origin = f"{manifest.name} {place}"
        try:
            yield _utterance(row, origin, manifest.parent)
        except InputError as error:
            yield SetAside(origin, str(error))


def _rows(listing: str) -> Iterator[tuple[str, Any]]:
    """Each row with its place. `json.dump` saves the same rows as one array, so that is read too."""
    whole = _parse(listing)
    if isinstance(whole, list):
        return ((f"item {number}", row) for number, row in enumerate(whole, 1))
    # Not splitlines(), which also breaks at separators that a JSON string may hold.
    lines = enumerate(listing.split("\n"), 1)
    return ((f"line {number}", _parse(line.rstrip(", "))) for number, line in lines if line.strip())


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _utterance(row: Any, origin: str, folder: Path) -> Utterance:
    if not isinstance(row, dict):
        raise InputError("It is not a JSON object on one line.")
    audio, text, speaker = row.get("audio_filepath"), row.get("text"), row.get("speaker")
    if not isinstance(audio, str) or not audio.strip():
        raise InputError("It has no audio_filepath.")
    if isinstance(text, list | dict | bool):
        raise InputError("Its text is not a string.")
    start_s, end_s = _span(row)
    return Utterance(
        origin,
        audio=folder / audio.strip().replace("\\", "/"),
        text=None if text is None else " ".join(str(text).split()),
        speaker=None if speaker is None else str(speaker),
        start_s=start_s,
        end_s=end_s,
    )


def _span(row: dict[str, Any]) -> tuple[float, float | None]:
    """Without an offset, a duration only describes the file, and is too often rounded or stale to cut by."""
    start_s = _seconds(row, "offset")
    if start_s is None:
        return 0.0, None
    duration_s = _seconds(row, "duration")
    return start_s, start_s + duration_s if duration_s else None


def _seconds(row: dict[str, Any], key: str) -> float | None:
    if row.get(key) is None:
        return None
    try:
        seconds = float(row[key])
    except (TypeError, ValueError):
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise InputError(f"Its {key}, {row[key]!r}, is not a number of seconds.")
    return seconds
