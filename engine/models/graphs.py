"""CUDA graphs of a step from one state to the next. Each shape of state is captured once, and kept."""

import threading
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Generic, TypeVar, cast

import torch
from cachetools import LRUCache
from torch import Tensor

S = TypeVar("S")

GPU_SHARE = 0.2  # of its memory, for the states of idle graphs
SCRATCH_BYTES = 2**26  # a guess at what a graph keeps besides

one_thread_at_a_time = threading.RLock()
"""Held for all work on a model that has graphs, since a capture disturbs the whole process's use of CUDA."""


@dataclass(frozen=True)
class Graph(Generic[S]):
    """A graph knows tensors by their addresses, so it has a state of its own."""

    key: Hashable
    state: S
    replay: Callable[[], None]


class Graphs:
    """A graph is lent to one caller at a time, so threads may share these."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._idle: LRUCache[Hashable, Graph[Any]] = LRUCache(self._budget_bytes(), getsizeof=_size_bytes)
        self._lock = threading.Lock()

    def borrow(self, step: Callable[[S], S], state: S) -> Graph[S]:
        """A graph of `step`, holding the values of `state`: nested dataclasses and tuples.

        All that varies between calls of `step` must be in the state, and anything there but the values of
        tensors selects another graph.
        """
        key = tuple((each.shape, each.dtype) if isinstance(each, Tensor) else each for each in _leaves(state))
        with self._lock:
            graph = self._idle.pop(key, None)
        if graph is None:
            own = _cloned(state)
            graph = Graph(key, own, self._capture(lambda: _overwrite(own, step(own))))
        _overwrite(graph.state, state)
        return graph

    def give_back(self, graph: Graph[Any]) -> None:
        if _size_bytes(graph) <= self._idle.maxsize:
            with self._lock:
                self._idle[graph.key] = graph

    def _budget_bytes(self) -> float:
        return torch.cuda.get_device_properties(self._device).total_memory * GPU_SHARE

    def _capture(self, run: Callable[[], None]) -> Callable[[], None]:
        with one_thread_at_a_time, torch.cuda.device(self._device):
            graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                run()  # Libraries set themselves up on a first call, which a capture does not allow.
            # Else all graphs would share one workspace, which the first to be dropped would free:
            # https://github.com/pytorch/pytorch/issues/193402
            torch._C._cuda_clearCublasWorkspaces()
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                run()
            torch._C._cuda_clearCublasWorkspaces()
            torch.cuda.current_stream().wait_stream(stream)
        return graph.replay


def _overwrite(state: S, other: S) -> None:
    for target, source in zip(_tensors(state), _tensors(other), strict=True):
        if target is not source:
            target.copy_(source)


def _leaves(node: object) -> Iterator[object]:
    """Every tensor and constant, and the type of everything that holds them."""
    if isinstance(node, tuple) or is_dataclass(node):
        yield type(node)
        for child in _children(node):
            yield from _leaves(child)
    else:
        yield node


def _cloned(node: Any) -> Any:
    if isinstance(node, Tensor):
        return node.clone(memory_format=torch.contiguous_format)
    if type(node) is tuple:
        return tuple(map(_cloned, node))
    if isinstance(node, tuple) or is_dataclass(node):
        return cast(Any, type(node))(*map(_cloned, _children(node)))
    return node


def _children(node: Any) -> tuple[object, ...]:
    return node if isinstance(node, tuple) else tuple(getattr(node, field.name) for field in fields(node))


def _tensors(state: object) -> Iterator[Tensor]:
    return (leaf for leaf in _leaves(state) if isinstance(leaf, Tensor))


def _size_bytes(graph: Graph[Any]) -> int:
    return SCRATCH_BYTES + sum(tensor.nbytes for tensor in _tensors(graph.state))
