"""Equalities on a tiny seeded model."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from simulated_gpu import DeviceError, Graph, Kernels

from engine import Options
from engine.correction.guard.steering import Steering, SteeringPlan
from engine.correction.paper import PaperRule
from engine.models.decoder import Decoder, DecoderConfig
from engine.models.graphs import Graphs
from engine.models.speech_model import Encoding, Prompt, SpeechModel
from engine.search.attention import Search, attention_search, run_searches
from engine.search.batch import Batch
from engine.search.choice import MARGIN, choose
from engine.search.coverage import COST, FREE_S, Coverage
from engine.search.history import NO_ANCHOR, Start
from engine.search.hotwords import BONUS, DEAF, ROOT, Hotwords
from engine.search.state import DecodeState
from engine.text.symbols import SymbolTable

END, VOCAB = 0, 6
LENGTHS = [30, 12, 21]


class Toy(SpeechModel):
    frame_s, end_token, limit = 0.04, END, None
    tokenizer = SymbolTable(("<blk>", *(f"▁w{token}" for token in range(1, VOCAB))))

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

    def prompt(self, language=None, context=()):
        return Prompt((*context, 1, 2))

    def token_limit(self, num_frames):
        return self.limit or num_frames // 2

    def room(self, num_frames, prompt):
        return self.token_limit(num_frames)


@pytest.fixture(params=range(4))
def batch(request, monkeypatch):
    """Odd seeds fold their memory. Room starts small, so that every search has to widen it.

    The prompts differ in length.
    """
    monkeypatch.setattr("engine.search.batch.folding_pays", lambda *_: request.param % 2)
    monkeypatch.setattr("engine.search.stepper.LEAST_ROOM", 4)
    torch.manual_seed(request.param)
    lengths = torch.tensor(LENGTHS)
    with torch.inference_mode():
        model = Toy().eval()
        prompts = [model.prompt(context=context) for context in ((), (3, 4, 5), (5,))]
        yield Batch.prepare(model, Encoding(torch.randn(3, 30, 10), lengths, lengths), prompts=prompts)


def paper(batch, **sliders):
    return PaperRule.configure(Options(layers=(1, 2), **{"nu_ms": 200} | sliders), 2, 0.04, batch.lengths)


def steering(batch):
    def plan(length):
        frames = np.arange(length)
        last = (frames + 5).clip(max=length - 1)
        return SteeringPlan(frames - 1, last, frames, last, np.where(frames < length - 6, -1, 0), push=25)

    lengths = batch.lengths.tolist()
    return Steering.along([plan(each) for each in lengths], lengths, frozenset({1}), 0.3, batch.lengths)


RULES = [lambda batch: None, paper]


def uncached_log_probs(batch, tokens):
    memory = batch.decoder.remember(batch.memory.frames, batch.lengths)
    inputs = torch.tensor([[*batch.prompts[0].tokens, *tokens[:-1]]])
    logits = batch.decoder.logits(batch.decoder(inputs, memory))[0, -len(tokens) :]
    return logits.log_softmax(-1)[range(len(tokens)), tokens]


def alone(batch):
    return [batch.select([index]) for index in range(len(batch))]


@pytest.mark.parametrize("beam", [1, 3])
def test_cached_equals_uncached(batch, beam):
    for one, history in zip(alone(batch), attention_search(batch, beam), strict=True):
        torch.testing.assert_close(history.log_probs, uncached_log_probs(one, history.tokens.tolist()))


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("rule", RULES)
def test_batched_equals_alone(batch, beam, rule):
    for one, history in zip(alone(batch), attention_search(batch, beam, rule(batch)), strict=True):
        (single,) = attention_search(one, beam, rule(one))
        torch.testing.assert_close(vars(history), vars(single))


@pytest.mark.parametrize("prunes", [False, True])
def test_searches_side_by_side_equal_each_alone_and_an_uncached_pass(batch, prunes):
    batch.model.prunes_beams = prunes
    together = run_searches([Search(one, 3) for one in alone(batch)])
    for one, history in zip(alone(batch), together, strict=True):
        torch.testing.assert_close(vars(history), vars(attention_search(one, 3)[0]))
        torch.testing.assert_close(history.log_probs, uncached_log_probs(one, history.tokens.tolist()))


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("rule", [*RULES, steering])
def test_a_replay_shows_the_attention_of_the_winning_beam(batch, beam, rule):
    starts = [Start(history[:0], 0) for history in attention_search(batch)] if rule is steering else None
    for one, history in zip(alone(batch), attention_search(batch, beam, rule(batch), starts), strict=True):
        _, hook = one.replay([history.tokens], [history.anchors], rule(one))
        focus = hook.focus(one.model.watched_heads, one.lengths)[-len(history) :, : int(one.lengths)]
        torch.testing.assert_close(focus, history.focus)
        assert hook.fired()[-len(history) :].equal(history.fired)


def test_rows_that_roll_back_by_different_amounts_decode_the_same_again(batch):
    histories = attention_search(batch)
    steps = [0, len(histories[1]) - 1, len(histories[2]) // 2]
    starts = [Start(history[:kept], NO_ANCHOR) for history, kept in zip(histories, steps, strict=True)]
    for history, again in zip(histories, attention_search(batch, starts=starts), strict=True):
        torch.testing.assert_close(vars(history), vars(again))


def test_a_barred_token_is_not_written_at_the_step_of_the_rollback(batch):
    histories = attention_search(batch)
    starts = [Start(history[:0], NO_ANCHOR, int(history.tokens[0])) for history in histories]
    for history, again in zip(histories, attention_search(batch, starts=starts), strict=True):
        assert again.tokens[0] != history.tokens[0]


def test_a_given_text_is_aligned_as_if_the_decoder_had_written_it(batch):
    for one, history in zip(alone(batch), attention_search(batch), strict=True):
        written = one.align(history).written
        forced = one.force(written).history
        torch.testing.assert_close(vars(forced[: len(written)]), vars(history[: len(written)]))
        assert forced.tokens.tolist() == [*written, END]


def test_a_beam_pays_for_the_speech_that_it_passes_over_and_not_for_a_pause(batch):
    model, frames = batch.model, np.arange(30)
    coverage = Coverage.begin(model, [frames >= 0, frames < 0], (2, 30))
    focus = torch.zeros(2, 30).index_fill(1, torch.arange(23, 28), 0.2)  # 26 frames of 40 ms in
    charged = coverage.charge(torch.zeros(2, VOCAB), coverage.place_s(focus))
    assert charged[0, [END, 1]].tolist() == pytest.approx([-COST * (s - FREE_S) for s in (1.2, 1.04)])
    assert not charged[1].any()
    coverage = coverage.advanced(torch.tensor([0, 0]), torch.tensor([1, END]), coverage.place_s(focus))
    assert coverage.reached_s.tolist() == pytest.approx([1.04, 0])


def test_coverage_is_the_same_batched_alone_and_captured(batch):
    voiced = [np.ones(length, bool) for length in LENGTHS]
    together = attention_search(batch, 3, voiced=voiced)
    singles = [
        attention_search(one, 3, voiced=[each])[0] for one, each in zip(alone(batch), voiced, strict=True)
    ]
    batch.model.graphs = Tapes(batch.model.device)
    for others in (singles, attention_search(batch, 3, voiced=voiced)):
        torch.testing.assert_close(list(map(vars, others)), list(map(vars, together)))


def test_a_start_may_limit_the_steps(batch):
    batch.model.barred_tokens = (END,)
    starts = [
        Start(each[:1], NO_ANCHOR, limit=n)
        for each, n in zip(attention_search(batch), (4, 99, 2), strict=True)
    ]
    assert [len(each) for each in attention_search(batch, starts=starts)] == [4, LENGTHS[1] // 2, 2]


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


def test_a_pooled_frame_counts_as_its_copies(batch):
    counts = torch.randint(1, 4, (3, 30))
    pooled = Encoding(batch.memory.frames, batch.lengths, torch.full((3,), 30), counts)
    tokens = torch.randint(VOCAB, (3, 5))
    short, full = (Batch.prepare(batch.model, each).memory for each in (pooled, pooled.unpooled()))
    torch.testing.assert_close(batch.decoder(tokens, short), batch.decoder(tokens, full))


def test_only_a_decode_that_repeats_itself_is_cut(batch):
    batch.model.limit, batch.model.barred_tokens = 100, (END,)
    assert [len(each) for each in attention_search(batch)] == [100] * 3
    cut = [batch.align(each) for each in attention_search(batch, cut_runaways=True) if len(each) < 100]
    assert cut
    assert all(text.is_runaway for text in cut)

    state = DecodeState.begin(batch, 1, None, None).with_room(64)
    state.lineage.copy_(torch.arange(64) <= state.offsets + 32)
    texts = [1, 2] * 16, [1] * 10 + [*range(2, 24)], [*range(32)]
    state.history.tokens[state.lineage & (torch.arange(64) > state.offsets)] = torch.tensor(texts).flatten()
    assert [state.is_repeating(each, 32) for each in range(3)] == [True, False, False]


class HostKernels(Kernels):
    """The simulated GPU's rules for a capture, with every tensor left on the CPU, which is quicker."""

    def _check_capture(self, operation, name, args, kwargs, host):
        assert name != "lift_fresh", "a capture cannot copy from the host"
        super()._check_capture(operation, name, args, kwargs, host=[])


class Tapes(Graphs):
    captures = 0

    def _budget_bytes(self):
        return 2**40

    def _capture(self, run):
        self.captures += 1
        run()
        with HostKernels() as kernels:
            kernels.tape = Graph()
            run()
        return kernels.tape.replay


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("rule", [*RULES, steering])
def test_captured_equals_eager(batch, beam, rule):
    starts = [Start(history[:1], 0) for history in attention_search(batch)] if rule is steering else None
    eager = attention_search(batch, beam, rule(batch), starts)
    batch.model.graphs = Tapes(batch.model.device)
    for _ in ("captured", "reused"):
        captured = attention_search(batch, beam, rule(batch), starts)
        torch.testing.assert_close(list(map(vars, captured)), list(map(vars, eager)))
    assert batch.model.graphs.captures


def test_sliders_need_no_new_capture_and_threads_share_the_graphs(batch):
    batch.model.limit, batch.model.barred_tokens = 12, (END,)
    rules = [paper(batch, beta=n / 4, nu_ms=100 + 100 * n, delta_ms=40 * n) for n in range(4)]

    @torch.inference_mode()
    def search(rule):
        return [history.log_probs for history in attention_search(batch, 1, rule)]

    eager = list(map(search, rules))
    assert not eager[0][0].equal(eager[3][0])
    graphs = batch.model.graphs = Tapes(batch.model.device)
    search(rules[0])
    captures = graphs.captures
    torch.testing.assert_close(list(map(search, rules)), eager)
    assert graphs.captures == captures
    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(search, rules)), eager)


@pytest.mark.parametrize("read", [int, bool, torch.nonzero])
def test_a_capture_refuses_a_step_that_reads_a_value(read):
    with pytest.raises(DeviceError, match="waits for the GPU"):
        Tapes(torch.device("cpu")).borrow(lambda state: (read(state), state)[1], torch.ones(1))


def test_hotwords_sway_only_those_who_listen_whether_alone_or_captured(batch, monkeypatch):
    monkeypatch.setattr("engine.search.hotwords.BONUS", 3.0)  # The toy is surer of itself than a real model.
    batch.model.barred_first_tokens = (END,)
    hotwords = replace(Hotwords.of([[3, 5, 4], [4, 1]], VOCAB, batch.model.device), starts=[ROOT, DEAF, ROOT])
    biased = replace(batch, hotwords=hotwords)

    def search(batch):
        return [history.tokens.tolist() for history in attention_search(batch, 4)]

    plain, swayed = search(batch), search(biased)
    assert swayed[1] == plain[1]
    assert hotwords.trie.walk(ROOT, swayed[0])[1] > hotwords.trie.walk(ROOT, plain[0])[1]
    assert [search(biased.select([each]))[0] for each in range(3)] == swayed
    batch.model.graphs = Tapes(batch.model.device)
    assert search(biased) == swayed


@pytest.mark.parametrize(("beam", "kept"), [(2, [3, 1]), (4, [3, 1, 2])])
def test_a_lone_utterance_keeps_only_the_beams_near_its_best(batch, beam, kept):
    batch.model.prunes_beams = True
    state = DecodeState.begin(batch.select([0]), beam, None, None)
    state.steps.fill_(9)
    gains = -1 - MARGIN * torch.tensor([[1.1, 0.5, 0.9, 0, 2, 3]])
    assert choose(state, gains).tokens.tolist() == kept


def listening(batch, spellings):
    hotwords = replace(Hotwords.of(spellings, VOCAB, batch.model.device), starts=[ROOT] * len(batch))
    return DecodeState.begin(replace(batch, hotwords=hotwords).select([0]), 2, None, None)


def test_hotwords_that_are_only_begun_do_not_fill_the_beam(batch):
    state = listening(batch, [[2, 5], [3, 5], [4, 5]])
    gains = torch.tensor([-9, -1, -1.1, -1.2, -1.3, -9]).repeat(2, 1)
    choice = choose(state, gains)
    assert choice.tokens.tolist() == [2, 1]
    assert choice.bonuses.tolist() == [BONUS, 0]


def test_a_bonus_does_not_favour_the_beam_that_ended_early(batch):
    state = listening(batch, [[2, 5]])
    state.bonuses.fill_(40)
    state.steps.copy_(torch.tensor([20, 10]))
    state.scores.copy_(torch.tensor([-4.0, -8.0]))
    state.ended[1] = True
    assert choose(state, torch.full((2, VOCAB), -1.0)).parents[0] == 0
