"""Which continuations of its beams an utterance keeps."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from engine.models.ranking import top_k
from engine.search.hotwords import ROOT, Bias
from engine.search.state import DecodeState

MARGIN = 3.0  # in nats. A beam that is further behind the best seldom catches up.


class Choice(NamedTuple):
    """A row for each continuation that is kept, each utterance's best first."""

    parents: Tensor
    tokens: Tensor
    scores: Tensor
    bonuses: Tensor


def choose(state: DecodeState, gains: Tensor) -> Choice:
    """`gains` (row, token) are what each token would add to each row's score."""
    if state.bias:
        return _choose_with_bonus(state, state.bias, gains)
    gains, tokens = top_k(gains, state.beam)
    scores, means = _extend(state, gains)
    best, places = means.view(len(state.lengths), -1).topk(state.beam)
    places = _promising(state, best[0], places[0]) if state.prunes else _among_all(places, tokens)
    return Choice(*_take(places, tokens, scores), scores.new_zeros(places.shape))


def _promising(state: DecodeState, means: Tensor, places: Tensor) -> Tensor:
    """Those of a lone utterance's ranked continuations that are within the margin of its best.

    Beams that have come to write alike are not merged: that loses the one that would leave a repeat.
    """
    best, *others = means.tolist()
    least = best - MARGIN / (max(state.steps.tolist()) + 1)
    return places[: 1 + sum(mean >= least for mean in others)]


def _choose_with_bonus(state: DecodeState, bias: Bias, gains: Tensor) -> Choice:
    """Hotwords that are only begun could fill the beam, and then all come to nothing.

    So each row offers the decoder's own choice, and the continuation that is best without such advances
    always keeps a place.
    """
    offered, live, shape = bias.gains(state.nodes), ~state.ended[:, None], (len(state.lengths), -1)
    _, tokens = top_k((gains + offered).scatter_(1, gains.argmax(1, keepdim=True), math.inf), state.beam)
    scores, means = _extend(state, gains.gather(1, tokens))
    bonuses = state.bonuses[:, None] + offered.gather(1, tokens) * live
    advances = bias.advances[bias.follow(state.nodes[:, None], tokens).clamp(min=ROOT)] * live

    # Spread over a beam's own length, a bonus would be worth most to one that ends early.
    longest = (state.steps[:, None] + live).view(shape).amax(1, keepdim=True)
    ranks = means.view(shape) + bonuses.view(shape) / longest
    best, safest = ranks.topk(state.beam).indices, (ranks - advances.view(shape) / longest).argmax(1)
    best[:, -1] = torch.where((best == safest[:, None]).any(1), best[:, -1], safest)
    places = _among_all(best, tokens)
    return Choice(*_take(places, tokens, scores), bonuses.take(places))


def _extend(state: DecodeState, gains: Tensor) -> tuple[Tensor, Tensor]:
    """The score and the mean score of each continuation (row, any)."""
    ended = state.ended[:, None]
    gains = gains.masked_fill(ended, -math.inf)
    gains[:, :1].masked_fill_(ended, 0)  # An ended beam has a single continuation, which changes nothing.
    scores = gains.add_(state.scores[:, None])
    return scores, scores / (state.steps[:, None] + ~ended)


def _among_all(best: Tensor, tokens: Tensor) -> Tensor:
    """`best` (batch, beam) counts among each utterance's own continuations, and the result among all."""
    size = tokens.numel()
    return (best + torch.arange(0, size, size // len(best), device=best.device)[:, None]).flatten()


def _take(places: Tensor, tokens: Tensor, scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return places // tokens.shape[1], tokens.take(places), scores.take(places)
