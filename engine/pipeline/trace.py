"""The cross-attention of a finished decode, recovered by replaying its tokens under the same edits."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from engine.pipeline.decoding import Decoding, Prompted
from engine.pipeline.recording import Window
from engine.search.batch import Batch
from engine.search.history import NO_ANCHOR
from engine.search.rule import Rule
from engine.transcript import Segment

Weights = NDArray[np.float32]


@dataclass(frozen=True)
class Firing:
    """A step at which the correction took one of its branches."""

    kind: str  # the paper's leap or rewind, or the guard's steer
    layer: int  # from 0
    step: int
    num_heads: int


@dataclass(frozen=True)
class Trace:
    """One window's winning beam. Layers and heads count from 0."""

    start_s: float
    frame_s: float
    num_frames: int  # those that hold audio; any further frames are Whisper's padding
    pieces: tuple[str, ...]  # the text of each step; empty for the end token and for part of a character
    raw: tuple[Weights, ...]  # per layer, (head, step, frame), as the softmax gave them
    used: tuple[Weights, ...]  # after the layer's edit; the same array if it has none
    firings: tuple[Firing, ...]
    watched_heads: tuple[tuple[int, int], ...]  # (layer, head) from which faults are found
    path: tuple[int, ...] = ()  # the frame at which the guard took each step to be heard; it never goes back

    def gamma_s(self, weights: Weights) -> NDArray[np.float64]:
        """The time in the recording at which weights (..., frame) peak, padding aside."""
        return self.start_s + weights[..., : self.num_frames].argmax(-1) * self.frame_s


def replay(decoding: Decoding, window: Window, segment: Segment) -> Trace:
    """The trace of the segment that came from a window."""
    model, prompted = decoding.model, Prompted(window, segment.prompt or decoding.model.prompt())
    batch = decoding.prepare([prompted], unpooled=True)
    config = batch.decoder.config
    tokens = torch.tensor(segment.tokens, device=model.device)
    anchors = torch.full((len(tokens), config.num_layers, config.num_heads), NO_ANCHOR, device=model.device)
    rule = None
    if segment.anchors is not None and bool((segment.anchors != NO_ANCHOR).any()):
        anchors, rule = segment.anchors.to(model.device), _rule(decoding, prompted, batch)
    _, hook = batch.replay([tokens], [anchors], rule)

    steps = slice(-len(tokens), None)
    raw = [weights[0, :, steps].cpu().numpy() for weights in hook.raw]
    used, firings = list(raw), []
    for layer in sorted(rule.layers) if rule else ():
        used[layer] = hook.used[layer][0, :, steps].cpu().numpy()
        for kind, fired in hook.firings(layer).items():
            counts = fired[0, :, steps].sum(0).tolist()
            firings += [Firing(kind, layer, step, count) for step, count in enumerate(counts) if count]
    return Trace(
        start_s=segment.start_s,
        frame_s=model.frame_s,
        num_frames=int(batch.lengths),
        pieces=tuple(model.tokenizer.pieces(segment.tokens)),
        raw=tuple(raw),
        used=tuple(used),
        firings=tuple(firings),
        watched_heads=model.watched_heads,
        path=segment.path,
    )


def _rule(decoding: Decoding, prompted: Prompted, batch: Batch) -> Rule:
    if decoding.options.edits_every_step:
        return decoding.peak_rule(batch)
    return decoding.steering(batch, [decoding.evidence(prompted).plan], releases=[0])
