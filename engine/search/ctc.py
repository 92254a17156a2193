"""CTC searches: the best path, and the prefix beam search, which sums every path of a transcript."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torchaudio.functional import forced_align

from engine.models.speech_model import Encoding, SpeechModel
from engine.search.hotwords import ROOT, Hotwords, Trie, utterance_tries
from engine.search.hypothesis import Hypothesis
from engine.text.tokenizer import BLANK

Tokens = tuple[int, ...]


def ctc_log_probs(model: SpeechModel, encoding: Encoding) -> Tensor:
    """(batch, frame, token), in float32."""
    if model.ctc is None:
        raise ValueError("The model has no CTC head.")
    if encoding.frames.is_cpu:  # Alone, an utterance is rounded the same way in any batch.
        return pad_sequence(
            [model.ctc(each.frames)[0] for each in encoding.split()], batch_first=True
        ).float()
    return model.ctc(encoding.frames).float()


@torch.inference_mode()
def ctc_search(
    model: SpeechModel, encoding: Encoding, beam: int = 1, hotwords: Hotwords | None = None
) -> list[Hypothesis]:
    """The best path if `beam` is 1, and otherwise the likeliest transcript that the beam finds."""
    log_probs, lengths = ctc_log_probs(model, encoding), encoding.lengths.tolist()
    if beam == 1 and not hotwords:
        paths = log_probs.argmax(-1).tolist()
        return [collapse(path[:length]) for path, length in zip(paths, lengths, strict=True)]
    return [
        prefix_beam_search(frames[:length], beam, trie)[0][0]
        for frames, length, trie in zip(log_probs, lengths, utterance_tries(hotwords), strict=False)
    ]


def frames_needed(tokens: Sequence[int]) -> int:
    """One for each token, and a blank one between two that are the same."""
    return len(tokens) + sum(first == second for first, second in pairwise(tokens))


def align(log_probs: Tensor, tokens: Sequence[int]) -> Hypothesis | None:
    """The tokens on their likeliest path through log-probabilities (frame, token). None if there is none."""
    if BLANK in tokens or frames_needed(tokens) > len(log_probs):
        return None
    if not tokens:
        return Hypothesis((), ())
    (path,), _ = forced_align(log_probs[None], torch.tensor([tokens], device=log_probs.device), blank=BLANK)
    return collapse(path.tolist())


def collapse(path: list[int]) -> Hypothesis:
    """Merge repeats and drop blanks. A token is placed at the first frame of its run."""
    frames = [
        frame
        for frame, token in enumerate(path)
        if token != BLANK and (frame == 0 or token != path[frame - 1])
    ]
    return Hypothesis(tuple(path[frame] for frame in frames), tuple(frames))


@dataclass(slots=True)
class _Paths:
    """The log-probability of all paths so far that spell one prefix, by what they end in."""

    blank: float
    label: float
    total: float
    frames: tuple[int, ...]
    node: int = ROOT  # how far the prefix has spelt a hotword
    gain: float = 0.0  # what its last token added for that

    def before(self, prefix: Tokens, token: int) -> float:
        """The paths that `token` would extend: a repeated token needs a blank first."""
        return self.blank if prefix and prefix[-1] == token else self.total


def prefix_beam_search(
    log_probs: Tensor, beam: int, trie: Trie | None = None
) -> list[tuple[Hypothesis, float]]:
    """Up to `beam` transcripts of log_probs (frame, token) with their log-probabilities, best first.

    Those include any bonus for hotwords.
    """
    # No other token can reach the beam. The two spares are for blank and a prefix's own last token.
    likeliest = log_probs.topk(min(beam + 2, log_probs.shape[-1])).indices.tolist()
    prefixes: dict[Tokens, _Paths] = {(): _Paths(0.0, -math.inf, 0.0, ())}
    for frame, scores in enumerate(log_probs.numpy(force=True)):
        kept = {prefix: _carry_on(prefixes, prefix, scores, frame) for prefix in prefixes}
        floor = min(paths.total for paths in kept.values()) if len(kept) == beam else -math.inf
        for prefix, paths in prefixes.items():
            onward = trie.nodes[paths.node].branches if trie and paths.node != ROOT else ()
            for token in (*onward, *likeliest[frame]):
                if not trie and paths.total + scores.item(token) <= floor:
                    break
                if token != BLANK and (longer := (*prefix, token)) not in kept:
                    node, gain = trie.step(paths.node, token) if trie else (ROOT, 0.0)
                    score = paths.before(prefix, token) + scores.item(token) + gain
                    if score > floor:
                        kept[longer] = _Paths(-math.inf, score, score, (*paths.frames, frame), node, gain)
        prefixes = dict(heapq.nlargest(beam, kept.items(), key=lambda entry: entry[1].total))
    results = [
        (Hypothesis(prefix, paths.frames), paths.total - (trie.nodes[paths.node].advance if trie else 0))
        for prefix, paths in prefixes.items()
    ]
    return sorted(results, key=lambda result: -result[1])


def _carry_on(prefixes: dict[Tokens, _Paths], prefix: Tokens, scores: np.ndarray, frame: int) -> _Paths:
    """A prefix's paths one frame on: its own, and those of its parent that write its last token now."""
    paths = prefixes[prefix]
    blank, label, frames = paths.total + scores.item(BLANK), -math.inf, paths.frames
    if prefix:
        stem, last = prefix[:-1], prefix[-1]
        label = paths.label + scores.item(last)
        if parent := prefixes.get(stem):
            joining = parent.before(stem, last) + scores.item(last) + paths.gain
            if joining > max(blank, label):
                frames = (*parent.frames, frame)
            label = _log_add(label, joining)
    return _Paths(blank, label, _log_add(blank, label), frames, paths.node, paths.gain)


def _log_add(first: float, second: float) -> float:
    high, low = (first, second) if first > second else (second, first)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))
