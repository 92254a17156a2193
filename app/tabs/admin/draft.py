"""The run that the form describes: its options, its command and its data check."""

import atexit
import shlex
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from typing import Any, Literal

from pydantic import BaseModel

from app.flags import to_flags
from app.jobs import start_job
from app.tabs.admin.corpora import Corpora
from app.tabs.admin.runs import Runs
from engine.errors import InputError
from engine.training.options import TrainOptions

# The form sets these and no others: the rest are paths, which the server chooses.
MAIN_SETTINGS = {"preset": "Preset", "optimizer": "Optimizer"}
MORE_SETTINGS = {
    "heads": "Heads besides CTC",
    "tokens": "Tokens",
    "lr": "Learning rate",
    "batch_s": "Batch, seconds",
    "vocab_size": "Vocabulary",
    "max_clip_s": "Longest clip, s",
    "validations": "Validations",
    "seed": "Seed",
    "cr_ctc": "CR-CTC",
}
CHECK_SETTINGS = ("train", "valid", "tokens", "vocab_size", "max_clip_s")  # those of them that it reads
LISTED_ROWS = 100


class Form(BaseModel):
    name: str = ""
    train: str = ""
    valid: str = ""
    budget: Any = None
    unit: Literal["minutes", "updates", "epochs"] = "minutes"
    settings: dict[str, Any] = {}  # `TrainOptions` checks the values.

    def options(self, corpora: Corpora, runs: Runs, device: str | None) -> TrainOptions:
        if unknown := self.settings.keys() - MAIN_SETTINGS.keys() - MORE_SETTINGS.keys():
            raise InputError(f"The form has no setting called {min(unknown)!r}.")
        if self.budget is None:
            raise InputError(f"Give a budget in {self.unit}.")
        options = TrainOptions(
            train=str(corpora.path(self.train)),
            valid=str(corpora.path(self.valid)) if self.valid else None,
            out="",
            device=device,
            queue=runs.queue,
            **{f"max_{self.unit}": self.budget, **self.settings},
        )
        return replace(options, out=str(runs.new_folder(self.name, options.preset)))


def command(options: TrainOptions) -> str:
    """For a POSIX shell, with one flag to a line."""
    return " \\\n  ".join(["gammascope train", *map(shlex.quote, to_flags(options))])


@dataclass
class CheckLine:
    """A line of a printed data check, with the first of the rows that are listed under it."""

    text: str
    rows: list[str]
    num_unlisted: int = 0


def outline(check: str) -> list[CheckLine]:
    lines: list[CheckLine] = []
    for line in filter(str.strip, check.split("\n")):
        if not (line.startswith(" ") and lines):
            lines.append(CheckLine(line, []))
        elif len(lines[-1].rows) < LISTED_ROWS:
            lines[-1].rows.append(line.strip())
        else:
            lines[-1].num_unlisted += 1
    return lines


class Checker:
    """Checks one corpus at a time. That decodes all of its audio, so it is a job, and a newer one ends it."""

    def __init__(self) -> None:
        self._folder = TemporaryDirectory()
        self._console = Path(self._folder.name, "check.txt")
        self._job: subprocess.Popen[bytes] | None = None
        self._subject: object = None
        self._lock = RLock()
        atexit.register(self.cancel)

    def start(self, options: TrainOptions) -> None:
        with self._lock:
            self.cancel()
            self._job = start_job(["train", "--check", *to_flags(options)], self._console)
            self._subject = _subject(options)

    def cancel(self) -> None:
        with self._lock:
            if self._job and self._job.poll() is None:
                self._job.kill()
                self._job.wait()
                self._job = None

    def result(self, options: TrainOptions) -> tuple[str, list[CheckLine]]:
        """One of unchecked, checking, passed and failed, and what the check printed."""
        with self._lock:
            if self._job is None or self._subject != _subject(options):
                return "unchecked", []
            if self._job.poll() is None:
                return "checking", []
            printed = self._console.read_text(encoding="utf-8", errors="replace")
            return "failed" if self._job.returncode else "passed", outline(printed)


def _subject(options: TrainOptions) -> list[object]:
    changed = [Path(corpus).stat().st_mtime_ns for corpus in (options.train, options.valid) if corpus]
    return [*changed, *(getattr(options, name) for name in CHECK_SETTINGS)]
