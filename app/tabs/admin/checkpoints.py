"""A run's checkpoint as something to open in Inspect."""

import os
import shutil
from pathlib import Path

from app.openings import Opening
from app.tabs.admin.runs import Run
from engine.corpus import Utterance, read_corpus
from engine.errors import InputError

CANDIDATES = 50


def checkpoint_opening(run: Run, update: int) -> Opening:
    """The model saved after this many updates, with a recording from its validation corpus if it has one."""
    if not (run.options and any(each.update == update for each in run.validations)):
        raise InputError(f"The run {run.name} has no checkpoint at update {update}.")
    model = str(_lasting_name(run, update))
    if example := _example(run.options.valid or run.options.train):
        return Opening(example.audio, example.text, model)
    return Opening(model=model)


def _lasting_name(run: Run, update: int) -> Path:
    """Links to the checkpoint's files, under a path that no other weights will ever have.

    Inspect caches by a model's name, and a run that is deleted and made again has the same folders.
    It shows the name's last two parts.
    """
    checkpoint = run.folder.checkpoint(update)
    path = run.folder.path / "opened" / str(checkpoint.stat().st_mtime_ns) / run.name / f"update-{update}"
    if not path.exists():
        shutil.copytree(checkpoint, path, copy_function=os.link)
    return path


def _example(corpus: str) -> Utterance | None:
    """The wordiest of the first few whole recordings, unless the corpus has gone."""
    try:
        utterances = read_corpus(corpus).utterances[:CANDIDATES]
    except InputError:
        return None
    whole = [each for each in utterances if not (each.start_s or each.end_s) and each.audio.is_file()]
    return max(whole, key=lambda each: len(each.text or ""), default=None)
