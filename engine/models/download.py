"""Ask the Hugging Face hub for files, with progress, cancelling, and failures as sentences."""

from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import huggingface_hub
from httpx2 import HTTPError
from huggingface_hub.errors import (
    GatedRepoError,
    HFValidationError,
    RepositoryNotFoundError,
    RevisionResolutionError,
)
from huggingface_hub.utils import tqdm
from huggingface_hub.utils._xet import abort_xet_session

from engine.errors import InputError
from engine.models.source import GatedError, OnDownload

UNREACHABLE = (OSError, HTTPError, RevisionResolutionError)
REPORT_EVERY_S = 0.2
HUB_TIMEOUT_S = 5  # after which a model is what the cache holds of it


def look_up(name: str) -> tuple[tuple[str, ...], str] | None:
    """A repository's files and its commit, or None if the hub does not answer."""
    try:
        info = huggingface_hub.model_info(name, timeout=HUB_TIMEOUT_S)
        revision = huggingface_hub.resolve_revision(name)  # This notes the commit, for use offline.
    except GatedRepoError as error:
        raise gated(name) from error
    except (HFValidationError, RepositoryNotFoundError) as error:
        raise InputError(f"The model {name} is neither a folder nor a Hugging Face repository.") from error
    except UNREACHABLE:
        return None
    return tuple(sibling.rfilename for sibling in info.siblings or ()), revision


def download(name: str, file: str, revision: str | None, report: OnDownload | None) -> Path:
    """The file in the hub's cache, which is left as it is if it has the file already."""
    fetch = partial(_fetch, name, file, revision)
    if report is None:
        return fetch(None)
    cancelled = Event()

    class Bar(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            self.received, self.size = 0, kwargs.get("total") or 0  # Off a terminal, a bar does not count.
            bars.append(self)

        def update(self, n: float | None = 1) -> None:
            if cancelled.is_set():
                raise CancelledError
            self.received += int(n or 0)

    bars: list[Bar] = []

    # Xet, the hub's usual transport, swallows whatever a progress bar raises. So this thread reports,
    # while another one downloads.
    pool = ThreadPoolExecutor(1)
    path, done = pool.submit(fetch, Bar), False
    pool.shutdown(wait=False)
    try:
        while not done:
            done = bool(wait([path], REPORT_EVERY_S).done)
            if bars:  # Xet has a second bar for bytes received, which runs ahead of those written.
                total = bars[0].size
                report(file, min(max(bar.received for bar in bars), total or 2**63), total)
    except BaseException:
        cancelled.set()
        abort_xet_session()
        raise
    return path.result()


def gated(name: str) -> GatedError:
    return GatedError(
        f"The model {name} is gated: accept its terms on its Hugging Face page, "
        "then run `hf auth login` or set HF_TOKEN."
    )


def _fetch(name: str, file: str, revision: str | None, bar: type[tqdm] | None) -> Path:
    try:
        return Path(huggingface_hub.hf_hub_download(name, file, revision=revision, tqdm_class=bar))
    except GatedRepoError as error:
        raise gated(name) from error
    except (*UNREACHABLE, RuntimeError) as error:  # Xet's errors are RuntimeErrors, with no errno.
        cause = "the disk is full" if "No space left" in str(error) else "the download failed"
        raise InputError(f"The model {name} is incomplete: {cause} at {file}.") from error
