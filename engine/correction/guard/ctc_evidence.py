"""Evidence from a CTC head, whose spikes place every token and not just the stretches of speech."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, groupby, pairwise

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor
from torch.nn import functional

from engine.audio.voice import BRIEF_S
from engine.correction.guard.evidence import Asking, FrameFault, Steer
from engine.correction.guard.false_text import delete, echoed_runs
from engine.correction.guard.faults import FaultKind
from engine.correction.guard.speech_map import SpeechMap
from engine.correction.guard.steering import SteeringPlan
from engine.correction.guard.witness import LEAST_WORDS
from engine.search.aligned import AlignedText
from engine.search.ctc import collapse
from engine.search.history import Start
from engine.text.tokenizer import Tokenizer
from engine.text.words import group_words

MIN_OBJECTION = 2.0  # in nats: how much less likely CTC must find the decoder's version of a passage
PUSH = 80.0  # A small decoder's attention is far sharper than Whisper's, and so harder to turn.
DECODER_WEIGHT = 0.3  # of its own log-probability in a cost, against 1 for CTC's
UNSURE_LOG_PROB = -0.1  # per spike


@dataclass(frozen=True)
class CtcEvidence:
    speech: SpeechMap
    log_probs: Tensor  # (frame, token), on the CPU
    tokens: Sequence[int]  # of the joint reading, or else of the best path
    spikes: Sequence[int]  # the frame of each
    joint: AlignedText | None = None  # what both heads read together, if they differ apart

    @cached_property
    def plan(self) -> SteeringPlan:
        """From any anchor, one step attends to the next spike, and the anchor moves past it."""
        num_frames = len(self.log_probs)
        upcoming = np.searchsorted(self.spikes, np.arange(num_frames + 1))
        spikes = np.array([*self.spikes, num_frames - 1])
        target = spikes[upcoming]
        ending = np.where(upcoming < len(self.spikes), -1, 1)
        return SteeringPlan(
            target - self.speech.delta,
            target + self.speech.delta,
            least=target + 1,
            most=target + 1,
            ending=ending,
            push=PUSH,
        )

    def path(self, text: AlignedText) -> list[int]:
        """A token that the head heard too is at its spike. Any other is at its γ, kept between those."""
        earliest, latest = np.zeros_like(text.frames), np.full_like(text.frames, text.num_frames - 1)
        for step, spike, size in Levenshtein.editops(text.written, self.tokens).as_matching_blocks():
            earliest[step : step + size] = latest[step : step + size] = self.spikes[spike : spike + size]
        return text.frames.clip(
            np.maximum.accumulate(earliest), np.minimum.accumulate(latest[::-1])[::-1]
        ).tolist()

    def audit(self, text: AlignedText) -> Asking[list[FrameFault]]:
        yield from ()  # The head has already heard all that it can.
        if self._is_silent():
            return [FrameFault("no_speech", 0, len(self.log_probs), range(len(text.tokens)))]
        faults = []
        for steps, heard in self._disagreements(text):
            if self._is_deaf(heard):
                loops = echoed_runs(text, self.speech.delta)
                faults += [loop for loop in loops if steps.start <= loop.steps.start < steps.stop]
            elif self._is_fault(text, steps, heard):
                faults.append(self._finding(text, steps, heard))
        return faults

    def repair(self, text: AlignedText, fault: FrameFault) -> Asking[AlignedText | None]:
        """The head judges each try. A decoder that slips once soon slips again, so most steer to the end."""
        if self._is_silent() or not self.tokens:
            return delete(text, fault)
        if self.settle(text, [fault]) is not text:
            return None  # To steer from spike to spike would drag the decoder to the head's spelling.
        step, best, to_end = fault.steps.start, text, len(self.log_probs) + 1
        if fault.is_false_text:
            best = min(text, delete(text, fault), key=self._cost)
            if best is not text and not (yield from self.audit(best)):
                return best
        start = Start(text.history[:step], fault.start)
        barred = [replace(start, barred_token=token) for token in text.tokens[step:][:1].tolist()]
        for request in (
            Steer(start, to_end),
            Steer(start, fault.end + 1),
            *(Steer(s, to_end) for s in barred),
        ):
            steered = yield request
            if self._cost(steered) < self._cost(best) - MIN_OBJECTION / 4:
                return steered
        return None if best is text else best

    def settle(self, text: AlignedText, faults: Sequence[FrameFault]) -> AlignedText:
        """Either head may mishear a word, so the spelling is theirs together. A failed steering stands."""
        if self.joint is None or self._is_silent() or (faults and not self._misspells):
            return text
        differences = [heard for _, heard in self._disagreements(text)]
        return self.joint if differences and not any(map(self._is_deaf, differences)) else text

    @cached_property
    def _misspells(self) -> bool:
        """Whether the decoder has overruled the head somewhere, as it does in most sentences."""
        return self.joint is not None and self.tokens != collapse(self.log_probs.argmax(-1).tolist()).tokens

    def _disagreements(self, text: AlignedText) -> Iterator[tuple[slice, slice]]:
        """Each stretch of whole words that differs, as a slice of the steps and one of the spikes."""
        written, heard = (_words(text.tokenizer, tokens) for tokens in (text.written, self.tokens))
        steps, spikes = ([0, *accumulate(map(len, words))] for words in (written, heard))
        for equal, group in groupby(Levenshtein.opcodes(written, heard), lambda edit: edit.tag == "equal"):
            if not equal:
                edits = list(group)
                yield (
                    slice(steps[edits[0].src_start], steps[edits[-1].src_end]),
                    slice(spikes[edits[0].dest_start], spikes[edits[-1].dest_end]),
                )

    def _is_fault(self, text: AlignedText, steps: slice, heard: slice) -> bool:
        """Where both heads mishear, only the number of words can show that the decoder lost its place."""
        sizes = [len(_words(text.tokenizer, each)) for each in (text.written[steps], self.tokens[heard])]
        if self._misspells and max(sizes) - min(sizes) < LEAST_WORDS:
            return False
        is_unlikely = self._objection(text.written[steps], heard) > MIN_OBJECTION
        return is_unlikely and not self._is_respelling(text, steps, heard)

    def _cost(self, text: AlignedText) -> float:
        return self._surprise(text.written) - DECODER_WEIGHT * text.log_prob

    def _around(self, heard: slice) -> tuple[int, int]:
        """The frames between the spikes on either side of these."""
        stops = [-1, *self.spikes, len(self.log_probs)]
        return stops[heard.start] + 1, stops[heard.stop + 1]

    def _is_deaf(self, heard: slice) -> bool:
        """A head that hears nothing in a voice is no witness to it."""
        if heard.stop > heard.start:
            return False
        return not self.tokens or self.speech.speech(*self._around(heard)) * self.speech.frame_s > BRIEF_S

    def _finding(self, text: AlignedText, steps: slice, heard: slice) -> FrameFault:
        (start, end), num_heard = self._around(heard), heard.stop - heard.start
        said = "".join(text.tokenizer.pieces(self.tokens[heard])).strip()
        kind: FaultKind = "early_stop" if steps.start == text.num_tokens else "skip"
        if steps.stop - steps.start > num_heard and self._repeats(text, steps):
            kind = "loop"
        elif not num_heard:
            kind = "no_speech"
        else:
            start = self.spikes[heard.start]
        return FrameFault(kind, min(start, end), end, range(steps.start, steps.stop), said)

    def _repeats(self, text: AlignedText, steps: slice) -> bool:
        """Whether the steps copy other text. A word that merely stands elsewhere too is no copy."""
        tokens, own = text.written, text.written[steps]
        stutters = any(a == b for a, b in pairwise(tokens[max(steps.start - 1, 0) : steps.stop + 1]))
        pairs = Counter(pairwise(tokens))
        copies = any(pairs[pair] > 1 for pair in pairwise(own))
        return (
            stutters or copies or bool((text.twins(text.gamma, self.speech.delta)[steps].sum(-1) > 1).any())
        )

    def _is_respelling(self, text: AlignedText, steps: slice, heard: slice) -> bool:
        """Whether the decoder looked at the right place and merely heard something else there."""
        gamma, spikes = text.gamma[steps], self.spikes[heard]
        if not len(gamma) or not spikes or text.echoes(self.speech.delta)[steps].any():
            return False
        near = abs(gamma[:, None] - np.array(spikes)) <= self.speech.delta
        return bool(near.any(0).all() and near.any(1).all())

    def _objection(self, written: list[int], heard: slice) -> float:
        edited = list(self.tokens)
        edited[heard] = written
        return self._surprise(edited) - self._own_surprise

    @cached_property
    def _own_surprise(self) -> float:
        return self._surprise(self.tokens)

    def _surprise(self, tokens: Sequence[int]) -> float:
        """The negative log-likelihood under CTC; infinite for more tokens than the frames can hold."""
        targets = torch.tensor(tokens, dtype=torch.long)
        lengths = torch.tensor(len(self.log_probs)), torch.tensor(len(targets))
        return float(functional.ctc_loss(self.log_probs, targets, *lengths, reduction="sum"))

    def _is_silent(self) -> bool:
        """CTC must be blank or unsure, and the detector must hear no voice."""
        unsure = not self.tokens or -self._own_surprise / len(self.tokens) < UNSURE_LOG_PROB
        return unsure and self.speech.voice.is_absent


def _words(tokenizer: Tokenizer, tokens: Sequence[int]) -> list[tuple[int, ...]]:
    """Every token is in one of them."""
    starts = [word.start for word in group_words(tokenizer.pieces(tokens))[1:]]
    return [tuple(tokens[start:end]) for start, end in pairwise([0, *starts, len(tokens)]) if end > start]
