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
