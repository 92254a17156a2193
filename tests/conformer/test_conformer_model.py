from dataclasses import replace

import numpy as np
import pytest
import torch

from engine import InputError, Recognizer
from engine.models import precision
from engine.models.conformer import subsampling

VARIANTS = {
    "offline": {},
    "u2pp": {"causal": True, "kernel": 4, "conv_norm": "layer_norm"},
    "60 ms": {"input_layer": "conv2d6"},
}


def noise(*sizes):
    generator = torch.Generator().manual_seed(0)
    return [0.1 * torch.randn(size, generator=generator) for size in sizes]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("rounds_lengths", [False, True])
@torch.inference_mode()
def test_an_utterance_is_the_same_alone_and_in_a_batch(miniature, variant, rounds_lengths):
    model, waveforms = miniature(**VARIANTS[variant]), noise(9000, 1600, 23_456, 5361)
    alone = [model.encode([waveform]) for waveform in waveforms]
    model.rounds_lengths = rounds_lengths
    for waveform, single, batched in zip(
        waveforms, alone, model.encode_together(waveforms).split(), strict=True
    ):
        assert single.lengths == batched.lengths == model.num_frames(len(waveform)) > 0
        torch.testing.assert_close(batched.frames, single.frames, atol=1e-5, rtol=0)


@pytest.mark.parametrize(("variant", "frame_s", "count"), [("offline", 0.04, 748), ("60 ms", 0.06, 498)])
def test_the_frames_of_half_a_minute(miniature, variant, frame_s, count):
    model = miniature(**VARIANTS[variant])
    assert (model.frame_s, model.num_frames(480_000)) == (frame_s, count)


@pytest.mark.parametrize("variant", ["offline", "60 ms"])
def test_decoding_in_strips_equals_the_pass_that_training_makes(miniature, monkeypatch, variant):
    monkeypatch.setattr(subsampling, "_STRIP_FRAMES", 3)
    model = miniature(**VARIANTS[variant], dropout=0)
    for length in range(40, 60):
        features, lengths = 18 + torch.randn(1, length, 80), torch.tensor([length])
        whole = model.train().encode_features(features, lengths).frames
        with torch.inference_mode():
            in_strips = model.eval().encode_features(features, lengths).frames
        torch.testing.assert_close(in_strips, whole, atol=1e-5, rtol=0)


@pytest.mark.skipif(not precision.has_int8(), reason="needs an x86 CPU")
@pytest.mark.parametrize("bfloat16", {False, precision.has_native_bfloat16()})
def test_faster_number_formats_stay_close(miniature, monkeypatch, bfloat16):
    monkeypatch.setattr(precision, "has_native_bfloat16", lambda: bfloat16)
    model, waveforms = miniature(width=192), noise(9000, 5000)
    with torch.inference_mode():
        exact = model.encode(waveforms).split()
    model.speed_up()
    with torch.inference_mode():
        for fast, slow in zip(model.encode(waveforms).split(), exact, strict=True):
            assert 0 < (fast.frames - slow.frames).norm() / slow.frames.norm() < 0.1


@pytest.mark.parametrize("correction", ["off", "paper", "guard"])
def test_every_search_runs_on_the_shortest_clip_of_60_ms_frames(miniature, correction):
    recognizer = Recognizer.around("miniature", miniature(input_layer="conv2d6"))
    samples = np.random.default_rng(0).normal(0, 0.1, 1600)
    assert recognizer.searches == ("attention", "ctc", "rescore", "joint")
    for search in recognizer.searches:
        transcript = recognizer.transcribe(samples, rate=16_000, search=search, correction=correction)
        assert transcript.text in ("", "A", "B")


def test_an_unknown_activation_is_refused(miniature):
    with pytest.raises(InputError, match="one of gelu, relu, silu, not 'tanh'"):
        replace(miniature().decoder.config, activation="tanh")
