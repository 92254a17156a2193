"""One step of the attention search. Unless it drops beams, its shapes are fixed and it reads no value."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

from engine.models.decoder import Decoder
from engine.search.choice import choose
from engine.search.history import History
from engine.search.rule import AttentionHook
from engine.search.state import DecodeState


class Fusion(Protocol):
    """A second opinion on each next token. Its rows mirror the search's: an utterance's beams together."""

    def score(self, log_probs: Tensor) -> Tensor:
        """What each token would add to each row's score, given the decoder's log_probs (row, token)."""

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        """Row i is now row parents[i] followed by tokens[i]. Rows that have ended get any token."""

    def keep(self, rows: Tensor) -> None:
        """Drop all other rows, because their utterances are finished."""


def step(
    decoder: Decoder, end_token: int, fusion: Fusion | None, states: Sequence[DecodeState]
) -> tuple[DecodeState, ...]:
    """Each state a token later. They share the decoder's linear layers, and nothing else."""
    hooks = [AttentionHook(state.rule, state.anchors[:, None]) for state in states]
    logits = decoder.logits(decoder.read(list(map(DecodeState.reading, states, hooks)))).float()
    parts = zip(states, hooks, logits.split_with_sizes([len(state.steps) for state in states]), strict=True)
    return tuple(_advanced(*each, end_token, fusion) for each in parts)


def _advanced(
    state: DecodeState, hook: AttentionHook, logits: Tensor, end_token: int, fusion: Fusion | None
) -> DecodeState:
    rule, coverage, bias = state.rule, state.coverage, state.bias
    logits.view(-1, state.width, logits.shape[1]).add_(state.penalties)
    if rule:
        logits[:, end_token] += rule.end_bias(state.anchors)
    log_probs, focus = logits.log_softmax(-1), hook.focus(state.watched_heads, state.lengths)
    gains = fusion.score(log_probs) if fusion else log_probs
    if coverage:
        place_s = coverage.place_s(focus)
        gains = coverage.charge(gains, place_s)
    parents, tokens, scores, bonuses = choose(state, gains)
    if fusion:
        fusion.advance(parents, tokens)

    anchors, fired = state.anchors.index_select(0, parents), hook.fired().index_select(0, parents)
    taken = History(tokens, log_probs[parents, tokens], anchors, focus.index_select(0, parents), fired)
    nodes = state.nodes.take(parents)
    return state.extended(
        parents,
        taken,
        end_token,
        scores=scores,
        bonuses=bonuses,
        anchors=rule.advance(hook, focus)[parents] if rule else anchors,
        nodes=bias.follow(nodes, tokens) if bias else nodes,
        coverage=coverage and coverage.advanced(parents, tokens, place_s),
    )
