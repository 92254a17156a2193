"""Equalities on a tiny seeded model."""

from itertools import product

import numpy as np
import pytest
import torch

from engine import Options
from engine.correction.paper import PaperRule
from engine.correction.steering import Course, Steering
from engine.correction.track import NO_ANCHOR, Start
from engine.models.decoder import Decoder, DecoderConfig
from engine.models.speech_model import Encoding, Prompt, SpeechModel
from engine.search.attention import attention_search
from engine.search.batch import Batch

END, VOCAB = 0, 6
LENGTHS = [30, 12, 21]


class Toy(SpeechModel):
    frame_s, end_token, limit = 0.04, END, None

    def __init__(self):
        super().__init__()
        self.decoder = Decoder(
            DecoderConfig(VOCAB, 2, 2, 16, 8, 24, 10, None, 1.0, "silu", True, False, False)
        )
        for layer in self.decoder.layers:
            layer.cross_attention.query.weight.data *= 8
            layer.cross_attention.out.weight.data *= 8

    def encode(self, waveforms):
        raise NotImplementedError

    def prompts(self, memory, language):
        return [Prompt((1, 2))] * len(memory.hidden)

    def token_limit(self, num_frames):
        return self.limit or num_frames // 2


@pytest.fixture(params=range(4))
def batch(request):
    torch.manual_seed(request.param)
    lengths = torch.tensor(LENGTHS)
    with torch.inference_mode():
        yield Batch.prepare(Toy().eval(), Encoding(torch.randn(3, 30, 10), lengths, lengths))


def paper(batch):
    return PaperRule.configure(Options(layers=(1, 2), nu_ms=200), 2, 0.04, batch.lengths)


def steering(batch):
    def course(length):
        frames = np.arange(length)
        last = (frames + 5).clip(max=length - 1)
        return Course(frames - 1, last, frames, last, np.where(frames < length - 6, -1, 0), push=25)

    lengths = batch.lengths.tolist()
    return Steering.along([course(each) for each in lengths], lengths, frozenset({1}), 0.3, batch.lengths)


RULES = [lambda batch: None, paper]


def uncached_log_probs(batch, tokens, edit=None):
    inputs = torch.tensor([[1, 2, *tokens[:-1]]])
    logits = batch.decoder.logits(batch.decoder(inputs, batch.memory, edit=edit))[0, 1:]
    return logits.log_softmax(-1)[range(len(tokens)), tokens]


def alone(batch):
    return [batch.select(torch.tensor([index])) for index in range(len(batch))]


@pytest.mark.parametrize("beam", [1, 3])
def test_cached_equals_uncached(batch, beam):
    for one, track in zip(alone(batch), attention_search(batch, beam), strict=True):
        torch.testing.assert_close(track.log_probs, uncached_log_probs(one, track.tokens.tolist()))


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("rule", RULES)
def test_batched_equals_alone(batch, beam, rule):
    for one, track in zip(alone(batch), attention_search(batch, beam, rule(batch)), strict=True):
        (single,) = attention_search(one, beam, rule(one))
        torch.testing.assert_close(vars(track), vars(single))


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("rule", [*RULES, steering])
def test_a_replay_shows_the_attention_of_the_winning_beam(batch, beam, rule):
    starts = [Start(track.until(0), 0) for track in attention_search(batch)] if rule is steering else None
    for one, track in zip(alone(batch), attention_search(batch, beam, rule(batch), starts), strict=True):
        lens = one.replay([track.tokens], [track.anchors], rule(one))
        focus = lens.focus(one.model.watched_heads, one.lengths)[1:, : int(one.lengths)]
        torch.testing.assert_close(focus, track.focus)
        assert lens.fired()[1:].equal(track.fired)


def test_rows_that_roll_back_by_different_amounts_decode_the_same_again(batch):
    tracks = attention_search(batch)
    steps = [0, len(tracks[1]) - 1, len(tracks[2]) // 2]
    starts = [Start(track.until(step), NO_ANCHOR) for track, step in zip(tracks, steps, strict=True)]
    for track, again in zip(tracks, attention_search(batch, starts=starts), strict=True):
        torch.testing.assert_close(vars(track), vars(again))


def test_a_barred_token_is_not_written_at_the_step_of_the_rollback(batch):
    tracks = attention_search(batch)
    starts = [Start(track.until(0), NO_ANCHOR, int(track.tokens[0])) for track in tracks]
    for track, again in zip(tracks, attention_search(batch, starts=starts), strict=True):
        assert again.tokens[0] != track.tokens[0]


def test_a_beam_that_holds_everything_finds_the_best_sequence(batch):
    batch.model.limit = 2
    batch.model.barred_first_tokens = (END,)
    one = alone(batch)[0]
    sequences = [list(each) for each in product(range(1, VOCAB), range(VOCAB))]
    best = max(sequences, key=lambda tokens: uncached_log_probs(one, tokens).sum())
    assert attention_search(one, beam=32)[0].tokens.tolist() == best


@pytest.mark.parametrize("rule", [paper, steering])
def test_edited_weights_stay_a_distribution(batch, rule):
    real = torch.arange(30) < batch.lengths[:, None, None, None]
    weights = (torch.randn(3, 2, 200, 30) * 20).masked_fill(~real, -torch.inf).softmax(-1)
    anchors = (torch.rand(3, 2, 200) * (batch.lengths[:, None, None] + 1)).long() - 1
    edited = rule(batch).edit(weights, anchors)
    assert not edited.equal(weights)
    assert (edited >= 0).all()
    assert (edited.masked_select(~real) == 0).all()
    torch.testing.assert_close(edited.sum(-1), torch.ones(3, 2, 200))
