"""The attention search: batched, cached and corrected. Greedy is a beam of one."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from engine.correction.rule import Lens, Rule
from engine.correction.track import Start, Track
from engine.search.batch import Batch
from engine.search.state import DecodeState

ABANDON_CHECK_STEPS = 32


class Fusion(Protocol):
    """A second opinion on each next token. Its rows mirror the search's: an utterance's beams together."""

    def score(self, log_probs: Tensor) -> Tensor:
        """What each token would add to each row's score, given the decoder's log_probs (row, token)."""

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        """Row i is now row parents[i] followed by tokens[i]. Rows that have ended get any token."""

    def keep(self, rows: Tensor) -> None:
        """Drop all other rows, because their utterances are finished."""


def attention_search(
    batch: Batch,
    beam: int = 1,
    rule: Rule | None = None,
    starts: Sequence[Start] | None = None,
    fusion: Fusion | None = None,
    abandon: Callable[[Track], bool] | None = None,
    on_step: Callable[[], None] = lambda: None,
) -> list[Track]:
    """Each utterance's winning beam, on the CPU.

    Beams are ranked by mean score per token, so that a wide beam does not favour short transcripts.
    An ended beam keeps its place, and an utterance is finished when its best beam has ended, or when
    `abandon`, which is shown that beam now and then, says so.
    """
    state = DecodeState.begin(batch, beam, rule, starts)
    penalties, later_penalties = _penalties(batch, starts, beam)
    unfinished = list(range(len(batch)))
    winners: dict[int, Track] = {}
    for count in itertools.count(1):
        on_step()
        _step(batch, state, beam, rule, fusion, penalties)
        penalties = later_penalties
        if abandon and count % ABANDON_CHECK_STEPS == 0:
            hopeless = [abandon(_best(batch, state, index, beam)) for index in range(len(batch))]
            state.ended[::beam] |= torch.tensor(hopeless, device=state.ended.device)
        finished = state.ended[::beam].tolist()
        for index in (index for index, done in enumerate(finished) if done):
            winners[unfinished[index]] = _best(batch, state, index, beam)
        if all(finished):
            break
        if any(finished):
            # Reading the encoder's keys is most of a batched step, so finished utterances leave.
            unfinished = [utterance for utterance, done in zip(unfinished, finished, strict=True) if not done]
            left = (~state.ended[::beam]).nonzero()[:, 0]
            rows = (left[:, None] * beam + torch.arange(beam, device=left.device)).flatten()
            batch, rule = batch.select(left), rule and rule.select(left)
            state.reorder(rows)
            if fusion:
                fusion.keep(rows)
    return [winners[utterance] for utterance in sorted(winners)]


def _best(batch: Batch, state: DecodeState, utterance: int, beam: int) -> Track:
    track = state.row(utterance * beam).with_frames(int(batch.lengths[utterance]))
    return track.map(lambda values: values.to("cpu", copy=True))


def _penalties(batch: Batch, starts: Sequence[Start] | None, beam: int) -> tuple[Tensor, Tensor]:
    """What bars tokens when added to the logits: (row, token) for the first step, and (token,) after it."""
    model = batch.model
    always = torch.zeros(batch.decoder.config.vocab_size, device=model.device)
    always[list(model.barred_tokens)] = -math.inf
    first = always.repeat(len(batch), 1)
    for row, start in itertools.zip_longest(first, starts or ()):
        if start is None or not len(start.kept):
            row[list(model.barred_first_tokens)] = -math.inf
        if start is not None and start.barred_token is not None:
            row[start.barred_token] = -math.inf
    return first.repeat_interleave(beam, 0), always


def _step(
    batch: Batch,
    state: DecodeState,
    beam: int,
    rule: Rule | None,
    fusion: Fusion | None,
    penalties: Tensor,
) -> None:
    end_token = batch.model.end_token
    lens = Lens(rule, state.anchors[:, None])
    positions = state.steps + len(batch.prompts[0].tokens) - 1
    states = batch.decoder(state.inputs[:, None], batch.memory, positions[:, None], state.cache, lens)
    logits = batch.decoder.logits(states[:, 0]).float()

    logits += penalties
    if rule:
        logits[:, end_token] += rule.end_bias(state.anchors)
    log_probs = logits.log_softmax(-1)
    parents, tokens, scores = _choose(state, fusion.score(log_probs) if fusion else log_probs, beam)

    focus = lens.focus(batch.model.watched_heads, batch.lengths)
    step = Track(
        tokens, log_probs[parents, tokens], state.anchors[parents], focus[parents], lens.fired()[parents]
    )
    if rule:
        state.anchors = rule.advance(lens, focus)
    if beam > 1:
        state.reorder(parents)
    if fusion:
        fusion.advance(parents, tokens)
    state.scores = scores
    state.record(step, end_token)


def _choose(state: DecodeState, gains: Tensor, beam: int) -> tuple[Tensor, Tensor, Tensor]:
    """The parent row, token and score of each utterance's best continuations, best first."""
    gains, tokens = gains.topk(min(beam, gains.shape[-1]))
    width = tokens.shape[-1]
    # An ended beam has a single continuation, which changes nothing.
    unchanged = torch.where(torch.arange(width, device=gains.device) == 0, 0.0, -math.inf)
    scores = state.scores[:, None] + torch.where(state.ended[:, None], unchanged, gains)
    means = scores / (state.steps + ~state.ended)[:, None]

    best = means.view(-1, beam * width).topk(beam).indices
    best = (best + torch.arange(len(best), device=best.device)[:, None] * beam * width).flatten()
    return best // width, tokens.flatten()[best], scores.flatten()[best]
