"""A training run on disk: all that its process and anyone watching it share. Loads without torch.

settings.json            the TrainOptions
status.json              the Status; lock, stop and log.txt are as in any job's folder
data-check.json          the DataCheck
metrics.jsonl            TrainingProgress and Validation records, in order
checkpoints/0000123/     per validation: the model after that many updates, and attention.png
resume/                  decoded audio and the trainer's state; removed when the run finishes
*.pt, ...                the latest checkpoint's model, which makes the folder itself a model
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from engine.base.settings import SettingError
from engine.base.storage import StoredFormat, rebuild
from engine.errors import InputError
from engine.runs.jobs import JobFolder, Status
from engine.training.options import TrainOptions
from engine.training.reports import DataCheck, TrainingProgress, Validation

FREE_ON_RESUME = ("out", "device", "compile", "queue")  # These say how a run happens, not what it is.


def _from_version_1(content: dict[str, Any], name: str) -> dict[str, Any]:
    """Its runs were all Zipformers, with their preset's decoder."""
    return {"encoder": "zipformer", "decoder_layers": None, **content} if name == "settings.json" else content


def _from_version_2(content: dict[str, Any], name: str) -> dict[str, Any]:
    """Its runs had one training corpus, and a fine-tuned model kept its tokens."""
    return (
        content | {"train": [content["train"]], "new_tokens": False} if name == "settings.json" else content
    )


class RunFolder(JobFolder):
    kind = "training"
    format = StoredFormat([_from_version_1, _from_version_2])

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def resume_folder(self) -> Path:
        return self.path / "resume"

    @property
    def state_file(self) -> Path:
        return self.resume_folder / "trainer.state"

    def checkpoint(self, update: int) -> Path:
        """The model folder saved by the validation after this many updates."""
        return self.path / "checkpoints" / f"{update:07d}"

    def attention_picture(self, update: int) -> Path:
        """Tokens upwards, frames to the right. A model without an attention decoder has none."""
        return self.checkpoint(update) / "attention.png"

    def options(self) -> TrainOptions:
        """The settings of the run. Training with them again resumes it."""
        return replace(TrainOptions(**self.read("settings.json")), out=str(self.path))

    def data_check(self) -> DataCheck | None:
        exists = (self.path / "data-check.json").is_file()
        return rebuild(DataCheck, self.read("data-check.json")) if exists else None

    def progress(self) -> list[TrainingProgress]:
        return [TrainingProgress(**record) for record in self._metrics("progress")]

    def validations(self) -> list[Validation]:
        return [Validation(**record) for record in self._metrics("validation")]

    @contextmanager
    def claim(self, options: TrainOptions) -> Iterator[None]:
        """Own the folder, as a new run or to resume one that has these options."""
        with self.locked():
            if self.is_finished() or (self.is_run() and self.state_file.exists()):
                self._check_same(options)
            elif (self.path / "checkpoints").exists():
                raise InputError(f"{self.path} has lost its resume folder; fine-tune it into another run.")
            else:
                self.set_status(Status("preparing"))
                self.write("settings.json", asdict(options))
            yield

    def save_data_check(self, check: DataCheck) -> None:
        self.write("data-check.json", asdict(check))

    def record(self, metrics: TrainingProgress | Validation) -> None:
        kind = "validation" if isinstance(metrics, Validation) else "progress"
        record = self.format.stamp({"kind": kind, **asdict(metrics)})
        with self.metrics_file.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def rewind(self, update: int, metrics_bytes: int) -> None:
        """Forget what a killed process wrote after it last saved its state, since that will be done again."""
        with self.metrics_file.open("ab") as file:
            file.truncate(metrics_bytes)
        for checkpoint in self.path.glob("checkpoints/[0-9]*"):
            if not checkpoint.name.isdigit() or int(checkpoint.name) > update:
                shutil.rmtree(checkpoint)

    def _check_same(self, options: TrainOptions) -> None:
        for name, saved in asdict(self.options()).items():
            if name not in FREE_ON_RESUME and saved != getattr(options, name):
                template = "{} holds a run with {} {}, not {}; repeat its settings, or give another folder."
                values = (saved, getattr(options, name))
                shown = (" ".join(each) if isinstance(each, tuple) else each for each in values)
                raise SettingError(template, self.path, options.declared(name), *shown)

    def _metrics(self, kind: str) -> Iterator[dict[str, Any]]:
        text = self.metrics_file.read_text(encoding="utf-8") if self.metrics_file.exists() else ""
        for line in text.split("\n")[:-1]:  # The last line may be half written.
            record = self.format.upgrade(json.loads(line), self.metrics_file)
            if record.pop("kind") == kind:
                yield record
