"""A training run from start to end: claim its folder, wait its turn, check its data, train."""

import logging
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from engine.models.loading import choose_device
from engine.runs.jobs import Status, StoppedError
from engine.runs.lifecycle import RunningJob, running
from engine.training.data_check import prepare_data
from engine.training.options import TrainOptions
from engine.training.run_folder import RunFolder
from engine.training.same_data import data_digest, require_same_data
from engine.training.trainer import Trainer

log = logging.getLogger(__name__)


def train(
    options: TrainOptions,
    should_stop: Callable[[], bool] = lambda: False,
    timer: Callable[[], float] = time.monotonic,
) -> Status:
    """Start the run in `options.out`, or resume the one that is there. Returns finished or stopped.

    Under `torchrun` every process calls this, and all must see the same run folder. A budget in minutes
    is read from `timer`: with `time.process_time`, runs on a busy machine still get equal work.
    """
    options = options.anchored()
    folder, device = RunFolder(Path(options.out)), choose_device(options.device)
    with (
        suppress(StoppedError),
        running(folder, folder.claim(options), device, options.queue, should_stop) as job,
    ):
        job.first(lambda: _prepare(options, folder, job.check_stop))
        if not job.first(folder.is_finished):
            _train(options, folder, job, timer)
        if job.group.is_first:
            job.set_state("finished")
            shutil.rmtree(folder.resume_folder, ignore_errors=True)
            log.info("The run in %s has finished.", folder.path)
        return Status("finished")
    return Status("stopped")


def _prepare(options: TrainOptions, folder: RunFolder, check_stop: Callable[[], None]) -> None:
    if folder.is_finished() or folder.state_file.exists():
        require_same_data(options, folder, check_stop)
        return
    shutil.rmtree(folder.resume_folder, ignore_errors=True)
    folder.resume_folder.mkdir()
    digest = data_digest(options, check_stop)
    check = replace(prepare_data(options, folder.resume_folder, check_stop), digest=digest)
    folder.save_data_check(check)
    log.info("%s", check)


def _train(options: TrainOptions, folder: RunFolder, job: RunningJob, timer: Callable[[], float]) -> None:
    trainer, group = Trainer(options, folder, job.group), job.group
    job.set_state("running")
    if group.is_first:
        millions = sum(parameter.numel() for parameter in trainer.learner.parameters) / 1e6
        place = f"{group.size} × {group.device.type} (CPU threads: {torch.get_num_threads()})"
        log.info(
            "Training %.1f M parameters on %s from update %d.", millions, place, trainer.position.updates
        )
    if not trainer.run(job.stop_wanted, timer):
        raise StoppedError
