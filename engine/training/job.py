"""A training run from start to end: claim its folder, wait its turn, check its data, train."""

import logging
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from engine.audio import SAMPLE_RATE
from engine.base.settings import SettingError
from engine.models.finding import find_model
from engine.models.loading import choose_device, load_model
from engine.models.names import full_name
from engine.models.speech_model import SpeechModel
from engine.runs.jobs import Status, StoppedError
from engine.runs.lifecycle import RunningJob, running
from engine.training.data_check import TrainingData, prepare_data
from engine.training.learner import make_room_for_kernels
from engine.training.options import TrainOptions
from engine.training.pretrained import load_pretrained
from engine.training.run_folder import RunFolder
from engine.training.same_data import data_digest, require_same_data
from engine.training.teacher import FRAME_SAMPLES, record_teacher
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
        if not folder.is_finished():
            make_room_for_kernels(options, device)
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
    teacher = _load_teacher(options)
    digest = data_digest(options, check_stop)
    check = replace(prepare_data(options, folder.resume_folder, check_stop), digest=digest)
    folder.save_data_check(check)
    log.info("%s", check)
    if teacher:
        log.info("%s is listening to the training audio.", options.teacher)
        record_teacher(teacher, TrainingData.open(folder.resume_folder).train, check_stop)


def _load_teacher(options: TrainOptions) -> SpeechModel | None:
    if not options.teacher:
        return None
    student = load_pretrained(options.fine_tune)[0] if options.fine_tune else None
    if student and round(student.frame_s * SAMPLE_RATE) != FRAME_SAMPLES:
        template = "{} needs a model with frames of 40 ms, and those of {} last {:g} ms."
        raise SettingError(template, options.declared("teacher"), options.fine_tune, 1000 * student.frame_s)
    return load_model(find_model(full_name(options.teacher)), options.device, exact=False)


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
