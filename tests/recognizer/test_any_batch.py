"""On a CPU, what a Zipformer or a Conformer makes of an utterance does not depend on its neighbours."""

from dataclasses import replace

import pytest
import torch

from engine.models.conformer import config as conformer
from engine.models.conformer.model import Conformer
from engine.models.zipformer import config as zipformer
from engine.models.zipformer.model import Zipformer
from engine.search.ctc import ctc_log_probs
from engine.text.symbols import SymbolTable

SYMBOLS = SymbolTable(tuple(f"▁{token}" for token in range(500)))
BUILDERS = {
    "Zipformer": lambda: Zipformer(
        replace(zipformer.PRESETS["tiny"], attention_decoder_num_layers=1), SYMBOLS
    ),
    "Conformer": lambda: Conformer(replace(conformer.PRESETS["tiny"], decoder_layers=1), SYMBOLS),
}


@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize("family", BUILDERS)
def test_frames_and_ctc_are_the_same_bits_alone_and_in_a_batch(family, is_wide, monkeypatch):
    torch.manual_seed(0)
    model = BUILDERS[family]().eval()
    monkeypatch.setattr(type(model), "is_wide", is_wide)
    model.speed_up()
    waveforms = [0.1 * torch.randn(size) for size in (9000, 1600, 40_000, 5361)]
    with model.inference():
        batch = model.encode(waveforms)
        for waveform, frames, log_probs in zip(
            waveforms, batch.frames, ctc_log_probs(model, batch), strict=True
        ):
            alone = model.encode([waveform])
            assert frames[: alone.lengths].equal(alone.frames[0])
            assert log_probs[: alone.lengths].equal(ctc_log_probs(model, alone)[0])
