"""The guard's loop for one window, and the running of many windows' loops together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from engine.correction.guard.evidence import Asking, Evidence, FrameFault, Listen, Span, Steer
from engine.correction.guard.witness import Hearing
from engine.search.aligned import AlignedText

MAX_REPAIRS = 12  # attempts per window


@dataclass(frozen=True)
class AuditedText:
    text: AlignedText
    path: list[int]  # the frame at which each step was heard
    faults: list[FrameFault]


def guard(text: AlignedText, evidence: Evidence, max_repairs: int = MAX_REPAIRS) -> Asking[AuditedText]:
    """Repair the first fault, audit the result, and so on. With no repairs allowed, it only reports."""
    original = faults = yield from evidence.audit(text)
    failed: list[FrameFault] = []
    for _ in range(max_repairs):
        untried = [fault for fault in faults if not any(map(fault.recurs, failed))]
        if not untried:
            break
        # A decode in the wrong language shows other faults too, which go with it.
        fault = min(untried, key=lambda each: (not each.language, each.steps.start))
        mended = yield from evidence.repair(text, fault)
        if mended is None:
            failed.append(fault)
        elif fault.kind == "no_speech" and not mended.num_tokens:
            text, faults = mended, []
        else:
            text, faults = mended, (yield from evidence.audit(mended))
    if max_repairs and (settled := evidence.settle(text, faults)) is not text:
        text, faults = settled, (yield from evidence.audit(settled))
    repaired = [replace(each, repaired=True) for each in original if not any(map(each.recurs, faults))]
    return AuditedText(text, evidence.path(text), sorted(repaired + faults, key=lambda fault: fault.start))


def run_guards(
    guards: Sequence[Asking[AuditedText]],
    listen: Callable[[list[tuple[int, Span]]], list[Hearing]],
    steer: Callable[[Mapping[int, Steer]], list[AlignedText]],
) -> list[AuditedText]:
    """Answer the guards round by round. `listen` and `steer` are told which guard asked for each decode."""
    results: dict[int, AuditedText] = {}
    answers: dict[int, Any] = dict.fromkeys(range(len(guards)))
    steers: dict[int, Steer] = {}
    while answers:
        listens: dict[int, Listen] = {}
        for index, answer in answers.items():
            try:
                request = guards[index].send(answer)
            except StopIteration as done:
                results[index] = done.value
                continue
            if isinstance(request, Listen):
                listens[index] = request
            else:
                steers[index] = request
        if listens:  # Steering costs more, so it waits until every guard is ready for it.
            hearings = iter(listen([(index, span) for index in listens for span in listens[index].spans]))
            answers = {index: list(islice(hearings, len(each.spans))) for index, each in listens.items()}
        else:
            answers = dict(zip(steers, steer(steers), strict=True)) if steers else {}
            steers = {}
    return [results[index] for index in range(len(guards))]
