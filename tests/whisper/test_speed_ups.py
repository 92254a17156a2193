import pytest
import torch

from assets import ROOT
from engine import Options, Recognizer, read_audio
from engine.analysis.scoring import score
from engine.models import precision
from engine.models.attention import Attention
from engine.models.ranking import top_k
from engine.models.whisper.encoder import EncoderConfig, WhisperEncoder
from engine.pipeline.decoding import Decoding, Prompted
from engine.pipeline.recording import Window


@pytest.mark.parametrize("bfloat16", [True, False])
def test_either_number_format_stays_close_to_exact_and_ignores_its_company(
    whisper_tiny, monkeypatch, bfloat16
):
    if bfloat16 and not precision.has_native_bfloat16():
        pytest.skip("this CPU has no bfloat16 instructions")
    monkeypatch.setattr(precision, "has_native_bfloat16", lambda: bfloat16)
    fast = Recognizer.load(whisper_tiny.name, "cpu")
    paths = [ROOT / "examples" / f"{name}.mp3" for name in ("healthy", "true-repeat")]
    exact, approximate = (
        " ".join(each.text for each in recognizer.transcribe(paths, Options(language="en", beam=1)))
        for recognizer in (whisper_tiny, fast)
    )
    assert fast.model.dtype == (torch.bfloat16 if bfloat16 else torch.float32)
    assert score(exact, approximate).rate < 0.05

    decoding, samples = Decoding(fast.model, fast.resolve(Options())), read_audio(paths[0]).samples

    @torch.inference_mode()
    def histories(sizes):
        batch = [Prompted(Window(samples[:size], 0), fast.model.prompt()) for size in sizes]
        return [vars(each.history) for each in decoding.first_pass(batch)]

    sizes = [90_000, 20_000, 50_000]
    torch.testing.assert_close(histories(sizes), [histories([size])[0] for size in sizes], rtol=0, atol=0)


@torch.inference_mode()
@pytest.mark.skipif(not precision.has_int8(), reason="needs an x86 CPU")
@pytest.mark.parametrize("kind", [precision.Int8Linear, precision.Int8Pointwise, precision.StepLinear])
@pytest.mark.parametrize("width", [72, 512])
def test_8_bit_layers_are_close_and_give_each_row_the_same_among_any_others(kind, width):
    torch.manual_seed(0)
    weight, bias, x = torch.randn(50, width), torch.randn(50), torch.randn(37, width)
    weight[0], x[0], x[1], x[2] = (
        1,
        1,
        0,
        1000 * x[2],
    )  # the largest sum, silence, and a row to drown the rest
    layer, dtype = kind(weight, bias), torch.bfloat16 if kind is precision.StepLinear else torch.float32
    expected, together = x @ weight.T + bias, layer(x.to(dtype))
    assert ((together - expected).norm(dim=1) < 0.03 * expected.norm(dim=1)).all()
    for size in (1, 2, 3, 5, 16):
        assert torch.cat([layer(rows) for rows in x.to(dtype).split(size)]).equal(together)


@torch.inference_mode()
@pytest.mark.parametrize("biases", [(0, 2, -1), (0, 200, 0), (-400, -200, -400)])
def test_attention_in_bfloat16_equals_softmax_however_large_its_scores(biases):
    torch.manual_seed(0)
    attention, x, bias = (
        Attention(32, 32, 32, 2, True),
        torch.randn(2, 3, 32),
        torch.tensor(biases),
    )
    expected = attention(x, bias.float())
    torch.testing.assert_close(
        attention.bfloat16()(x.bfloat16(), bias.bfloat16()).float(), expected, atol=0.02, rtol=0
    )


@torch.inference_mode()
@pytest.mark.parametrize("num_features", [250, 2980])
def test_pooling_is_exact_where_padding_frames_are_equal(num_features):
    torch.manual_seed(0)
    encoder = WhisperEncoder(EncoderConfig(8, 1500, num_layers=2, num_heads=2, width=16, hidden_width=16))
    encoder.positions.weight[100:] = 0
    features = torch.full((1, 8, 3000), -0.5)
    features[..., :200] = torch.randn(8, 200)
    # The window's last frame reads the convolutions' zero padding, so it alone differs.
    (pooled, counts), (full, _) = encoder(features[..., :num_features], pool=8), encoder(features)
    pooled = pooled.repeat_interleave(counts, 1)
    torch.testing.assert_close(pooled[:, :-1], full[:, :-1], atol=1e-3, rtol=0)


@pytest.mark.parametrize("k", [1, 5, 32])
def test_ranking_by_groups_equals_sorting(k):
    scores = torch.randn(3, 51_865, generator=torch.Generator().manual_seed(k))
    scores[0, -3:] += 10
    torch.testing.assert_close(top_k(scores, k), tuple(scores.topk(k)))
