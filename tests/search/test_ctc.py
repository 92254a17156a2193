import itertools
import json
import math
from collections import defaultdict

import pytest
import torch

from engine.audio import read_audio
from engine.models.source import Source
from engine.models.zipformer.checkpoint import load_zipformer
from engine.search.ctc import align, collapse, ctc_search, prefix_beam_search
from engine.search.ctc_prefix import CtcPrefixScorer
from engine.search.hotwords import ROOT, Trie
from engine.search.hypothesis import Hypothesis

END = 1


def random_log_probs(*shape, seed, sharpness=2.0):
    return (sharpness * torch.randn(shape, generator=torch.Generator().manual_seed(seed))).log_softmax(-1)


def enumerate_transcripts(log_probs):
    """The probability of every transcript, summed path by path."""
    rows, totals = log_probs.tolist(), defaultdict(float)
    for path in itertools.product(range(len(rows[0])), repeat=len(rows)):
        transcript = tuple(token for token, _ in itertools.groupby(path) if token)
        totals[transcript] += math.exp(sum(row[token] for row, token in zip(rows, path, strict=True)))
    return totals


def unpruned_prefix_beam(log_probs, beam):
    """The textbook search, which tries every token on every prefix."""
    prefixes = {(): (1.0, 0.0)}
    for row in log_probs.double().exp().tolist():
        grown = defaultdict(lambda: [0.0, 0.0])
        for prefix, (blank, label) in prefixes.items():
            grown[prefix][0] += (blank + label) * row[0]
            for token in range(1, len(row)):
                repeats = prefix[-1:] == (token,)
                grown[prefix][1] += repeats * label * row[token]
                grown[*prefix, token][1] += (blank if repeats else blank + label) * row[token]
        prefixes = dict(sorted(grown.items(), key=lambda entry: -sum(entry[1]))[:beam])
    return {prefix: math.log(sum(ends)) for prefix, ends in prefixes.items()}


def test_a_path_collapses_to_tokens_at_their_first_frames():
    assert collapse([3, 3, 0, 3, 4, 4, 0, 0, 3]) == Hypothesis((3, 3, 4, 3), (0, 3, 4, 8))
    assert collapse([0, 0]) == Hypothesis((), ())


@pytest.mark.parametrize("seed", range(4))
def test_a_full_beam_gives_every_transcript_its_enumerated_probability(seed):
    log_probs = random_log_probs(5, 4, seed=seed)
    found = prefix_beam_search(log_probs, beam=1000)
    assert {each.tokens: math.exp(score) for each, score in found} == pytest.approx(
        enumerate_transcripts(log_probs)
    )
    assert [score for _, score in found] == sorted((score for _, score in found), reverse=True)


@pytest.mark.parametrize("beam", [2, 3, 6])
@pytest.mark.parametrize("sharpness", [1.0, 4.0])
def test_pruning_tokens_changes_nothing(beam, sharpness):
    log_probs = random_log_probs(40, 12, seed=beam, sharpness=sharpness)
    found = {each.tokens: score for each, score in prefix_beam_search(log_probs, beam)}
    assert found == pytest.approx(unpruned_prefix_beam(log_probs, beam))


def test_the_beam_sums_paths_where_the_best_path_is_blank():
    log_probs = torch.tensor([[0.6, 0.4], [0.6, 0.4]]).log()
    (best, score), _ = prefix_beam_search(log_probs, beam=2)
    assert best.tokens == (1,)
    assert math.exp(score) == pytest.approx(0.64)


def test_a_token_is_placed_at_its_spike_and_not_where_it_entered_the_beam():
    log_probs = torch.tensor([[0.99, 0.01]] * 3 + [[0.01, 0.99], [0.99, 0.01]]).log()
    assert prefix_beam_search(log_probs, beam=4)[0][0] == Hypothesis((1,), (3,))


@pytest.mark.parametrize("prefix", [(), (2,), (2, 2), (3, 2, 2), (2, 3, 2, 3, 2)])
def test_prefix_scores_match_enumeration_in_a_padded_batch(prefix):
    log_probs, lengths = random_log_probs(2, 5, 4, seed=0), torch.tensor([5, 3])
    scorer = CtcPrefixScorer(log_probs, lengths, beam=1, end_token=END)
    for token in prefix:
        scorer.advance(torch.arange(2), torch.tensor([token, token]))
    for row, scores in enumerate(scorer.extension_scores().exp().tolist()):
        totals = enumerate_transcripts(log_probs[row, : lengths[row]])
        longer = [
            sum(total for tokens, total in totals.items() if tokens[: len(prefix) + 1] == (*prefix, token))
            for token in (2, 3)
        ]
        assert scores == pytest.approx([0, totals[prefix], *longer], rel=1e-5)
    assert not scorer.score(torch.zeros(2, 4)).isnan().any()


def test_prefix_gains_add_up_to_the_ctc_likelihood_of_a_long_utterance():
    log_probs = random_log_probs(1, 750, 30, seed=1, sharpness=6.0)
    tokens = torch.randint(2, 30, (1, 120), generator=torch.Generator().manual_seed(0))
    scorer = CtcPrefixScorer(log_probs, torch.tensor([750]), beam=1, end_token=END, weight=1.0)
    total = 0.0
    for token in [*tokens[0].tolist(), END]:
        total += scorer.score(torch.zeros(1, 30))[0, token].item()
        scorer.advance(torch.tensor([0]), torch.tensor([token]))
    loss = torch.nn.functional.ctc_loss(
        log_probs.transpose(0, 1).double(), tokens, [750], [120], reduction="sum"
    )
    assert total == pytest.approx(-loss.item(), rel=1e-5)


def test_greedy_search_reproduces_icefall_on_real_speech(data):
    folder = data / "zipformer/digits"
    model = load_zipformer(Source.open(str(folder)))
    rows = [json.loads(line) for line in (folder / "manifest.jsonl").read_text().splitlines()]
    texts = []
    for start in range(0, len(rows), 6):
        audios = [read_audio(folder / row["audio_filepath"]) for row in rows[start : start + 6]]
        with torch.inference_mode():
            encoding = model.encode([torch.as_tensor(audio.samples) for audio in audios])
        texts += [
            "".join(model.tokenizer.pieces(each.tokens)).strip() for each in ctc_search(model, encoding)
        ]
    assert texts == [row["ctc_greedy"] for row in rows]


@pytest.mark.parametrize("seed", range(3))
def test_a_full_beam_adds_the_bonus_of_whole_hotwords_to_every_transcript(seed):
    log_probs, trie = random_log_probs(5, 3, seed=seed), Trie([[1, 2, 1], [2, 2]])
    totals = enumerate_transcripts(log_probs)
    expected = {tokens: math.log(total) + trie.walk(ROOT, tokens)[1] for tokens, total in totals.items()}
    found = prefix_beam_search(log_probs, 100, trie)
    assert {each.tokens: score for each, score in found} == pytest.approx(expected, abs=1e-4)
    assert found[0][0].tokens == max(expected, key=expected.get)


def test_tokens_are_aligned_only_if_they_fit():
    log_probs = (5 * torch.eye(3)[[0, 1, 0, 2]]).log_softmax(-1)
    assert align(log_probs, [1, 2]) == Hypothesis((1, 2), (1, 3))
    assert align(log_probs, [1, 1, 1]) is align(log_probs, [1, 0]) is None
