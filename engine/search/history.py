"""The record of a decode, step by step."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

NO_ANCHOR = -1
BRANCHES = ("leap", "rewind", "steer")  # the first two are the paper's, the last is the guard's


@dataclass(frozen=True)
class History:
    """One hypothesis. During a search, every field has a leading axis of utterances, and slots for steps.

    The anchors are all that a correction remembers, so tokens and anchors are enough to replay a decode
    or to resume it from any step.
    """

    tokens: Tensor  # (step,) the last is the end token, unless the search was cut off
    log_probs: Tensor  # (step,)
    anchors: Tensor  # (step, layer, head) the γ′ that each edit started from, or NO_ANCHOR for no edit
    focus: Tensor  # (step, frame) mean attention of the heads that follow the speech; zero on padding
    fired: Tensor  # (step, branch) whether any head's edit took that branch

    @classmethod
    def zeros(
        cls, shape: tuple[int, ...], heads: tuple[int, int], num_frames: int, device: torch.device
    ) -> Self:
        """Room for (..., step) steps of a decoder with (layer, head) heads."""
        return cls(
            tokens=torch.zeros(shape, dtype=torch.long, device=device),
            log_probs=torch.zeros(shape, device=device),
            anchors=torch.zeros(*shape, *heads, dtype=torch.long, device=device),
            focus=torch.zeros(*shape, num_frames, device=device),
            fired=torch.zeros(*shape, len(BRANCHES), dtype=torch.bool, device=device),
        )

    def __len__(self) -> int:
        return len(self.tokens)

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(*map(change, vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(torch.cat([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __getitem__(self, steps: slice) -> Self:
        return self.map(lambda values: values[steps])

    def firings(self) -> Counter[str]:
        """At how many steps each branch was taken."""
        return +Counter(dict(zip(BRANCHES, self.fired.sum(0).tolist(), strict=True)))

    def with_frames(self, num_frames: int, delay: int = 0) -> Self:
        """The focus moved `delay` frames later, then cut or extended with zeros."""
        padding = delay, num_frames - delay - self.focus.shape[-1]
        return replace(self, focus=functional.pad(self.focus, padding))

    def write(self, slots: Tensor, steps: Self) -> None:
        """Put steps (utterance × slot, ...) into the same slots of every utterance."""
        for held, new in zip(vars(self).values(), vars(steps).values(), strict=True):
            held.index_copy_(1, slots, new.view(held.shape[0], -1, *new.shape[1:]))


@dataclass(frozen=True)
class Start:
    """Where a search resumes after a rollback."""

    kept: History
    anchor: int  # of the next step, in every layer and head
    barred_token: int | None = None  # at that step only
    limit: int = sys.maxsize  # the most steps in all, if that is fewer than the model allows
