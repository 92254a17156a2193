"""Time the OpenAI call, the audit, steering, a folder of videos, subtitles and Python's forms, at two sizes.

Needs `pip install -e ".[dev]"` and speech in GAMMASCOPE_DATA. Prints a Markdown table. Each cell is one run
with the default settings. The model is loaded and warm beforehand, except for a folder's command.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
import soundfile
from hotwords import NAMES, absent_words
from make_sets import RATE, SPLIT, librispeech, read
from openai import OpenAI
from page import GAMMASCOPE, serving, timed

import engine
from app.server.keys import KEY_VARIABLE
from engine.audio.inputs import as_audio
from engine.models.names import DEFAULT_MODEL

Work = Callable[[Path], object]  # on a recording
Row = tuple[str, list[float]]  # seconds for each size
COPIES = 60  # The large transcript then lasts about as long as a film.


def make_inputs(folder: Path, large_s: float) -> list[Path]:
    """Two recordings, each with its reference, and a folder that holds a video of each of its sentences."""
    clips, paths = librispeech(SPLIT), [folder / "small.wav", folder / "large.wav"]
    within = np.cumsum([clip.seconds for clip in clips]) <= large_s
    small = [min(clips, key=lambda clip: abs(clip.seconds - 5))]
    for path, chosen in zip(paths, (small, clips[: within.sum()]), strict=True):
        soundfile.write(path, np.concatenate([read(clip.path) for clip in chosen]), RATE)
        path.with_suffix(".ref").write_text(" ".join(clip.text for clip in chosen))
        (sentences := path.with_suffix("")).mkdir()
        for clip in chosen:
            write_video(sentences / f"{clip.path.stem}.mp4", read(clip.path))
    return paths


def write_video(path: Path, samples: np.ndarray) -> None:
    """A black picture, once a second, with AAC sound."""
    with av.open(path, "w") as file:
        pictures, sound = file.add_stream("mpeg4", 1), file.add_stream("aac", 48_000, layout="stereo")
        black = av.VideoFrame.from_ndarray(np.zeros((pictures.height, pictures.width, 3), np.uint8))
        for _ in range(len(samples) // RATE):
            file.mux(pictures.encode(black))
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = RATE, 0
        file.mux([*pictures.encode(), *sound.encode(frame), *sound.encode()])


def row(title: str, work: Work, paths: list[Path]) -> Row:
    return title, [timed(partial(work, path)) for path in paths]


def python_rows(model: str, paths: list[Path]) -> Iterator[Row]:
    """A form of audio differs only in how it is read, and a format in how it is written."""
    recognizer, transcripts = engine.Recognizer.load(model), {}
    recognizer.transcribe(paths[0])
    yield row(
        "Python: transcribe a path",
        lambda path: transcripts.update({path: recognizer.transcribe(path)}),
        paths,
    )
    yield row(
        "… audit its reference",
        lambda path: recognizer.audit(path, path.with_suffix(".ref").read_text()),
        paths,
    )
    names = NAMES["odd"].split()[:50]
    steering = {
        "a prompt": {
            "prompt": "A reading from a novel, with its commas, its quotation marks and its full stops."
        },
        "50 hotwords": {"hotwords": names},
        "1,000 hotwords": {"hotwords": names + absent_words(librispeech(SPLIT), [], 950)},
    }
    for title, settings in steering.items():
        yield row(f"… with {title}", partial(recognizer.transcribe, **settings), paths)
    forms = {
        "a path": Path,
        "bytes": Path.read_bytes,
        "a file object": lambda path: io.BytesIO(path.read_bytes()),
        "an array with its rate": soundfile.read,
    }
    for title, make in forms.items():
        yield f"… read {title}", [timed(partial(as_audio, make(path))) for path in paths]
    for suffix in (".txt", ".jsonl", ".srt", ".vtt"):
        saves = [partial(engine.save, transcripts[path], path.with_suffix(suffix)) for path in paths]
        saves[0]()  # Its libraries are loaded once.
        yield f"… save as `{suffix}`", list(map(timed, saves))
    copies = [partial(engine.to_srt, repeated(transcripts[path], COPIES)) for path in paths]
    yield f"… subtitles of {COPIES} times as much", list(map(timed, copies))


def repeated(transcript: engine.Transcript, count: int) -> engine.Transcript:
    def later(timed_part: Any, by_s: float) -> Any:
        return replace(timed_part, start_s=timed_part.start_s + by_s, end_s=timed_part.end_s + by_s)

    segments = (
        replace(later(segment, by_s), words=tuple(later(word, by_s) for word in segment.words))
        for by_s in (copy * transcript.duration_s for copy in range(count))
        for segment in transcript.segments
    )
    return replace(transcript, duration_s=count * transcript.duration_s, segments=tuple(segments))


def openai_rows(model: str, paths: list[Path]) -> Iterator[Row]:
    with serving("--only", f"--model={model}") as url:
        client = OpenAI(base_url=f"{url}/v1", api_key=os.environ.get(KEY_VARIABLE) or "unused")
        create = partial(client.audio.transcriptions.create, model="whisper-1")
        verbose = partial(create, response_format="verbose_json", timestamp_granularities=["segment", "word"])
        verbose(file=paths[0])
        yield row("OpenAI call: `json`", lambda path: create(file=path), paths)
        yield row("… `verbose_json` with words", lambda path: verbose(file=path), paths)


def folder_rows(model: str, paths: list[Path]) -> Iterator[Row]:
    def run(path: Path) -> None:
        flags = f"--model={model}", f"--output-dir={path.with_suffix('.out')}", "--format=srt,jsonl"
        command = [GAMMASCOPE, "transcribe", path.with_suffix(""), *flags]
        print(
            subprocess.check_output(command, stderr=subprocess.STDOUT, text=True).splitlines()[-1],
            file=sys.stderr,
        )

    yield row("Folder of videos to `srt,jsonl`, from a cold start", run, paths)
    yield row("… again, with every file finished", run, paths)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--large-s", type=float, default=120, help="the large input's length (default: 120)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        paths = make_inputs(Path(folder), args.large_s)
        sizes = ((soundfile.info(path).duration, len(list(path.with_suffix("").iterdir()))) for path in paths)
        print("| |", *(f"{time_s:.0f} s, or a folder of {files} |" for time_s, files in sizes))
        print("|---|---:|---:|")
        for rows in (python_rows, openai_rows, folder_rows):
            for title, times_s in rows(args.model, paths):
                print(f"| {title} |", *(f"{1000 * time_s:,.0f} ms |" for time_s in times_s), flush=True)


if __name__ == "__main__":
    main()
