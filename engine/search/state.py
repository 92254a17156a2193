"""Everything that a step of the attention search reads or changes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from engine.models.decoder import AttentionEdit, Memory, Past, Reading
from engine.search.batch import Batch
from engine.search.coverage import Coverage
from engine.search.history import NO_ANCHOR, History, Start
from engine.search.hotwords import ROOT, Bias
from engine.search.rule import Rule

_BY_UTTERANCE = ("lengths", "offsets", "limits", "penalties")
_BY_ROW = ("lineage", "steps", "inputs", "anchors", "nodes", "bonuses", "scores", "ended")


@dataclass(frozen=True)
class DecodeState:
    """One row per beam, an utterance's beams together and the best first. Each row has its own step.

    Every token that a beam writes takes a new slot in its utterance's cache and history, and stays there.
    So when beams change places, only their lineage moves.
    """

    beam: int
    watched_heads: tuple[tuple[int, int], ...]
    rule: Rule | None
    memory: Memory
    bias: Bias | None
    barred: Tensor  # (token,) -inf on those that are never written

    lengths: Tensor  # (batch,) real frames
    offsets: Tensor  # (batch, 1) the position that step 0 reads: the prompt's last
    limits: Tensor  # (batch, 1) steps allowed
    penalties: Tensor  # (batch, 1, token) -inf on those that the next step may not write

    cache: Tensor  # (layer, key or value, batch, head, slot, channel)
    history: History  # (batch, slot, ...)
    slots: Tensor  # (beam,) of the tokens that the next step reads

    lineage: Tensor  # (row, slot) true on the slots of its prompt and its own tokens
    steps: Tensor  # (row,) steps taken
    inputs: Tensor  # (row,) the token that the next step reads
    anchors: Tensor  # (row, layer, head) for the next step
    nodes: Tensor  # (row,) how far it has spelt a hotword
    bonuses: Tensor  # (row,) paid for hotwords, and kept apart from the scores
    scores: Tensor  # (row,) summed over the steps
    ended: Tensor  # (row,)
    prunes: bool  # whether the rows, of a lone utterance, are only the beams that may yet win
    coverage: Coverage | None = None

    @classmethod
    def begin(cls, batch: Batch, beam: int, rule: Rule | None, starts: Sequence[Start] | None) -> Self:
        """The state after the prompt and, if given, after the steps that each start keeps."""
        model, config, device = batch.model, batch.decoder.config, batch.lengths.device
        heads, num_frames = (config.num_layers, config.num_heads), batch.memory.bias.shape[-1]
        nothing = History.zeros((0,), heads, num_frames, torch.device("cpu"))
        starts, column = starts or [Start(nothing, NO_ANCHOR)] * len(batch), batch.lengths.new_tensor
        texts = [
            [*each.tokens, *start.kept.tokens.tolist()]
            for each, start in zip(batch.prompts, starts, strict=True)
        ]
        latest = max(map(len, texts)) - 1  # the slot of every text's last token, which is yet to be read
        shape = len(batch), latest + beam

        history, lineage = (
            History.zeros(shape, heads, num_frames, device),
            torch.zeros(shape, dtype=torch.bool),
        )
        for row, (text, start) in enumerate(zip(texts, starts, strict=True)):
            slots = [*range(len(text) - 1), latest]
            lineage[row, slots] = True
            if len(start.kept):
                kept = start.kept.with_frames(num_frames).map(lambda values: values.to(device))
                history[row : row + 1].write(column(slots[-len(kept) :]), kept)
        cache = batch.decoder.new_cache(*shape)
        batch.replay(
            [each.kept.tokens for each in starts], [each.kept.anchors for each in starts], rule, cache
        )

        barred = torch.zeros(config.vocab_size, device=device).index_fill_(
            0, column(model.barred_tokens), -math.inf
        )
        firsts = (column(_barred_first(start, model.barred_first_tokens)) for start in starts)
        rooms = map(model.room, batch.lengths.tolist(), batch.prompts)
        single = cls(
            beam=beam,
            watched_heads=model.watched_heads,
            rule=rule,
            memory=batch.memory,
            bias=batch.hotwords.bias if batch.hotwords else None,
            barred=barred,
            lengths=batch.lengths,
            offsets=column([[len(each.tokens) - 1] for each in batch.prompts]),
            limits=column([[min(room, start.limit)] for room, start in zip(rooms, starts, strict=True)]),
            penalties=torch.stack([barred.index_fill(0, tokens, -math.inf) for tokens in firsts])[:, None],
            cache=cache,
            history=history,
            slots=column([latest]),
            lineage=lineage.to(device),
            steps=column([len(each.kept) for each in starts]),
            inputs=column([text[-1] for text in texts]),
            anchors=column([start.anchor for start in starts]).view(-1, 1, 1).repeat(1, *heads),
            nodes=column(_nodes(batch, starts)),
            bonuses=torch.zeros(len(batch), device=device),
            scores=history.log_probs.sum(-1),
            ended=torch.zeros(len(batch), dtype=torch.bool, device=device),
            # A hotword's bonus may be taken back, so the beams that it left behind must stay.
            prunes=model.prunes_beams and len(batch) == 1 and not batch.hotwords,
        )
        return single if single.prunes else single._branched()

    @property
    def room(self) -> int:
        return self.lineage.shape[1]

    @property
    def width(self) -> int:
        """The rows of each utterance."""
        return self.slots.shape[0]

    def reading(self, edit: AttentionEdit) -> Reading:
        """What the decoder is given for the next step."""
        bias = torch.where(self.lineage, 0.0, -math.inf).view(-1, 1, self.width, self.room)
        positions = self.offsets + self.steps.view(-1, self.width)
        return Reading(self.inputs, positions, Past(bias, self.cache, self.slots), self.memory, edit)

    def with_room(self, num_slots: int) -> Self:
        def widen(values: Tensor, axis: int = 1) -> Tensor:
            return functional.pad(values, (0, 0) * (values.ndim - axis - 1) + (0, extra))

        extra = num_slots - self.room
        if extra <= 0:
            return self
        return replace(
            self, cache=widen(self.cache, 4), history=self.history.map(widen), lineage=widen(self.lineage)
        )

    def rows_of(self, utterances: Sequence[int]) -> Tensor:
        return self.steps.new_tensor(
            [each * self.width + n for each in utterances for n in range(self.width)]
        )

    def select(self, utterances: Sequence[int]) -> Self:
        index, rows = self.steps.new_tensor(utterances), self.rows_of(utterances)
        return replace(
            self,
            rule=self.rule and self.rule.select(index),
            memory=self.memory.select(index),
            coverage=self.coverage and self.coverage.select(index, rows),
            cache=self.cache.index_select(2, index),
            history=self.history.map(lambda values: values.index_select(0, index)),
            **{name: getattr(self, name)[index] for name in _BY_UTTERANCE},
            **{name: getattr(self, name)[rows] for name in _BY_ROW},
        )

    def best(self, utterance: int) -> History:
        """A copy of an utterance's best beam, on the CPU."""
        slots, length = self._best_slots(utterance), int(self.lengths[utterance])
        return self.history.map(lambda values: values[utterance, slots].cpu()).with_frames(length)

    def is_repeating(self, utterance: int, num_steps: int) -> bool:
        """Whether most pairs among the best beam's last tokens also stand earlier in it."""
        pairs = list(pairwise(self.history.tokens[utterance, self._best_slots(utterance)].tolist()))
        earlier, last = set(pairs[:-num_steps]), pairs[-num_steps:]
        return len(last) - len(set(last) - earlier) > num_steps / 2

    def extended(self, parents: Tensor, step: History, end_token: int, **changes: Any) -> Self:
        """With row i as row parents[i] followed by step[i], unless that row had ended."""
        width = parents.shape[0] // self.lengths.shape[0]
        slots = torch.arange(1, width + 1, device=parents.device) + self.slots[-1]
        self.history.write(slots, step)
        live, lineage = self.ended.take(parents).logical_not_(), self.lineage.index_select(0, parents)
        lineage.view(-1, width, self.room).scatter_(
            2, slots.expand(len(self.lengths), -1)[..., None], live.view(-1, width, 1)
        )
        steps = self.steps.take(parents).add_(live)
        ended = (steps.view(-1, width) >= self.limits) | ((step.tokens == end_token) | ~live).view(-1, width)
        following: dict[str, Any] = {
            "slots": slots,
            "lineage": lineage,
            "steps": steps,
            "inputs": step.tokens,
            "ended": (ended | ended[:, :1]).flatten(),  # An utterance ends with its best beam.
            "penalties": self.barred.expand_as(self.penalties),
        }
        return type(self)(**vars(self) | following | changes)

    def _best_slots(self, utterance: int) -> Tensor:
        return self.lineage[utterance * self.width].nonzero()[int(self.offsets[utterance]) + 1 :, 0]

    def _branched(self) -> Self:
        rows = {name: getattr(self, name).repeat_interleave(self.beam, 0) for name in _BY_ROW}
        rows["scores"].view(-1, self.beam)[
            :, 1:
        ] = -math.inf  # The beams start equal, so only one may branch.
        return replace(self, slots=self.slots + torch.arange(self.beam, device=self.slots.device), **rows)


def _nodes(batch: Batch, starts: Sequence[Start]) -> list[int]:
    if not batch.hotwords:
        return [ROOT] * len(batch)
    pairs = zip(batch.hotwords.starts, starts, strict=True)
    return [batch.hotwords.trie.walk(node, start.kept.tokens.tolist())[0] for node, start in pairs]


def _barred_first(start: Start, barred_first_tokens: Sequence[int]) -> list[int]:
    first = () if len(start.kept) else barred_first_tokens
    return [*first] if start.barred_token is None else [*first, start.barred_token]
