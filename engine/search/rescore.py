"""Attention rescoring: CTC proposes transcripts, and the attention decoder helps to choose among them."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from engine.models.speech_model import Encoding, SpeechModel
from engine.search.batch import Batch
from engine.search.ctc import ctc_log_probs, prefix_beam_search
from engine.search.ctc_prefix import CTC_WEIGHT
from engine.search.hotwords import ROOT, Hotwords, utterance_tries
from engine.search.hypothesis import Hypothesis

MIN_CANDIDATES = 8  # With one there would be nothing to choose.
_IGNORED = -1


@torch.inference_mode()
def rescore_search(
    model: SpeechModel,
    encoding: Encoding,
    beam: int = 1,
    ctc_weight: float = CTC_WEIGHT,
    hotwords: Hotwords | None = None,
    on_step: Callable[[], None] = lambda: None,
) -> list[Hypothesis]:
    """For each utterance, the best of CTC's `beam` likeliest transcripts, or of 8 if that is more."""
    winners = []
    # An utterance's candidates already make a batch, and one with little padding.
    for utterance, trie in zip(encoding.split(), utterance_tries(hotwords), strict=False):
        on_step()
        candidates = prefix_beam_search(ctc_log_probs(model, utterance)[0], max(beam, MIN_CANDIDATES), trie)
        hypotheses, ctc_scores = zip(*candidates, strict=True)
        batch = Batch.prepare(model, utterance)
        decoder_scores = _decoder_scores(batch, hypotheses).cpu()
        if trie:  # CTC's scores have their bonus already.
            decoder_scores += torch.tensor([trie.walk(ROOT, each.tokens)[1] for each in hypotheses])
        scores = ctc_weight * torch.tensor(ctc_scores) + (1 - ctc_weight) * decoder_scores
        winners.append(hypotheses[int(scores.argmax())])
    return winners


def _decoder_scores(utterance: Batch, hypotheses: Sequence[Hypothesis]) -> Tensor:
    """Each transcript's log-probability, end token included."""
    prompt, end_token = utterance.prompts[0].tokens, utterance.model.end_token
    sequences = [torch.tensor([*prompt, *hypothesis.tokens, end_token]) for hypothesis in hypotheses]
    tokens = pad_sequence(sequences, batch_first=True, padding_value=_IGNORED).to(utterance.lengths.device)
    states = utterance.decoder(tokens[:, :-1].clamp(min=0), utterance.memory)[:, len(prompt) - 1 :]
    logits, targets = utterance.decoder.logits(states).float(), tokens[:, len(prompt) :]
    losses = functional.cross_entropy(
        logits.flatten(0, 1), targets.flatten(), ignore_index=_IGNORED, reduction="none"
    )
    return -losses.view_as(targets).sum(-1)
