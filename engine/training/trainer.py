"""The training loop: update, report, validate, save."""

import logging
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field

import torch

from engine.base.memory import release_free_memory
from engine.base.settings import SettingError
from engine.base.storage import replacing
from engine.models.weights import save_tensors
from engine.runs.distributed import ProcessGroup
from engine.text.symbols import SENTENCEPIECE_FILE
from engine.training.architectures import calibrate, export_model
from engine.training.data_check import TrainingData
from engine.training.feed import Feed, TrainingStep
from engine.training.learner import Learner
from engine.training.options import TrainOptions
from engine.training.reports import TrainingProgress
from engine.training.run_folder import RunFolder
from engine.training.schedule import Clock
from engine.training.validation import summarise, tally

log = logging.getLogger(__name__)

REPORT_PERIOD_S = 5.0
SAVE_PERIOD_S = 300.0
AVERAGING_PERIOD = 4  # updates; neighbours differ too little to be worth adding
MAX_SKIPPED_IN_A_ROW = 50


@dataclass
class Position:
    """How far a run has come."""

    updates: int = 0
    epoch: int = 0
    epoch_done: float = 0.0
    batches_done: int = 0
    elapsed_s: float = 0.0
    validations: int = 0
    skipped: int = 0
    skipped_in_a_row: int = 0

    def advance(self, step: TrainingStep, skipped: bool) -> None:
        self.updates += 1
        self.skipped += skipped
        self.skipped_in_a_row = self.skipped_in_a_row + 1 if skipped else 0
        self.epoch_done, self.batches_done = step.epoch_done, step.batches_done
        if step.epoch_done == 1:
            self.epoch, self.epoch_done, self.batches_done = self.epoch + 1, 0.0, 0


@dataclass
class Interval:
    """Sums since the last progress report."""

    start_s: float = field(default_factory=time.monotonic)
    audio_s: float = 0.0
    loss: float = 0.0
    num_tokens: int = 0


class Trainer:
    def __init__(self, options: TrainOptions, folder: RunFolder, group: ProcessGroup) -> None:
        self.options, self.folder, self.group = options, folder, group
        self.data = TrainingData.open(folder.resume_folder)
        self.learner = Learner(options, self.data.vocabulary, group)
        self.recipe = self.learner.recipe
        self.feed = Feed(self.data, options, self.recipe, group)
        self.position, self.interval = Position(), Interval()
        self.saved_at_s = 0.0
        self._restore()

    @property
    def progress(self) -> float:
        at = self.position
        return self.options.progress(at.elapsed_s / 60, at.updates, at.epoch + at.epoch_done)

    def run(self, should_stop: Callable[[], bool], timer: Callable[[], float]) -> bool:
        """Train until the budget is spent, which returns true, or until asked to stop."""
        self.learner.rehearse(self.feed.longest_batch())
        if not self.position.updates:
            self._save()  # Now no checkpoint can exist without a state to resume from.
        self.interval = Interval()
        start_s = timer() - self.position.elapsed_s
        while self.progress < 1:
            for step in self.feed.epoch(self.position.epoch, self.position.batches_done):
                self._update(step)
                # Processes must agree on the time and on stopping, or they would take different branches.
                views = self.group.gather((timer() - start_s, should_stop()))
                self.position.elapsed_s = views[0][0]
                stopping = any(stop for _, stop in views)
                self._after_update(stopping)
                if stopping or self.progress == 1:
                    return self.progress == 1
        return True

    def _update(self, step: TrainingStep) -> None:
        at = self.position
        clock = Clock.fitted(at.updates, at.epoch, self.progress, self.recipe.batch_s * self.group.size)
        loss = self.learner.update(step.speech, clock, step.seed)
        at.advance(step, skipped=loss is None)
        if at.skipped_in_a_row >= MAX_SKIPPED_IN_A_ROW:
            template = "Training diverged: {} losses in a row were not finite; lower {}."
            raise SettingError(template, at.skipped_in_a_row, self.options.declared("lr"))
        self.interval.audio_s += step.speech.duration_s * self.group.size
        if loss is not None:
            self.interval.loss += loss
            self.interval.num_tokens += step.speech.num_tokens

    def _after_update(self, stopping: bool) -> None:
        at, options = self.position, self.options
        if self.progress > 1 - options.average and at.updates % AVERAGING_PERIOD == 0:
            self.learner.add_to_average()
        validations_due = int(self.progress * options.validations + 1e-9)
        validating = validations_due > at.validations
        if validating or stopping or time.monotonic() - self.interval.start_s >= REPORT_PERIOD_S:
            self._report()
            release_free_memory()
        at.validations = validations_due
        # A stopped run is validated too, so that there is always a model to open.
        if validating or stopping:
            self._validate()
            self.interval = Interval()
        if validating or stopping or at.elapsed_s - self.saved_at_s >= SAVE_PERIOD_S:
            self._save()

    def _report(self) -> None:
        at, interval, self.interval = self.position, self.interval, Interval()
        report = TrainingProgress(
            update=at.updates,
            epochs=at.epoch + at.epoch_done,
            elapsed_s=at.elapsed_s,
            progress=self.progress,
            remaining_s=at.elapsed_s * (1 / self.progress - 1),
            loss=interval.loss / interval.num_tokens if interval.num_tokens else None,
            lr=self.learner.lr,
            audio_s_per_s=interval.audio_s / (self.interval.start_s - interval.start_s),
            skipped_batches=at.skipped,
        )
        if self.group.is_first:
            self.folder.record(report)
            log.info("%s", report)

    def _validate(self) -> None:
        model, update = self.learner.best, self.position.updates
        tallies = self.group.gather(tally(model, self.feed.validation(), self.recipe.ctc_weight))
        if not self.group.is_first:
            return
        for destination in (self.folder.checkpoint(update), self.folder.path):
            export_model(model, destination)
            if sentencepiece := self.data.vocabulary.sentencepiece:
                with replacing(destination / SENTENCEPIECE_FILE) as draft:
                    draft.write_bytes(sentencepiece)
        if picture := tallies[0].picture():
            picture.save(self.folder.attention_picture(update))
        report = summarise(tallies, update, self.position.elapsed_s)
        self.folder.record(report)  # last, so that a watcher finds the checkpoint whole
        log.info("%s", report)

    def _save(self) -> None:
        learner = self.learner.state_dict()
        self.saved_at_s = self.position.elapsed_s
        if not self.group.is_first:
            return
        state = {
            "learner": learner,
            "position": asdict(self.position),
            "metrics_bytes": self.folder.metrics_file.stat().st_size,
        }
        save_tensors(self.folder.format.stamp(state), self.folder.state_file)

    def _restore(self) -> None:
        file, metrics_bytes = self.folder.state_file, 0
        if file.exists():
            state = self.folder.format.upgrade(torch.load(file, map_location="cpu", weights_only=True), file)
            self.learner.load_state_dict(state["learner"])
            self.position, metrics_bytes = Position(**state["position"]), state["metrics_bytes"]
            self.saved_at_s = self.position.elapsed_s
        elif not self.options.fine_tune:
            calibrate(self.learner.model, self.feed.sample())
        if self.group.is_first:
            self.folder.rewind(self.position.updates, metrics_bytes)
