"""A training run on disk: all that its process and anyone watching it share. Loads without torch.

settings.json            the TrainOptions
status.json              the Status
lock, stop               held while the run's process lives; present once it is asked to stop
data-check.json          the DataCheck
metrics.jsonl            Progress and Validation records, in order
log.txt
checkpoints/0000123/     per validation: the model after that many updates, and attention.png
resume/                  decoded audio and the trainer's state; removed when the run finishes
pretrained.pt, ...       the latest checkpoint's model, which makes the folder itself a model
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from engine.errors import InputError
from engine.training.options import TrainOptions
from engine.training.reports import DataCheck, Progress, Status, Validation

FORMAT_VERSION = 1
FREE_ON_RESUME = ("out", "device", "queue")  # settings that say where a run happens, not what it is
LOCK_WAIT_S = 2.0  # outlasts a watcher, which takes the lock for an instant to see whether it is free


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def log_file(self) -> Path:
        return self.path / "log.txt"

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

    def is_run(self) -> bool:
        return (self.path / "status.json").is_file() and (self.path / "settings.json").is_file()

    def is_alive(self) -> bool:
        """Whether a process owns the run. The system frees the lock however that process ends."""
        if not self.path.is_dir():
            return False
        try:
            with FileLock(self.path / "lock", blocking=False):
                return False
        except Timeout:
            return True

    def options(self) -> TrainOptions:
        """The settings of the run. Training with them again resumes it."""
        return replace(TrainOptions(**self._read("settings.json")), out=str(self.path))

    def status(self) -> Status:
        was_alive = self.is_alive()
        status = Status(**self._read("status.json"))
        if status.is_active and not was_alive and not self.is_alive():
            return Status("interrupted", "The process ended without warning.")
        return status

    def data_check(self) -> DataCheck | None:
        exists = (self.path / "data-check.json").is_file()
        return DataCheck.from_dict(self._read("data-check.json")) if exists else None

    def progress(self) -> list[Progress]:
        return [Progress(**record) for record in self._metrics("progress")]

    def validations(self) -> list[Validation]:
        return [Validation(**record) for record in self._metrics("validation")]

    def request_stop(self) -> None:
        """Ask the run's process to save its state and end."""
        if self.is_alive():
            (self.path / "stop").touch()

    def stop_requested(self) -> bool:
        return (self.path / "stop").exists()

    def delete(self) -> None:
        if not self.is_run():
            raise InputError(f"{self.path} is not a training run.")
        if self.is_alive():
            raise InputError(f"The run {self.path} is still going; stop it first.")
        shutil.rmtree(self.path)

    @contextmanager
    def claim(self, options: TrainOptions) -> Iterator[None]:
        """Own the folder, as a new run or to resume one that has these options."""
        self._make()
        try:
            held = FileLock(self.path / "lock").acquire(timeout=LOCK_WAIT_S)
        except Timeout:
            raise InputError(f"Another process is already training in {self.path}.") from None
        with held:
            (self.path / "stop").unlink(missing_ok=True)
            if self.is_run() and (self.state_file.exists() or self.status().state == "finished"):
                self._check_same(options)
            else:
                self.set_status(Status("preparing"))
                self._write("settings.json", asdict(options))
            yield

    def set_status(self, status: Status) -> None:
        self._write("status.json", asdict(status))

    def save_data_check(self, check: DataCheck) -> None:
        self._write("data-check.json", asdict(check))

    def record(self, metrics: Progress | Validation) -> None:
        record = {"format_version": FORMAT_VERSION, "kind": type(metrics).__name__.lower(), **asdict(metrics)}
        with self.metrics_file.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def rewind(self, update: int, metrics_bytes: int) -> None:
        """Forget what a killed process wrote after it last saved its state, since that will be done again."""
        with self.metrics_file.open("ab") as file:
            file.truncate(metrics_bytes)
        for checkpoint in self.path.glob("checkpoints/[0-9]*"):
            if not checkpoint.name.isdigit() or int(checkpoint.name) > update:
                shutil.rmtree(checkpoint)

    def _make(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"The folder {self.path} cannot be made: {error.strerror}.") from error
        if not self.is_run() and {entry.name for entry in self.path.iterdir()} - {"lock", self.log_file.name}:
            raise InputError(f"The folder {self.path} holds other files; give a new or empty one.")

    def _check_same(self, options: TrainOptions) -> None:
        for name, saved in asdict(self.options()).items():
            if name not in FREE_ON_RESUME and saved != getattr(options, name):
                raise InputError(
                    f"{self.path} holds a run with {name} {saved}, not {getattr(options, name)}; "
                    "repeat its settings to resume it, or give another folder."
                )

    def _metrics(self, kind: str) -> Iterator[dict[str, Any]]:
        text = self.metrics_file.read_text(encoding="utf-8") if self.metrics_file.exists() else ""
        for line in text.split("\n")[:-1]:  # The last line may be half written.
            record = current_format(json.loads(line), self.metrics_file)
            if record.pop("kind") == kind:
                yield record

    def _read(self, name: str) -> dict[str, Any]:
        try:
            return current_format(json.loads((self.path / name).read_bytes()), self.path / name)
        except (OSError, json.JSONDecodeError) as error:
            raise InputError(f"{self.path} is not a training run: its {name} cannot be read.") from error

    def _write(self, name: str, content: dict[str, Any]) -> None:
        with replacing(self.path / name) as draft:
            draft.write_text(json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1) + "\n")


def current_format(content: dict[str, Any], source: Path) -> dict[str, Any]:
    """Stored content less its version, which must be the one that this code writes."""
    if (version := content.pop("format_version", None)) != FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {version}, but this Gammascope reads {FORMAT_VERSION}."
        )
    return content


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which then takes the place of `path` whole: no reader or crash sees half of it."""
    draft = path.with_name(path.name + ".partial")
    yield draft
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    draft.replace(path)
