"""The record of a decode, step by step."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Self

from torch import Tensor
from torch.nn import functional

NO_ANCHOR = -1


@dataclass(frozen=True)
class Track:
    """One hypothesis. During a search, every field has a leading axis of beams.

    The anchors are all that a correction remembers, so tokens and anchors are enough to replay a decode
    or to resume it from any step.
    """

    tokens: Tensor  # (step,) the last is the end token, unless the search was cut off
    log_probs: Tensor  # (step,)
    anchors: Tensor  # (step, layer, head) the γ′ that each edit started from, or NO_ANCHOR for no edit
    focus: Tensor  # (step, frame) mean attention of the heads that follow the speech; zero on padding

    def __len__(self) -> int:
        return len(self.tokens)

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(*(change(getattr(self, field.name)) for field in fields(self)))

    def until(self, step: int) -> Self:
        return self.map(lambda values: values[:step])

    def with_frames(self, num_frames: int) -> Self:
        """The focus cut, or extended with zeros."""
        return replace(self, focus=functional.pad(self.focus, (0, num_frames - self.focus.shape[-1])))

    def write(self, index: tuple[Tensor | slice | int, ...], other: Self) -> None:
        for field in fields(self):
            getattr(self, field.name)[index] = getattr(other, field.name)


@dataclass(frozen=True)
class Start:
    """Where a search resumes after a rollback."""

    kept: Track
    anchor: int  # of the next step, in every layer and head
    barred_token: int | None = None  # at that step only
