"""Progress on standard error, and tables on standard output."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from app.wording import FINDINGS, NONE, count, duration, interval, percent, points, tally
from engine.analysis.scoring import RATE_NAMES
from engine.evaluation.bootstrap import LEVEL, Change
from engine.evaluation.folder import Progress
from engine.evaluation.summary import Summary
from engine.evaluation.triage import RANKINGS

SHOWN = 5  # rows of each list; the report has more
PROGRESS_EVERY_S = 10  # where standard error is not a terminal
UNWRAPPED = 200  # columns


@contextmanager
def showing_progress() -> Iterator[Callable[[Progress], None]]:
    live, shown_at = sys.stderr.isatty(), time.monotonic()

    def show(progress: Progress) -> None:
        nonlocal shown_at
        left = f", about {duration(progress.remaining_s)} left" if progress.remaining_s else ""
        line = f"{progress.done:,} of {progress.total:,} utterances{left}"
        if live:
            print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - shown_at > PROGRESS_EVERY_S:
            shown_at = time.monotonic()
            print(line, file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if live:
            print("\r\033[K", end="", file=sys.stderr, flush=True)


def print_summary(summary: Summary) -> None:
    console = Console(width=UNWRAPPED, highlight=False, soft_wrap=True)
    for part in _parts(summary):
        console.print(_plain(part) if isinstance(part, str) else part)


def _parts(summary: Summary) -> Iterator[str | Table]:
    rate = RATE_NAMES[summary.unit]
    if sweep := summary.sweep:
        yield f"Choosing on {count(sweep.num_files, 'file')}:"
        trials = sorted(sweep.trials, key=lambda trial: trial.errors)
        yield _table(("Candidate", rate), ((trial.name, percent(trial.wer)) for trial in trials))
    speakers = f", {summary.speakers:,} speakers" * (summary.speakers > 1)
    files = (
        f"{count(summary.files, 'held-out file' if sweep else 'file')}{speakers}, {duration(summary.audio_s)}"
    )
    yield f"{summary.corpus}: {files}; model {summary.model}; normaliser {summary.normalizer}"
    if summary.scored:
        yield _scores(summary, rate)
    yield _behaviour(summary)
    for name in ("lost", "loops", "broken"):
        if entries := summary.rankings.get(name, [])[:SHOWN]:
            rows = (
                (each.name, duration(each.duration_s), duration(each.lost_s), each.loops) for each in entries
            )
            yield _table((RANKINGS[name], "Length", "Lost", "Loops"), rows)
    if summary.set_aside:
        yield f"Rows set aside: {len(summary.set_aside):,}. The report lists them."
        yield from (f"  {row}" for row in summary.set_aside[: 4 * SHOWN])
    yield from summary.notes
    yield f"{summary.verdict.headline}. {summary.verdict.detail}"


def _scores(summary: Summary, rate: str) -> Table:
    header = ["System", rate, "Raw", "Sub", "Del", "Ins"]
    if len(summary.systems) > 1:
        header += ["Change", f"{LEVEL:.0%} interval", "Fixed", "Broken", ""]
    rows = (
        (
            s.name,
            percent(s.wer),
            percent(s.raw_wer),
            s.substitutions,
            s.deletions,
            s.insertions,
            *_change(s.change),
        )
        for s in summary.systems
    )
    return _table(header, rows)


def _change(change: Change | None) -> Sequence[object]:
    if change is None:
        return ()
    shown = points(change.difference), interval(change.low, change.high)
    return *shown, change.fixed, change.broken, FINDINGS[change.finding]


def _behaviour(summary: Summary) -> Table:
    header = (
        "System",
        "Del runs",
        "Ins runs",
        "Faults left",
        "Repaired",
        "Branches fired",
        "Decode",
        "Added",
    )
    rows = (
        (
            system.name,
            *(
                runs.count if summary.scored else NONE
                for runs in (system.deletion_runs, system.insertion_runs)
            ),
            *(
                tally(system.faults),
                system.repaired if system.faults is not None else NONE,
                tally(system.firings),
            ),
            *(duration(system.decode_s), duration(system.added_s)),
        )
        for system in summary.systems
    )
    return _table(header, rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 0, 0, 1))
    for place, title in enumerate(header):
        table.add_column(title, justify="right" if place else "left")
    for row in rows:
        table.add_row(*(_plain(str(cell)) for cell in row))
    return table


def _plain(text: str) -> Text:
    """A name from a corpus may hold Rich's markup or a terminal's escape codes."""
    return Text("".join(character if character.isprintable() else "\ufffd" for character in text))
