import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from engine.models.zipformer.config import PRESETS
from engine.training.options import TrainOptions

PITCHES = {"LOW": 300, "MIDDLE": 1000, "HIGH": 3000}


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    """A manifest of 12 clips in a language whose three words are tones."""
    folder, rng, rows = tmp_path_factory.mktemp("tones"), np.random.default_rng(0), []
    for number, word in enumerate(list(PITCHES) * 4):
        times = np.arange(rng.integers(4000, 6000)) / 16_000
        tone = 0.5 * np.sin(2 * np.pi * PITCHES[word] * times) * np.hanning(len(times))
        soundfile.write(folder / f"{number}.wav", tone, 16_000)
        rows.append(json.dumps({"audio_filepath": str(folder / f"{number}.wav"), "text": word}))
    (folder / "tones.jsonl").write_text("\n".join(rows) + "\n")
    return folder / "tones.jsonl"


@pytest.fixture
def options(tones, tmp_path):
    """Options for a run of a few updates, with any of them changed."""

    def make(out="run", **changes):
        usual = {"train": str(tones), "valid": str(tones), "batch_s": 1.5, "join_s": 1.0, "valid_s": 1.0}
        usual |= {"max_updates": 8, "validations": 1, "device": "cpu"}
        return TrainOptions(out=str(tmp_path / out), **usual | changes)

    return make


@pytest.fixture
def miniature(monkeypatch):
    """Shrinks the tiny preset to two stacks and two decoder layers."""
    smaller = {"downsampling_factor": (1, 2), "encoder_dim": (24, 32), "encoder_unmasked_dim": (24,)}
    config = replace(PRESETS["tiny"], **smaller, feedforward_dim=(32,), attention_decoder_num_layers=2)
    monkeypatch.setitem(PRESETS, "tiny", config)
