"""The two ways to run a search's steps: call by call, or as a CUDA graph."""

from collections.abc import Callable

from engine.models.graphs import Graph, Graphs
from engine.search.state import DecodeState

States = tuple[DecodeState, ...]
StepFunction = Callable[[States], States]

LEAST_ROOM = 32  # slots


class Stepper:
    burst = 1  # steps between looks at which utterances are finished

    def __init__(self, step: StepFunction) -> None:
        self.step = step

    def places(self, num_utterances: int) -> int:
        """The size of the batch in which to decode that many."""
        return num_utterances

    def room(self, num_slots: int) -> int:
        """The room to make for that many. A step reads all of it, and adding to it copies all of it."""
        block = max(LEAST_ROOM, _power_of_two(num_slots) // 8)
        return num_slots + -num_slots % block

    def run(self, states: States) -> States:
        """The states a burst later. They are the caller's until the next call."""
        return self.step(states)

    def close(self) -> None:
        pass


class GraphStepper(Stepper):
    """Every shape costs a capture, so sizes double."""

    burst = 4

    def __init__(self, step: StepFunction, graphs: Graphs) -> None:
        super().__init__(step)
        self._graphs = graphs
        self._graph: Graph[States] | None = None

    def places(self, num_utterances: int) -> int:
        return _power_of_two(num_utterances)

    def room(self, num_slots: int) -> int:
        return _power_of_two(max(num_slots, 2 * LEAST_ROOM))

    def run(self, states: States) -> States:
        if self._graph is None or list(map(id, states)) != list(map(id, self._graph.state)):
            graph = self._graphs.borrow(self.step, states)
            self.close()  # only now, since the states may still have shared tensors with the last graph
            self._graph = graph
        for _ in range(self.burst):
            self._graph.replay()
        return self._graph.state

    def close(self) -> None:
        if self._graph is not None:
            self._graphs.give_back(self._graph)
            self._graph = None


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
