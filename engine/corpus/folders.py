"""Plain folders of audio, each file with or without a `.txt` file of the same name."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from engine.corpus.records import Row, Utterance, attempt, one_line, read_listing

AUDIO_SUFFIXES = (
    ".3gp", ".aac", ".ac3", ".aif", ".aifc", ".aiff", ".amr", ".ape", ".au", ".avi", ".caf", ".flac", ".m4a",
    ".m4b", ".mka", ".mkv", ".mov", ".mp2", ".mp3", ".mp4", ".mpeg", ".mpg", ".oga", ".ogg", ".opus", ".sph",
    ".w64", ".wav", ".wave", ".webm", ".wma", ".wmv", ".wv",
)  # fmt: skip


def list_files(folder: Path) -> list[Path]:
    """Every file at any depth, in order, less hidden ones such as the "._" twins that macOS makes."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__MACOSX"]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(files)


def is_audio(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


def read_loose_audio(folder: Path, files: Sequence[Path]) -> Iterator[Row]:
    texts = {file.with_suffix(""): file for file in files if file.suffix.lower() == ".txt"}
    for file in filter(is_audio, files):
        name = os.fsencode(file.relative_to(folder)).decode(errors="replace")
        yield attempt(_utterance, name, file, texts.get(file.with_suffix("")) or texts.get(file))


def _utterance(name: str, audio: Path, text: Path | None) -> Utterance:
    return Utterance(name, audio, one_line(read_listing(text)) if text else None, name=name)
