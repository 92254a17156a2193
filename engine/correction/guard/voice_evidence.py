"""Evidence for a model with no CTC head: γ beside the voice detector raises doubts, and a witness decides."""

from collections.abc import Sequence
from dataclasses import dataclass

from engine.correction.guard.evidence import Asking, FrameFault, Span
from engine.correction.guard.false_text import delete, find_inventions, find_loops, has_no_speech
from engine.correction.guard.gaps import fill_gap, find_gaps
from engine.correction.guard.recount import find_miscounts
from engine.correction.guard.speech_map import SpeechMap
from engine.correction.guard.steering import SteeringPlan
from engine.correction.guard.switches import find_switches, write_switch
from engine.search.aligned import AlignedText


@dataclass(frozen=True)
class VoiceEvidence:
    speech: SpeechMap
    foreign: Sequence[Span] = ()  # where the model doubts that the language is the window's

    @property
    def plan(self) -> SteeringPlan:
        return self.speech.plan

    def path(self, text: AlignedText) -> list[int]:
        return text.frames.tolist()

    def audit(self, text: AlignedText) -> Asking[list[FrameFault]]:
        speech = self.speech
        if has_no_speech(text, speech):
            return [FrameFault("no_speech", 0, speech.num_frames, range(len(text.tokens)))]
        faults = yield from find_switches(text, self.foreign, speech)
        faults += [recount.fault for recount in (yield from find_miscounts(text, speech))]
        loops = yield from find_loops(text, speech)
        if loops and text.is_runaway:
            text = delete(text, loops[-1])
        others = [*loops, *(yield from find_gaps(text, speech)), *find_inventions(text, speech)]
        return faults + [each for each in others if not any(map(each.overlaps, faults))]

    def settle(self, text: AlignedText, faults: Sequence[FrameFault]) -> AlignedText:
        return text

    def repair(self, text: AlignedText, fault: FrameFault) -> Asking[AlignedText | None]:
        if fault.language:
            return (yield from write_switch(text, fault, self.speech))
        for recount in (yield from find_miscounts(text, self.speech)):
            if recount.fault == fault:
                return text.spliced(fault.steps.start, fault.steps.stop, recount.passage)
        return delete(text, fault) if fault.is_false_text else (yield from fill_gap(text, fault, self.speech))
