"""LibriSpeech folders: FLAC files beside a `*.trans.txt` whose lines are a file's name and its text."""

from collections.abc import Iterator
from pathlib import Path

from engine.corpus.records import Utterance, read_listing


def read_librispeech(folder: Path) -> Iterator[Utterance]:
    # Archives made on macOS hold a binary "._" twin of every file.
    for listing in sorted(folder.rglob("[!.]*.trans.txt")):
        for number, line in enumerate(read_listing(listing).splitlines(), 1):
            if line.strip():
                name, *words = line.split()
                origin, speaker = f"{listing.name} line {number}", name.partition("-")[0]
                yield Utterance(origin, listing.parent / f"{name}.flac", " ".join(words), speaker)
