"""The attention search: batched, cached and corrected. Greedy is a beam of one."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from engine.search.aligned import RUNAWAY_STEPS
from engine.search.batch import Batch
from engine.search.coverage import Coverage
from engine.search.history import History, Start
from engine.search.rule import Rule
from engine.search.state import DecodeState
from engine.search.step import Fusion, step
from engine.search.stepper import GraphStepper, Stepper

LEAST_WAITING = 0.7  # of the seats; moving keys and values costs several steps, so they stay until then
GRAPH_FRAMES = 250  # Lengths are rounded up to this, since every shape costs a capture.


class Search:
    """One batch, from its prompts to each utterance's winning beam.

    Beams are ranked by mean score per token, so that a wide beam does not favour short transcripts.
    An ended beam keeps its place, and an utterance is finished when its best beam has ended. With
    `cut_runaways`, so is one that has long been looping. Given each utterance's `voiced` frames, a beam
    pays for those that it passes over.
    """

    def __init__(
        self,
        batch: Batch,
        beam: int = 1,
        rule: Rule | None = None,
        starts: Sequence[Start] | None = None,
        voiced: Sequence[NDArray[np.bool_]] | None = None,
        cut_runaways: bool = False,
    ) -> None:
        if batch.model.graphs:
            batch = replace(batch, memory=batch.memory.rounded(GRAPH_FRAMES))
        self.batch, self.state = batch, DecodeState.begin(batch, beam, rule, starts)
        if voiced is not None:
            shape = len(self.state.steps), batch.memory.bias.shape[-1]
            self.state = replace(self.state, coverage=Coverage.begin(batch.model, voiced, shape))
        self.winners: dict[int, History] = {}  # by utterance, on the CPU
        self._seated, self._cut_runaways = list(range(len(batch))), cut_runaways

    @property
    def finished(self) -> bool:
        return len(self.winners) == len(self.batch)

    def ready(self, stepper: Stepper, fusion: Fusion | None) -> DecodeState:
        """The state for the next burst: finished utterances leave, and there is room for every new token."""
        state, seated = self.state, self._seated
        waiting = list({each: seat for seat, each in enumerate(seated) if each not in self.winners}.values())
        size, least_share = stepper.places(len(waiting)), LEAST_WAITING if state.memory.projected else 1
        if size > len(seated) or size < least_share * len(seated):
            seats = waiting + waiting[-1:] * (size - len(waiting))  # Copies of one fill any seats to spare.
            if fusion:
                fusion.keep(state.rows_of(seats))
            state, self._seated = state.select(seats), [seated[seat] for seat in seats]
        return state.with_room(stepper.room(state.slots.tolist()[-1] + 1 + state.beam * stepper.burst))

    def reach(self, state: DecodeState, count: int) -> None:
        """Take the state after `count` steps, and note who has finished."""
        self.state, checking = state, self._cut_runaways and count % RUNAWAY_STEPS == 0
        for seat, ended in enumerate(state.ended.tolist()[:: state.width]):
            waiting = self._seated[seat] not in self.winners
            if waiting and (ended or (checking and state.is_repeating(seat, RUNAWAY_STEPS))):
                best = state.best(seat)
                if ended or self.batch.align(best).is_runaway:
                    self.winners[self._seated[seat]] = best


def run_searches(
    searches: Sequence[Search],
    on_step: Callable[[], None] = lambda: None,
    fusion: Fusion | None = None,
    eager: bool = False,
) -> list[History]:
    """The winners of every search, in order. The searches step side by side, and so read the weights once.

    A fusion goes with a single search. `eager` is for a rule that a CUDA graph cannot hold.
    """
    with closing(_stepper(searches[0].batch, fusion, eager)) as stepper:
        for count in itertools.count(stepper.burst, stepper.burst):
            on_step()
            if not (going := [search for search in searches if not search.finished]):
                break
            states = stepper.run(tuple(search.ready(stepper, fusion) for search in going))
            for search, state in zip(going, states, strict=True):
                search.reach(state, count)
    return [search.winners[utterance] for search in searches for utterance in range(len(search.batch))]


def attention_search(
    batch: Batch,
    beam: int = 1,
    rule: Rule | None = None,
    starts: Sequence[Start] | None = None,
    fusion: Fusion | None = None,
    voiced: Sequence[NDArray[np.bool_]] | None = None,
    cut_runaways: bool = False,
    on_step: Callable[[], None] = lambda: None,
) -> list[History]:
    """The winners of a single `Search`."""
    return run_searches([Search(batch, beam, rule, starts, voiced, cut_runaways)], on_step, fusion)


def _stepper(batch: Batch, fusion: Fusion | None, eager: bool) -> Stepper:
    one_step, graphs = partial(step, batch.decoder, batch.model.end_token, fusion), batch.model.graphs
    # A fusion keeps state of its own, which a graph would not see.
    return GraphStepper(one_step, graphs) if graphs and not (fusion or eager) else Stepper(one_step)
