"""The guard: find a fault, roll back to it, decode again under steering, and keep only what is better."""

from collections.abc import Generator
from dataclasses import dataclass, replace

from engine.correction.evidence import Evidence
from engine.correction.faults import Finding
from engine.correction.track import Start, Track

MAX_REPAIRS = 8


@dataclass(frozen=True)
class Repair:
    """A decode that the guard asks for."""

    start: Start
    release: int  # the frame at which steering ends


@dataclass(frozen=True)
class Verdict:
    track: Track
    findings: list[Finding]


def guard(track: Track, evidence: Evidence) -> Generator[Repair, Track, Verdict]:
    """Yields the repairs to try, and is sent the track that each gave. The caller can so batch windows."""
    original = findings = evidence.audit(track)
    failed: list[Finding] = []
    for _ in range(MAX_REPAIRS):
        untried = [
            each
            for each in findings
            if not any(each.overlaps(other) and each.kind == other.kind for other in failed)
        ]
        if not untried:
            break
        finding = untried[0]
        candidate = yield Repair(Start(track.until(finding.step), finding.frontier), finding.end)
        if evidence.cost(candidate) < evidence.cost(track):
            track, findings = candidate, evidence.audit(candidate)
        else:
            failed.append(finding)
    repaired = [replace(each, repaired=True) for each in original if not any(map(each.overlaps, findings))]
    return Verdict(track, sorted(repaired + findings, key=lambda finding: finding.start))
