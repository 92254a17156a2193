"""Turn any recording into 16 kHz mono samples."""

import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import av
import numpy as np
import soundfile
from numpy.typing import ArrayLike

from engine.audio.decoding import (
    CUT_SHORT,
    LIBSNDFILE_MAGIC,
    MAX_DURATION_S,
    Blocks,
    Samples,
    UnknownLengthError,
    decode_ffmpeg,
    decode_libsndfile,
    to_float,
)
from engine.audio.mixing import SAMPLE_RATE, Mixer
from engine.errors import InputError

__all__ = ["MAX_DURATION_S", "SAMPLE_RATE", "Audio", "Samples", "read_audio"]


@dataclass(frozen=True, eq=False)
class Audio:
    """Mono float32 samples at `SAMPLE_RATE`. `notes` are sentences for the user about how they were read."""

    samples: Samples
    name: str
    notes: tuple[str, ...] = ()
    source_channels: int = 1
    damaged: bool = False  # Some of the file's audio could not be read.

    @property
    def duration_s(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @classmethod
    def from_array(cls, samples: ArrayLike, rate: int, name: str = "audio") -> "Audio":
        """Convert float or integer PCM. Of two axes, the shorter is taken to be the channels."""
        array = np.asarray(samples)
        if array.ndim not in (1, 2) or array.dtype.kind not in "fiu":
            raise InputError(f"{name} must be an array of real numbers with one or two axes.")
        array = np.atleast_2d(to_float(array))
        block = array.T if array.shape[0] < array.shape[1] else array
        return _assemble(lambda _: iter([(block, rate)] if block.size else []), name, None)

    def to_flac(self) -> bytes:
        """Encode as 16-bit FLAC, which every browser plays."""
        file = io.BytesIO()
        soundfile.write(file, self.samples, SAMPLE_RATE, format="FLAC", subtype="PCM_16")
        return file.getvalue()


def read_audio(path: str | os.PathLike[str], channel: int | None = None, name: str | None = None) -> Audio:
    """Read a local audio or video file, whatever its extension says.

    Channels are mixed unless `channel`, counted from 1, picks one. A damaged file gives what it holds,
    with a note. Raises `InputError` if there is nothing to read or more than `MAX_DURATION_S`.
    Messages call it `name`, by default the file's own with no folder.
    """
    path = Path(path)
    # A name that is not valid UTF-8 could not be printed or sent to the page.
    name = os.fsencode(name or path.name or path).decode(errors="replace")
    try:
        if path.is_dir():
            raise InputError(f"{name} is not a file but a folder; name the recordings in it.")
        if not path.is_file():
            raise InputError(f"{name} {'is not a file' if path.exists() else 'does not exist'}.")
        return _read(path, name, channel)
    except av.FFmpegError as error:
        raise InputError(f"{name} is not in a known audio format, or is cut short or damaged.") from error
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from error


def _read(path: Path, name: str, channel: int | None) -> Audio:
    with path.open("rb") as file:
        magic = file.read(4)
    if not magic:
        raise InputError(f"{name} is empty.")
    if magic in LIBSNDFILE_MAGIC:
        try:
            return _assemble(partial(decode_libsndfile, path, name), name, channel)
        except (soundfile.LibsndfileError, UnknownLengthError):
            pass  # FFmpeg knows more codecs, and carries on past damage.
    return _assemble(partial(decode_ffmpeg, path, name), name, channel)


def _assemble(decode: Callable[[list[str]], Blocks], name: str, channel: int | None) -> Audio:
    """`decode` starts at the beginning on each call, and adds what it notices to the list it is given."""
    notes: list[str] = []
    mixer = Mixer(name, channel)
    with np.errstate(invalid="ignore", over="ignore"):  # Samples that are not finite are refused below.
        samples = mixer.mix(decode(notes))
        if channel is None and mixer.flip_opposed():
            del samples
            samples = mixer.mix(decode([]))
            notes.append(f"{name} has channels in opposite phase, which were aligned before mixing.")
    if not len(samples):
        raise InputError(f"{name} holds no audio.")
    peak = max(samples.max(), -samples.min())
    if not np.isfinite(peak):
        raise InputError(f"{name} holds samples that are not numbers (NaN or infinity).")
    if peak > 4:  # Lossy codecs and mixing overshoot 1, but not by this much.
        # Judge the level without the loudest 25 ms, so that a stray spike cannot scale speech to silence.
        level = np.partition(abs(samples), rank := max(0, len(samples) - 400))[rank]
        samples = np.clip(samples / max(1, min(peak, 4 * level)), -1, 1)
        notes.append(f"{name} has samples far beyond full scale, which were brought into range.")
    return Audio(samples, name, tuple(notes), max(mixer.covariances), damaged=f"{name} {CUT_SHORT}." in notes)
