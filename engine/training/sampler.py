"""Plan an epoch: which clips form each example, and which examples form each batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

SPEEDS = (0.9, 1.0, 1.1)
LENGTH_JITTER = 0.05  # Sorting by a blurred length keeps padding low while batches differ between epochs.


@dataclass(frozen=True, slots=True)
class Example:
    """Clips to be played one after another."""

    clips: tuple[int, ...]
    speed: float
    duration_s: float


def plan_epoch(
    durations_s: Sequence[float], batch_s: float, join_s: float, vary_speed: bool, rng: np.random.Generator
) -> list[list[Example]]:
    """Batches, in random order, that hold every clip once.

    With its padding a batch lasts at most `batch_s`, unless one example alone is longer. The pauses that
    are later put between joined clips are not counted.
    """
    examples = []
    for clips in _strings(durations_s, join_s, rng):
        speed = SPEEDS[rng.integers(len(SPEEDS))] if vary_speed else 1.0
        examples.append(Example(tuple(clips), speed, sum(durations_s[clip] for clip in clips) / speed))
    examples.sort(key=lambda example: example.duration_s * (1 + LENGTH_JITTER * rng.random()))
    batches = list(_batches(examples, batch_s))
    return [batches[index] for index in rng.permutation(len(batches))]


def _strings(durations_s: Sequence[float], join_s: float, rng: np.random.Generator) -> Iterator[list[int]]:
    """Shuffled clips in strings, each filled up to its own random length of at most `join_s`."""
    string: list[int] = []
    room_s = 0.0
    for clip in rng.permutation(len(durations_s)).tolist():
        if string and durations_s[clip] > room_s:
            yield string
            string = []
        if not string:
            room_s = rng.uniform(0, join_s)
        string.append(clip)
        room_s -= durations_s[clip]
    yield string


def _batches(examples: list[Example], batch_s: float) -> Iterator[list[Example]]:
    batch: list[Example] = []
    longest_s = 0.0
    for example in examples:
        if batch and (len(batch) + 1) * max(longest_s, example.duration_s) > batch_s:
            yield batch
            batch, longest_s = [], 0.0
        batch.append(example)
        longest_s = max(longest_s, example.duration_s)
    yield batch
