"""A speech model from its name, folder or file."""

import torch

import assets
from engine.errors import InputError
from engine.models.source import Source
from engine.models.speech_model import SpeechModel
from engine.models.whisper.checkpoint import is_whisper, load_whisper


def load_model(name: str) -> SpeechModel:
    """The model on the CPU in float32, in evaluation mode."""
    source = Source.open(name)
    return load_whisper(source).float().eval()
