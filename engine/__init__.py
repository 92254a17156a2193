"""Speech recognition that shows where a decoder skips or repeats speech, and repairs it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from engine.audio import Audio, read_audio
    from engine.correction.faults import Fault
    from engine.errors import InputError
    from engine.options import Options
    from engine.recognizer import Recognizer
    from engine.settings_file import SavedSettings
    from engine.transcript import Transcript, Word

__all__ = [
    "Audio",
    "Fault",
    "InputError",
    "Options",
    "Recognizer",
    "SavedSettings",
    "Transcript",
    "Word",
    "read_audio",
]

# Imported on first use, so that reading the options does not wait for PyTorch.
_HOMES = {
    "Audio": "audio",
    "Fault": "correction.faults",
    "InputError": "errors",
    "Options": "options",
    "Recognizer": "recognizer",
    "SavedSettings": "settings_file",
    "Transcript": "transcript",
    "Word": "transcript",
    "read_audio": "audio",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'engine' has no attribute {name!r}")
    return getattr(import_module(f"engine.{_HOMES[name]}"), name)
