"""Time a model on the CPU beside its peers, and the guard beside no correction.

Whisper meets OpenVINO GenAI and faster-whisper. A Zipformer writes greedy CTC text beside sherpa-onnx.
Every side has the same weights and the cores that this process may use, so choose them with taskset.
Whisper is told that the speech is English, and otherwise keeps its defaults. Needs Linux.

Rows:
  clips    the last files of `short`, one call each
  batch    the same in one call
  long     the last files of `long`, and of each --corpus, one call each
  command  a clip of about 5 s from a cold command, loading included
  guard    `reading` with and without the guard
"""

import argparse
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import median

from peers import AVX2_ONLY, GAMMASCOPE, NO_TELEMETRY, WHISPER_PEERS, ZIPFORMER_PEERS, Peer, cached, output

from engine.analysis.scoring import Score, score
from engine.audio import read_duration_s
from engine.corpus import Utterance, read_corpus
from engine.models.finding import find_model
from engine.models.names import DEFAULT_MODEL, full_name

TIMED_RUN = Path(__file__).with_name("timed_run.py")
ROWS = ("clips", "batch", "long", "command", "guard")
RANDOM_ZIPFORMER = "random-zipformer-small"
COLD_STARTS = 5
GUARD_BATCH = 12
PEER_BATCH = 8  # A peer that pads its clips to the longest is slower with more.

Files = tuple[Utterance, ...]


@dataclass(frozen=True)
class Result:
    seconds: float
    wer: float | None = None
    peak_mb: float | None = None


@dataclass(frozen=True)
class Side:
    name: str
    timed_run: tuple[object, ...]  # the command, to be followed by files
    cold_start: tuple[object, ...]  # likewise
    batch_sizes: tuple[int, ...]  # of which the fastest counts, when files may share a call

    def alone(self, files: Files, warm_up: Utterance) -> Result:
        return _run(self.timed_run, files, warm_up, 1)

    def together(self, files: Files, warm_up: Utterance) -> Result:
        runs = (_run(self.timed_run, files, warm_up, size) for size in self.batch_sizes)
        return min(runs, key=lambda run: run.seconds)

    def cold(self, clip: Utterance) -> Result:
        """The first start is not counted, since it fills the caches on disk."""
        times_s = []
        for _ in range(1 + COLD_STARTS):
            start = time.perf_counter()
            output(*self.cold_start, clip.audio)
            times_s.append(time.perf_counter() - start)
        return Result(median(times_s[1:]))


@cache
def _run(command: tuple[object, ...], files: Files, warm_up: Utterance, per_call: int) -> Result:
    flags = f"--warm-up={warm_up.audio}", f"--per-call={per_call}"
    run = json.loads(output(*command, *(each.audio for each in files), *flags))
    scores = (score(each.text, text, "whisper") for each, text in zip(files, run["texts"], strict=True))
    return Result(run["seconds"], 100 * sum(scores, Score("whisper")).rate, run["peak_mb"])


def our_side(model: str, settings: dict[str, object]) -> Side:
    flags = (f"--{name}={value}" for name, value in settings.items())
    return Side(
        "Gammascope",
        (sys.executable, TIMED_RUN, f"--settings={json.dumps(settings)}", "Gammascope", model),
        (*GAMMASCOPE, "transcribe", f"--model={model}", "--device=cpu", *flags),
        (sys.maxsize,),
    )


def peer_side(peer: Peer, model: str, args: argparse.Namespace) -> Side:
    command = args.peers / "bin/python", TIMED_RUN, peer.name, peer.convert(model, args.cache, args.peers)
    return Side(peer.name, command, command, (1, PEER_BATCH) if peer.batches_files else (1,))


def write_random_zipformer(folder: Path) -> None:
    """As a trained head mostly does, this one writes blanks."""
    from zipformer import BLANK, CERTAINTY, ctc_model

    from engine.models.zipformer.checkpoint import export_zipformer

    model = ctc_model("cpu", "small")
    model.get_parameter("ctc.1.bias").data[BLANK] = CERTAINTY
    export_zipformer(model, folder)


def print_row(sides: Sequence[Side], title: str, files: Files, measure: Callable[[Side], Result]) -> None:
    results = [measure(side) for side in sides]
    ours, *peers = (result.seconds for result in results)
    cells = (
        title,
        f"{sum(read_duration_s(each.audio) for each in files):,.0f}",
        *(f"{seconds:.2f}" for seconds in (ours, *peers)),
        f"{min(peers) / ours:.2f}" if peers else "",
        " / ".join(f"{result.wer:.1f}" for result in results if result.wer is not None),
        " / ".join(f"{result.peak_mb:,.0f}" for result in results if result.peak_mb is not None),
    )
    print("|", " | ".join(cells), "|", flush=True)


def time_guard(model: str, settings: dict[str, object], files: Files) -> None:
    """Each batch is decoded both ways in turn, and which way goes first alternates."""
    from engine import Recognizer

    recognizer, times_s = Recognizer.load(model, "cpu"), Counter[str]()
    order = ["off", "guard"]
    for first in range(0, len(files), GUARD_BATCH):
        paths = [each.audio for each in files[first : first + GUARD_BATCH]]
        recognizer.transcribe(paths, **settings)  # builds kernels for both
        for correction in order:
            start = time.perf_counter()
            recognizer.transcribe(paths, correction=correction, **settings)
            times_s[correction] += time.perf_counter() - start
        order.reverse()
    off_s, guard_s = times_s["off"], times_s["guard"]
    print(
        f"\n`reading`: {guard_s:.1f} s with the guard and {off_s:.1f} s without, {guard_s / off_s - 1:+.1%}."
    )


def compare(sides: Sequence[Side], args: argparse.Namespace) -> None:
    warm_up, *short = read_set(args.sets / "short")
    clips, row = tuple(short[-args.clips :]), partial(print_row, sides)
    print(f"| | Audio, s | {', s | '.join(side.name for side in sides)}, s | Lead | WER, % | Peak MB |")
    print("|---|" + "---:|" * (len(sides) + 4), flush=True)
    if "clips" in args.rows:
        row(f"{len(clips)} short clips, one call each", clips, lambda side: side.alone(clips, warm_up))
    if "batch" in args.rows:
        row(f"{len(clips)} short clips in one call", clips, lambda side: side.together(clips, warm_up))
    for folder in (args.sets / "long", *args.corpus) if "long" in args.rows else ():
        files = read_set(folder)[-args.recordings :]
        row(f"{len(files)} of `{folder.name}`", files, partial(Side.alone, files=files, warm_up=warm_up))
    if "command" in args.rows:
        clip = min(clips, key=lambda each: abs(read_duration_s(each.audio) - 5))
        row("One clip from a cold command", (clip,), lambda side: side.cold(clip))


def read_set(folder: Path) -> Files:
    return tuple(read_corpus(folder / "manifest.jsonl").utterances)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("sets", type=Path, help="a folder from make_sets.py")
    add("--peers", type=Path, required=True, help="a virtual environment with requirements-peers.txt")
    add("--cache", type=Path, required=True, help="a folder that keeps the converted models")
    add("--model", default=DEFAULT_MODEL, help=f"a Whisper, a Zipformer, or {RANDOM_ZIPFORMER}")
    add("--rows", nargs="*", choices=ROWS, default=ROWS[:-1], help="with none, only converts the model")
    add("--clips", type=int, default=60, help="how many (default: %(default)s)")
    add("--recordings", type=int, default=2, help="how many of each corpus (default: %(default)s)")
    add("--corpus", type=Path, nargs="+", default=[], help="folders of long recordings with a manifest.jsonl")
    add("--without", nargs="+", default=[], choices=[peer.name for peer in WHISPER_PEERS + ZIPFORMER_PEERS])
    add("--avx2", action="store_true", help="keep every side from AVX-512 and bfloat16; Whisper only")
    return parser.parse_args()


def main() -> None:
    args, threads = parse_arguments(), len(os.sched_getaffinity(0))
    os.environ.update(NO_TELEMETRY | (AVX2_ONLY if args.avx2 else {}), OMP_NUM_THREADS=str(threads))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # A checkout starts as fast as an installed package.
    from engine.models.families import find_family  # PyTorch must start in that environment.

    model = full_name(args.model)
    if model == RANDOM_ZIPFORMER:
        model = str(cached(args.cache / model, write_random_zipformer))
    if find_family(find_model(model)).name == "Whisper":
        peers, settings = WHISPER_PEERS, {"language": "en"}
    elif args.avx2:
        raise SystemExit("ONNX Runtime cannot be held to AVX2, so only Whisper can be timed that way.")
    else:
        peers, settings = ZIPFORMER_PEERS, {"search": "ctc", "beam": 1}
    others = [peer_side(peer, model, args) for peer in peers if peer.name not in args.without]
    print(
        f"{args.model}, threads: {threads}{', AVX2 only' * args.avx2}. The lead is over the fastest peer.\n"
    )
    compare([our_side(model, settings), *others], args)
    if "guard" in args.rows:
        time_guard(model, settings, read_set(args.sets / "reading"))


if __name__ == "__main__":
    main()
