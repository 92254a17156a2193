import os
from pathlib import Path

import pytest

import engine


@pytest.fixture(scope="session")
def data():
    """The folder of real speech and reference tensors, which is not part of the repository."""
    folder = Path(os.environ.get("GAMMASCOPE_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "speech").is_dir():
        pytest.skip(f"no test data in {folder}; set GAMMASCOPE_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def whisper_tiny():
    return engine.Recognizer.load("openai/whisper-tiny", device="cpu", exact=True)


@pytest.fixture(scope="session")
def whisper_base():
    return engine.Recognizer.load("openai/whisper-base", device="cpu", exact=True)


@pytest.fixture(scope="session")
def whisper_default():
    """whisper-base as users get it, with every speed-up that this CPU allows."""
    return engine.Recognizer.load(device="cpu")


@pytest.fixture(scope="session")
def zipformer_digits(data):
    return engine.Recognizer.load(data / "zipformer" / "digits", device="cpu", exact=True)


@pytest.fixture(scope="session")
def sentences(data):
    """LibriSpeech utterances by name, as (path, text)."""
    found = {}
    for listing in sorted((data / "speech" / "LibriSpeech").rglob("*.trans.txt")):
        for line in listing.read_text().splitlines():
            name, text = line.split(" ", 1)
            found[name] = (listing.with_name(f"{name}.flac"), text)
    return found
