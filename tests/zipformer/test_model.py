from contextlib import nullcontext

import pytest
import torch
from torchaudio.compliance import kaldi

from assets import ROOT
from engine import Options, Recognizer
from engine.corpus import read_corpus
from engine.models.precision import has_int8
from engine.models.shapers import Balancer, Schedule, Whiten
from engine.models.zipformer import attention
from engine.models.zipformer.config import PRESETS, ZipformerConfig, parse_options
from engine.models.zipformer.dropping import Drop
from engine.models.zipformer.features import PADDING_VALUE, fbank, num_feature_frames
from engine.models.zipformer.model import Zipformer, num_encoder_frames
from engine.models.zipformer.swoosh import SwooshL, SwooshR
from engine.text.symbols import SymbolTable

FORMS = {
    "offline": {},
    "chunked": {"causal": True, "chunk_size": (16,), "left_context_frames": (16,)},
    "causal, unchunked": {"causal": True},
}


def training_pass(model, lengths=(90, 61, 40, 75)):
    model.zero_grad()
    encoding = model.encode_features(torch.randn(len(lengths), max(lengths), 80), torch.tensor(lengths))
    model.ctc(encoding.frames)[..., 3].sum().backward()
    return {name: each.grad for name, each in model.named_parameters() if name.startswith("encoder")}


@pytest.mark.parametrize("form", FORMS)
def test_an_utterance_is_the_same_alone_and_in_a_batch(miniature, form):
    model = miniature(**FORMS[form])
    waveforms = [0.1 * torch.randn(size) for size in (5000, 90_000, 1400, 1600, 24_321, 2500, 7777, 16_000)]
    for waveform, batched in zip(waveforms, model.encode_together(waveforms).split(), strict=True):
        torch.testing.assert_close(batched.frames, model.encode([waveform]).frames, atol=1e-4, rtol=0)
        assert batched.lengths == num_encoder_frames(num_feature_frames(len(waveform)))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("lengths", [[93], [93, 50]])
def test_scoring_queries_in_bands_changes_nothing(miniature, form, lengths, monkeypatch):
    model, features = miniature(**FORMS[form]), torch.randn(len(lengths), 93, 80, requires_grad=True)

    def frames_and_gradient():
        frames = model.encode_features(features, torch.tensor(lengths)).frames
        return frames, torch.autograd.grad(frames[:, 3].sum(), features)

    whole = frames_and_gradient()
    monkeypatch.setattr(attention, "_QUERIES_AT_ONCE", 7)
    torch.testing.assert_close(frames_and_gradient(), whole, atol=1e-4, rtol=0)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 0.01), (torch.bfloat16, 0.1)])
def test_the_encoder_runs_in_half_precision(miniature, form, dtype, tolerance):
    model, waveforms = miniature(**FORMS[form]), [0.1 * torch.randn(size) for size in (9000, 4000)]
    expected = model.encode_together(waveforms).frames
    frames = model.to(dtype).encode_together(waveforms).frames
    assert frames.dtype == dtype
    assert (frames - expected).norm() < tolerance * expected.norm()


def test_features_match_torchaudio_at_any_length_and_in_a_batch():
    sizes = [400, 559, 8080, 560, 8079]
    samples = 0.1 * torch.randn(len(sizes), max(sizes), generator=torch.Generator().manual_seed(0))
    for row, size, features, length in zip(samples, sizes, *fbank(samples, sizes), strict=True):
        expected = kaldi.fbank(row[None, :size], num_mel_bins=80, high_freq=-400, snip_edges=False)
        torch.testing.assert_close(features[:length], expected, atol=2e-3, rtol=0)
        assert (features[length:] == PADDING_VALUE).all()


def test_audio_shorter_than_a_window_has_features():
    assert fbank(torch.ones(3, 240), [79, 80, 240])[1].tolist() == [0, 1, 2]


@pytest.mark.parametrize(("swoosh", "shift", "offset"), [(SwooshR(), 1, 0.313261687), (SwooshL(), 4, 0.035)])
def test_swoosh_follows_its_formula_far_from_zero(swoosh, shift, offset):
    x = torch.cat([torch.linspace(-30, 30, 601), torch.tensor([-1e4, -200, 200, 1e4])]).requires_grad_()
    exact = x.double()
    expected = torch.logaddexp(exact - shift, torch.zeros_like(exact)) - 0.08 * exact - offset
    actual = swoosh.eval()(x)
    torch.testing.assert_close(actual, expected.float(), atol=2e-6, rtol=1e-6)
    torch.testing.assert_close(torch.autograd.grad(actual.sum(), x), torch.autograd.grad(expected.sum(), x))


@pytest.mark.parametrize("swoosh", [SwooshR(), SwooshL()])
def test_swoosh_in_bfloat16_is_float32_rounded_once(swoosh):
    x = (8 * torch.randn(3, 500, 99)).bfloat16().mT.requires_grad_()
    short, full = swoosh.eval()(x), swoosh(x.float())
    assert torch.equal(short, full.bfloat16())
    assert torch.equal(*torch.autograd.grad(short.sum(), x), *torch.autograd.grad(full.sum(), x))


@pytest.mark.parametrize("form", FORMS)
def test_rounding_lengths_up_changes_nothing(miniature, form):
    model, seen = miniature(**FORMS[form]), set()
    for size in (1400, 5000, 5100, 24_321, 25_000, 90_000):
        waveforms = [0.1 * torch.randn(size)]
        model.rounds_lengths = False
        expected = model.encode(waveforms).frames
        model.rounds_lengths = True
        with model.encoder.register_forward_pre_hook(lambda _, inputs: seen.add(inputs[0].shape[1])):
            torch.testing.assert_close(model.encode(waveforms).frames, expected, atol=1e-4, rtol=0)
    assert seen == {8, 16, 96, 384}


@torch.inference_mode()
@pytest.mark.parametrize("bfloat16", [True, False], ids=["bfloat16", "int8"])
def test_a_model_that_is_sped_up_hears_the_same_digits(monkeypatch, bfloat16):
    if not (torch.ops.mkldnn._is_mkldnn_bf16_supported() if bfloat16 else has_int8()):
        pytest.skip("This CPU has no kernels for that format.")
    monkeypatch.setattr(Zipformer, "is_wide", True)
    monkeypatch.setattr("engine.models.precision.has_native_bfloat16", lambda: bfloat16)
    exact, fast = (Recognizer.load("zipformer-digits", "cpu", exact) for exact in (True, False))
    files = [each.audio for each in read_corpus(ROOT / "starter/valid.jsonl").utterances[:4]]
    for search in ("ctc", "joint"):
        heard, expected = (each.transcribe(files, Options(search=search)) for each in (fast, exact))
        assert [each.text for each in heard] == [each.text for each in expected]
    noise = [0.1 * torch.randn(8000)]
    assert not fast.model.encode(noise).frames.float().equal(exact.model.encode(noise).frames)


def test_an_encoder_pass_reads_nothing_back_from_the_device(miniature, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # The meta device has none.
    model = miniature().to("meta")  # Its tensors have no values, so any read would raise.
    encoding = model.encode([torch.zeros(size, device="meta") for size in (9000, 4000)])
    assert model.ctc(encoding.frames).shape == (2, 12, 5)


def test_evaluation_draws_no_random_numbers(miniature):
    model, waveform = miniature(causal=True), torch.randn(8000)
    before = torch.get_rng_state()
    model.ctc(model.encode([waveform]).frames)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("autocast", [False, True], ids=["float32", "bfloat16"])
def test_every_trainable_weight_gets_a_finite_gradient_on_every_pass(miniature, form, autocast):
    model = miniature(**FORMS[form]).train()
    for _ in range(3):
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            grads = training_pass(model)
        assert all(
            grad.isfinite().all() for name, grad in grads.items() if model.get_parameter(name).requires_grad
        )


def test_weights_shaper_state_and_seed_determine_a_training_pass(miniature):
    model, resumed = miniature(causal=True).train(), miniature(causal=True).train()
    for _ in range(4):
        training_pass(model)
    assert model.shaper_state() != resumed.shaper_state()
    resumed.load_shaper_state(model.shaper_state())
    for seed in range(3):
        torch.manual_seed(seed)
        expected = training_pass(model)
        torch.manual_seed(seed)
        torch.testing.assert_close(training_pass(resumed), expected, atol=0, rtol=0)


def test_shapers_survive_constant_and_dead_channels():
    x = torch.tensor([0.0, 3.0, -1e-12]).repeat(50, 1).requires_grad_()
    whiten = Whiten(1)
    whiten.share = 1
    whiten(Balancer((0.3, 0.7), (0.2, 1), share=1)(x)).sum().backward()
    torch.testing.assert_close(x.grad[0, :2], torch.tensor([1.0, 1.04]))
    assert x.grad.isfinite().all()


def test_dropping_follows_its_schedule_and_shares_a_draw_across_frames():
    torch.manual_seed(0)
    drop = Drop(Schedule((100, 200), (0.5, 0.1)), axes=(0, 2), rescale=True)
    for count, rate in [(0, 0.5), (150, 0.3), (900, 0.1)]:
        drop.count = count
        kept = drop(torch.ones(100, 2, 200))
        assert torch.equal(kept[:, 0], kept[:, 1])
        assert (kept == 0).float().mean() == pytest.approx(rate, abs=0.02)
        assert kept.mean() == pytest.approx(1, abs=0.03)


def test_the_feature_mask_hides_the_top_or_all_of_the_masked_channels(miniature):
    model, outputs = miniature().train(), []
    model.encoder.encoders[1].encoder.register_forward_hook(lambda *call: outputs.append(call[-1]))
    model.encode_features(torch.randn(100, 20, 80), torch.full((100,), 20))
    alive = outputs[0][..., 12:].ne(0).any(1).tolist()
    assert {tuple(row) for row in alive} == {(True,) * size + (False,) * (8 - size) for size in (0, 4, 8)}


def test_blocks_start_equal_and_stop_being_skipped_in_turn():
    config = ZipformerConfig(**parse_options(PRESETS["tiny"].to_options() | {"num_encoder_layers": 2}))
    first, second = Zipformer(config, SymbolTable(())).encoder.encoders[2].encoder.layers
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)
    assert first.skip.rate.counts + second.skip.rate.counts == pytest.approx(
        [12_000 / 7, 2000, 2000, 16_000 / 7]
    )
    assert second.skip.rate.values == (0.5, 0.07)
