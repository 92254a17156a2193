"""The chosen decode of a recording beside its uncorrected one."""

from bisect import bisect_right
from dataclasses import dataclass, replace

from app.visitors import Turn
from app.workbench import Order, Workbench
from engine.recognizer import Recognizer
from engine.recording import Recording
from engine.trace import Trace
from engine.transcript import Transcript, Word


@dataclass(frozen=True)
class Comparison:
    """Lives for one request. Each part comes from the workbench, and only if something on screen needs it."""

    bench: Workbench
    recognizer: Recognizer
    order: Order
    at_s: float | None
    turn: Turn

    @property
    def baseline(self) -> Order:
        """The attention search with no correction, if the model has one."""
        options = self.order.options
        search = "attention" if self.recognizer.num_layers else options.search
        return replace(self.order, options=replace(options, search=search, correction="off"))

    @property
    def before(self) -> Transcript:
        return self.bench.transcript(self.baseline, self.turn)

    @property
    def after(self) -> Transcript:
        return self.bench.transcript(self.order, self.turn)

    @property
    def recording(self) -> Recording:
        return self.bench.recording(self.order, self.turn)

    @property
    def window(self) -> int:
        """The index of the window on show."""
        first_fault_s = next((fault.start_s for fault in self.before.faults), 0.0)
        starts_s = [segment.start_s for segment in self.before.segments]
        return max(bisect_right(starts_s, first_fault_s if self.at_s is None else self.at_s) - 1, 0)

    @property
    def trace_before(self) -> Trace | None:
        return self.bench.trace(self.baseline, self.window, self.turn)

    @property
    def trace_after(self) -> Trace | None:
        untouched = self.before.segments[self.window] == self.after.segments[self.window]
        if untouched and self.order.options.correction == "guard":
            return self.trace_before
        return self.bench.trace(self.order, self.window, self.turn)

    @property
    def spikes(self) -> tuple[Word, ...]:
        return self.recognizer.spikes(self.recording, self.window)

    @property
    def treatment(self) -> str:
        """What sets the chosen decode apart, as the subject of a sentence. Empty if nothing does."""
        options = self.order.options
        if options.search != self.baseline.options.search:
            return f"The {'CTC' if options.search == 'ctc' else options.search} search"
        if options.search != "attention":
            return ""
        return {"off": "", "paper": "The paper's rule", "guard": "The guard"}[options.correction]
