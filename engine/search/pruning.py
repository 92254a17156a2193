"""Dropping the beams that cannot win, so that a beam costs more than greedy search only while in doubt."""

from dataclasses import dataclass, replace
from itertools import permutations
from typing import NamedTuple, Self

from torch import Tensor

MARGIN = 2.0  # in nats, behind the best beam
AGREEMENT = 2  # Beams that have written this many tokens alike will go on alike.
MOST_LEAD = 2  # tokens by which one of them may be ahead, having spelt the same speech in fewer


class Trail(NamedTuple):
    """The last steps of a beam."""

    tokens: tuple[int, ...] = ()
    scores: tuple[float, ...] = ()  # the total after each

    def followed_by(self, token: int, score: float) -> Self:
        kept = slice(-AGREEMENT - MOST_LEAD, None)
        return type(self)((*self.tokens, token)[kept], (*self.scores, score)[kept])

    def ending(self, back: int) -> tuple[int, ...]:
        """Its last tokens, as they were that many steps ago."""
        return self.tokens[-AGREEMENT - back : -back or None]


@dataclass(frozen=True)
class Pruning:
    """For one utterance. It reads the scores on the host, and changes the number of rows."""

    num_steps: int = 0
    trails: tuple[Trail, ...] = (Trail(),)  # by row; empty for one that has ended

    def choose(
        self, beam: int, tokens: Tensor, scores: Tensor, means: Tensor, ended: Tensor
    ) -> tuple[list[int], Self]:
        """The places, best first, of the continuations (row, any) to keep, and the pruning that follows."""
        offered, totals, ranks = (each.flatten().tolist() for each in (tokens, scores, means))
        places = sorted(range(len(ranks)), key=ranks.__getitem__, reverse=True)[:beam]
        best, done = ranks[places[0]], ended.tolist()
        trails = {}
        for place in places:
            if ranks[place] >= best - MARGIN / (self.num_steps + 1):
                row = place // tokens.shape[1]
                trail = self.trails[row].followed_by(offered[place], totals[place])
                trails[place] = Trail() if done[row] else trail
        for one, other in permutations(list(trails), 2):
            if one in trails and other in trails and (lead := _lead(trails[one], trails[other])) is not None:
                # Beams are ranked by their mean, so one with more tokens may have a lower total.
                outscored = trails[one].scores[-1] - lead * best <= trails[other].scores[-1 - lead]
                del trails[one if outscored else other]
        return list(trails), replace(self, num_steps=self.num_steps + 1, trails=tuple(trails.values()))


def _lead(trail: Trail, other: Trail) -> int | None:
    """How many steps ago the other wrote what this one has just written. A repeat of its own is no sign."""
    ending = trail.ending(0)
    for lead in range(MOST_LEAD + 1) if len(ending) == AGREEMENT else ():
        if other.ending(lead) == ending and not (lead and trail.ending(lead) == ending):
            return lead
    return None
