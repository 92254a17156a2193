"""Everything that changes during an attention search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from engine.correction.rule import Rule
from engine.correction.track import NO_ANCHOR, Start, Track
from engine.models.decoder import Cache
from engine.search.batch import Batch


@dataclass
class DecodeState:
    """One row per beam, an utterance's beams together. Each row has its own step, so each can roll back."""

    cache: Cache
    track: Track  # (row, step, ...)
    steps: Tensor  # (row,) steps taken
    limits: Tensor  # (row,) steps allowed
    inputs: Tensor  # (row,) the token that the next step reads
    anchors: Tensor  # (row, layer, head) for the next step
    scores: Tensor  # (row,) summed over the steps
    ended: Tensor  # (row,)

    @classmethod
    def begin(cls, batch: Batch, beam: int, rule: Rule | None, starts: Sequence[Start] | None) -> Self:
        """The state after the prompt and, if given, after the steps that each start keeps."""
        config, device, num_rows = batch.decoder.config, batch.lengths.device, len(batch) * beam
        limits = [batch.model.token_limit(length) for length in batch.lengths.tolist()]
        shape, heads = (num_rows, max(limits) + 1), (config.num_layers, config.num_heads)
        state = cls(
            cache=batch.decoder.new_cache(num_rows, len(batch.prompts[0].tokens) + max(limits)),
            track=Track.empty(shape, heads, batch.memory.hidden.shape[-1], device),
            steps=torch.zeros(num_rows, dtype=torch.long, device=device),
            limits=torch.tensor(limits, device=device).repeat_interleave(beam),
            inputs=torch.tensor([p.tokens[-1] for p in batch.prompts], device=device).repeat_interleave(beam),
            anchors=torch.full((num_rows, *heads), NO_ANCHOR, device=device),
            # An utterance's beams start equal, so only the first may branch.
            scores=torch.tensor([0.0] + [-math.inf] * (beam - 1), device=device).repeat(len(batch)),
            ended=torch.zeros(num_rows, dtype=torch.bool, device=device),
        )
        for utterance, start in enumerate(starts or ()):
            state._resume(slice(utterance * beam, (utterance + 1) * beam), start)
        kept = [state.row(row) for row in range(num_rows)]
        batch.replay([each.tokens for each in kept], [each.anchors for each in kept], rule, state.cache)
        return state

    def row(self, row: int) -> Track:
        """A view of one row's steps so far."""
        return self.track.map(lambda values: values[row]).until(int(self.steps[row]))

    def reorder(self, rows: Tensor) -> None:
        """Make row i a copy of row rows[i], and drop the rows beyond."""
        self.cache.reorder(rows)
        written = slice(self.cache.length)
        moved = self.track.map(lambda values: values[rows, written])
        self.track = self.track.map(lambda values: values[: len(rows)])
        self.track.write((slice(None), written), moved)
        for name in ("steps", "limits", "inputs", "anchors", "scores", "ended"):
            setattr(self, name, getattr(self, name)[rows])

    def record(self, step: Track, end_token: int) -> None:
        """Append a step (row, ...) to every row that has not ended."""
        self.track.write((torch.arange(len(self.steps), device=self.steps.device), self.steps), step)
        self.inputs = step.tokens
        self.steps = self.steps + ~self.ended
        self.ended = self.ended | (step.tokens == end_token) | (self.steps >= self.limits)

    def _resume(self, rows: slice, start: Start) -> None:
        kept = start.kept.with_frames(self.track.focus.shape[-1]).map(lambda each: each.to(self.steps.device))
        self.track.write((rows, slice(len(kept))), kept)
        self.steps[rows] = len(kept)
        self.anchors[rows] = start.anchor
        self.scores[rows] += kept.log_probs.sum()
        if len(kept):
            self.inputs[rows] = kept.tokens[-1]
