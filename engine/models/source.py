"""Where a model's files are: a folder, a single file, an archive or a Hugging Face repository."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from engine.corpus.archives import gather, is_archive
from engine.errors import InputError

OnDownload = Callable[[str, int, int], None]
"""Called with a file's name, the bytes so far and the bytes in all. Raise from it to cancel."""


class GatedError(InputError):
    """The repository exists, and its owner must first let the user in."""


@dataclass(frozen=True)
class Source:
    """A listing of a model's files. A repository's file is downloaded only when it is fetched."""

    name: str  # as the user gave it, for messages
    files: tuple[str, ...]  # relative paths with forward slashes
    folder: Path | None = None  # None for a repository
    weights: str | None = None  # one of `files`, if the user named a file and not its folder
    revision: str | None = None  # the repository's commit
    on_download: OnDownload | None = None
    scratch: TemporaryDirectory[str] | None = None  # holds an unpacked archive for as long as this lives

    @classmethod
    def open(cls, name: str, on_download: OnDownload | None = None) -> Self:
        path = Path(name).expanduser()
        if name and path.is_dir():
            return cls(name, _listing(path), path)
        if path.is_file() and is_archive(path):
            scratch = TemporaryDirectory(prefix="gammascope-")
            gather([path], folder := Path(scratch.name, path.name))
            return cls(name, _listing(folder), folder, scratch=scratch)
        if path.is_file():
            # icefall keeps weights in exp/ and tokens in data/, beside it.
            parent = path.absolute().parent
            folder = parent.parent if parent.name == "exp" else parent
            return cls(name, _listing(folder), folder, path.absolute().relative_to(folder).as_posix())
        return cls._repository(name, on_download)

    def fetch(self, file: str) -> Path:
        if file not in self.files:
            raise InputError(f"The model {self.name} has no {file}.")
        if self.folder is not None:
            return self.folder / file
        from engine.models.download import download

        return download(self.name, file, self.revision, self.on_download)

    def read_json(self, file: str) -> dict[str, Any]:
        """A file's JSON object. It is empty if the file is absent, or blank as in some repositories."""
        if file not in self.files:
            return {}
        content = self.fetch(file).read_bytes().strip() or b"{}"
        try:
            return {**json.loads(content)}
        except (ValueError, TypeError) as error:
            raise InputError(f"The {file} of {self.name} is not a valid JSON object.") from error

    @classmethod
    def cached(cls, name: str) -> Self | None:
        """What the hub's cache holds of a repository, at the commit that was last looked up."""
        from huggingface_hub.constants import HF_HUB_CACHE

        repository = Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
        try:
            folder = repository / "snapshots" / (repository / "refs" / "main").read_text().strip()
        except OSError:
            return None
        return cls(name, _listing(folder), folder)

    @classmethod
    def _repository(cls, name: str, on_download: OnDownload | None) -> Self:
        from engine.models.download import look_up  # The hub's client is slow to import.

        if found := look_up(name):
            files, revision = found
            return cls(name, files, revision=revision, on_download=on_download)
        if cached := cls.cached(name):
            return cached
        raise InputError(f"The model {name} is not a folder here and could not be downloaded.")


def _listing(folder: Path) -> tuple[str, ...]:
    paths = (path for pattern in ("*", "*/*", "*/*/*") for path in folder.glob(pattern))
    return tuple(sorted(path.relative_to(folder).as_posix() for path in paths if path.is_file()))
