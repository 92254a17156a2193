"""Time `evaluate` and `tune` at several sizes, and a sweep against separate evaluations.

    corpus.py [--sizes 100,1000] [--sweep-files 100] [--model M] [--corpus C]

Larger corpora are links to the recordings of a smaller one, each of which is read and decoded anew.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from unittest.mock import patch

from engine.corpus import read_corpus
from engine.evaluation.systems import Lineup
from engine.evaluation.task import Task

DATA = Path(os.environ.get("GAMMASCOPE_DATA", Path(__file__).parents[2] / "shared"))
DIGITS = DATA / "zipformer/digits"
TWENTY = Lineup(corrections=["guard"], beta=[0.1, 0.2, 0.3, 0.4, 0.5], delta_ms=[40.0, 100.0, 160.0, 200.0])


def grow(source: Path, size: int, scratch: Path) -> Path:
    folder = Path(mkdtemp(dir=scratch))
    with (folder / "manifest.jsonl").open("w") as manifest:
        for number, each in enumerate(islice(cycle(read_corpus(source).utterances), size)):
            (link := folder / f"{number}{each.audio.suffix}").symlink_to(each.audio)
            print(json.dumps({"audio_filepath": link.name, "text": each.text}), file=manifest)
    return folder / "manifest.jsonl"


def time_command(command: str, corpus: Path, model: str) -> tuple[float, float]:
    """Seconds from start to exit, and peak memory in MB."""
    arguments = [command, corpus, f"--model={model}", f"--out={corpus.parent / command}"]
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "app.cli", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed.")
    return time.perf_counter() - began, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def time_sweep(corpus: Path, model: str) -> None:
    """In one process and with one loaded model, so that start-up does not flatter the sweep."""
    from engine.evaluation.job import evaluate
    from engine.recognizer import Recognizer

    def run(lineup: Lineup, tune: bool = False) -> float:
        task = Task(
            corpus=corpus, out=Path(mkdtemp(dir=corpus.parent)), model=model, lineup=lineup, tune=tune
        )
        began = time.perf_counter()
        evaluate(task)
        return time.perf_counter() - began

    recognizer = Recognizer.load(model)
    singles = [Lineup(options=each.options, corrections=["guard"]) for each in TWENTY.systems(recognizer)]
    with patch.object(Recognizer, "load", return_value=recognizer):
        run(singles[0])  # warm-up
        separate_s = sum(map(run, singles))
        print(f"{len(singles)} separate evaluations: {separate_s:.1f} s")
        for name, tune in (("tune, which sweeps half of the files", True), ("evaluate, on all", False)):
            time_s = run(TWENTY, tune)
            print(f"{name}: {time_s:.1f} s, {separate_s / time_s:.1f} times faster")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", default="100,1000")
    parser.add_argument("--commands", default="evaluate,tune")
    parser.add_argument("--sweep-files", type=int, default=100, help="0 skips the sweep")
    parser.add_argument("--model", default=str(DIGITS))
    parser.add_argument("--corpus", type=Path, default=DIGITS / "manifest.jsonl")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for size in map(int, filter(None, args.sizes.split(","))):
            corpus = grow(args.corpus, size, Path(scratch))
            for command in args.commands.split(","):
                time_s, peak_mb = time_command(command, corpus, args.model)
                print(f"{command}, {size:,} files: {time_s:.1f} s, peak {peak_mb:,.0f} MB", flush=True)
        if args.sweep_files:
            time_sweep(grow(args.corpus, args.sweep_files, Path(scratch)), args.model)


if __name__ == "__main__":
    main()
