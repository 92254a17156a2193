"""The two searches that combine CTC with the attention decoder, against scoring every transcript."""

import itertools
from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from engine.models.speech_model import Encoding
from engine.models.zipformer.config import PRESETS
from engine.models.zipformer.model import Zipformer
from engine.search.attention import attention_search
from engine.search.batch import Batch
from engine.search.ctc import ctc_search, prefix_beam_search
from engine.search.ctc_prefix import CTC_WEIGHT, CtcPrefixScorer
from engine.search.rescore import MIN_CANDIDATES, rescore_search
from engine.text.symbols import SymbolTable

END = 1
pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.inference_mode():
        yield


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    config = replace(PRESETS["tiny"], vocab_size=4, attention_decoder_num_layers=1)
    return Zipformer(config, SymbolTable(("<blk>", "<sos/eos>", "▁A", "▁B"))).eval()


def random_encoding(lengths, seed):
    frames = 4 * torch.randn(len(lengths), max(lengths), 96, generator=torch.Generator().manual_seed(seed))
    return Encoding(frames, torch.tensor(lengths), torch.tensor(lengths))


def combined_score(model, utterance, tokens):
    labels = torch.tensor([tokens], dtype=torch.long)
    log_probs = model.ctc(utterance.frames).transpose(0, 1)
    ctc = -functional.ctc_loss(log_probs, labels, [len(log_probs)], [len(tokens)], reduction="sum")
    memory = model.decoder.remember(utterance.frames, utterance.visible)
    logits = model.decoder.logits(model.decoder(torch.tensor([[END, *tokens]]), memory))[0]
    decoder = -functional.cross_entropy(logits, torch.tensor([*tokens, END]), reduction="sum")
    return float(CTC_WEIGHT * ctc + (1 - CTC_WEIGHT) * decoder)


def joint_search(model, encoding, beam):
    scorer = CtcPrefixScorer(model.ctc(encoding.frames), encoding.lengths, beam, END)
    return [
        track.tokens.tolist()
        for track in attention_search(Batch.prepare(model, encoding), beam, fusion=scorer)
    ]


def test_joint_gains_add_up_to_the_combined_score_of_every_transcript(model):
    utterance = random_encoding([5], seed=0)
    memory = model.decoder.remember(utterance.frames, utterance.visible)
    for tokens in (each for size in range(5) for each in itertools.product((2, 3), repeat=size)):
        scorer = CtcPrefixScorer(model.ctc(utterance.frames), utterance.lengths, 1, END)
        steps = model.decoder.logits(model.decoder(torch.tensor([[END, *tokens]]), memory)).log_softmax(-1)
        total = 0.0
        for log_probs, token in zip(steps.unbind(1), (*tokens, END), strict=True):
            total += float(scorer.score(log_probs)[0, token])
            scorer.advance(torch.tensor([0]), torch.tensor([token]))
        assert total == pytest.approx(combined_score(model, utterance, tokens), abs=1e-4)


@pytest.mark.parametrize("beam", [1, 3, 8])
def test_joint_search_is_the_same_alone_and_in_a_batch(model, beam):
    encoding = random_encoding([4, 14, 1, 9], seed=beam)
    alone = [joint_search(model, utterance, beam)[0] for utterance in encoding.split()]
    assert joint_search(model, encoding, beam) == alone
    assert len({len(tokens) for tokens in alone}) > 1


def test_rescoring_picks_the_best_combined_score_even_with_a_beam_of_one(model):
    encoding = random_encoding([2, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2], seed=1)
    expected = []
    for utterance in encoding.split():
        candidates = prefix_beam_search(model.ctc(utterance.frames)[0], MIN_CANDIDATES)
        transcripts = [hypothesis.tokens for hypothesis, _ in candidates]
        expected.append(
            max(transcripts, key=lambda tokens, one=utterance: combined_score(model, one, tokens))
        )
    assert [each.tokens for each in rescore_search(model, encoding, beam=1)] == expected
    assert expected != [each.tokens for each in ctc_search(model, encoding, MIN_CANDIDATES)]
