"""Where a model's files are: a folder, a single file or a Hugging Face repository."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import huggingface_hub
from huggingface_hub.constants import HF_HUB_CACHE
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError

from engine.errors import InputError


@dataclass(frozen=True)
class Source:
    """A listing of a model's files. A repository's file is downloaded only when it is fetched."""

    name: str  # as the user gave it, for messages
    files: tuple[str, ...]  # relative paths with forward slashes
    folder: Path | None = None  # None for a repository
    weights: str | None = None  # one of `files`, if the user named a file and not its folder
    revision: str | None = None  # the repository's commit

    @classmethod
    def open(cls, name: str) -> Self:
        path = Path(name).expanduser()
        if path.is_dir():
            return cls(name, _listing(path), path)
        if path.is_file():
            # icefall keeps weights in exp/ and tokens in data/, beside it.
            parent = path.absolute().parent
            folder = parent.parent if parent.name == "exp" else parent
            return cls(name, _listing(folder), folder, path.absolute().relative_to(folder).as_posix())
        with _explaining_failure(name):
            revision = huggingface_hub.resolve_revision(name)
        try:
            return cls(
                name, tuple(huggingface_hub.list_repo_files(name, revision=revision)), revision=revision
            )
        except Exception:  # Offline, the model is what the cache holds of it.
            folder = Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "snapshots", revision.resolved)
            return cls(name, _listing(folder), folder)

    def fetch(self, file: str) -> Path:
        if file not in self.files:
            raise InputError(f"The model {self.name} has no {file}.")
        if self.folder is not None:
            return self.folder / file
        with _explaining_failure(self.name):
            return Path(huggingface_hub.hf_hub_download(self.name, file, revision=self.revision))


def _listing(folder: Path) -> tuple[str, ...]:
    paths = (path for pattern in ("*", "*/*", "*/*/*") for path in folder.glob(pattern))
    return tuple(sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file()))


@contextmanager
def _explaining_failure(name: str) -> Iterator[None]:
    try:
        yield
    except (HFValidationError, RepositoryNotFoundError) as error:
        raise InputError(f"The model {name} is neither a folder nor a Hugging Face repository.") from error
    except Exception as error:
        raise InputError(f"The model {name} is not a local folder and could not be downloaded.") from error
