"""Time the command line, Python and the page on a 5 s and a 5 min input, beside faster-whisper.

Needs `pip install -e ".[benchmarks]"`, Chromium, and speech in GAMMASCOPE_DATA. Prints a Markdown table.
Both sides run the same weights on the CPU with the same threads, and are told that the speech is English.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import soundfile
import torch
from ctranslate2.converters import TransformersConverter
from make_sets import NOISE, RATE, SPLIT, Sets, join, librispeech
from playwright.sync_api import Page, sync_playwright

from engine import Options, Recognizer
from engine.analysis.scoring import score
from engine.models.names import DEFAULT_MODEL

GAMMASCOPE = Path(sys.executable).with_name("gammascope")
PEER = Path(__file__).with_name("peer.py")
# Resolves once the page has turned busy and then finished drawing.
WATCH_SCREEN = """() => {
    const screen = document.querySelector("#screen");
    window.drawn = new Promise((resolve, reject) => {
        setTimeout(() => reject("The page gave no result in five minutes."), 300000);
        new MutationObserver(changes => {
            const wasBusy = changes.some(change => change.oldValue === "true");
            if (wasBusy && screen.ariaBusy === "false") resolve(screen.dataset.state);
        }).observe(screen, {attributeFilter: ["aria-busy"], attributeOldValue: true});
    });
}"""

Run = tuple[float, str]  # seconds and transcript


@dataclass(frozen=True)
class Input:
    """Copies of one recording, one for each run. They differ in length, so no cache can know them."""

    title: str
    text: str
    paths: list[Path]


def make_inputs(folder: Path) -> list[Input]:
    clips = librispeech(SPLIT)
    short = join([min(clips, key=lambda clip: abs(clip.seconds - 5))])
    long = next(Sets(clips, NOISE, "long0").long())
    inputs = []
    for title, (samples, text), num_runs in (("5 s", short, 3), ("5 min", long, 1)):
        paths = [folder / f"{title} {run}.wav" for run in range(num_runs)]
        for run, path in enumerate(paths):
            soundfile.write(path, np.pad(samples, (0, run + 1)), RATE)
        inputs.append(Input(title, text, paths))
    soundfile.write(folder / "warm-up.wav", short[0], RATE)
    return inputs


def timed(work: Callable[..., str], *args: object) -> Run:
    start = time.perf_counter()
    text = work(*args)
    return time.perf_counter() - start, text


def output(*command: object) -> str:
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout


def report(title: str, inputs: list[Input], run: Callable[[Path], Run]) -> None:
    cells = []
    for each in inputs:
        times_s, texts = zip(*map(run, each.paths), strict=True)
        cells += [f"{median(times_s):.2f}", f"{100 * score(each.text, texts[-1], 'whisper').rate:.1f}"]
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def time_python(model: str, inputs: list[Input], warm_up: Path) -> None:
    recognizer = Recognizer.load(model, "cpu")

    def transcribe(path: Path) -> str:
        return recognizer.transcribe(path, Options(language="en")).text

    transcribe(warm_up)
    report("Python, model loaded: Gammascope", inputs, partial(timed, transcribe))


@contextmanager
def open_page(model: str) -> Iterator[Page]:
    command = [GAMMASCOPE, "serve", "--port", "0", "--device", "cpu", "--model", model]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server,
        sync_playwright() as browsers,
    ):
        try:
            url = next(line.split()[-1] for line in server.stderr if line.startswith("Gammascope is at"))
            browser = browsers.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.goto(url)
            page.wait_for_selector("#screen[data-state=empty][aria-busy=false]", timeout=120_000)
            yield page
        finally:
            server.terminate()


def redraw(page: Page, action: Callable[[], None]) -> Run:
    """From an action until every plot of its result is drawn."""
    page.evaluate(WATCH_SCREEN)
    start = time.perf_counter()
    action()
    if page.evaluate("window.drawn") != "ready":
        raise SystemExit(page.inner_text("#screen"))
    elapsed_s = time.perf_counter() - start
    return elapsed_s, " ".join(page.locator("#after .words span:not(.delete)").all_inner_texts())


def time_page(model: str, inputs: list[Input], warm_up: Path) -> None:
    slides: dict[Path, Run] = {}

    def choose_english() -> None:
        page.click("#language input")
        page.get_by_role("option", name="en", exact=True).click()

    def upload(path: Path) -> Run:
        return redraw(page, partial(page.set_input_files, "#upload input[type=file]", path))

    def upload_and_slide(path: Path) -> Run:
        run = upload(path)
        slides[path] = redraw(page, partial(page.press, "#nu_ms input[type=range]", "ArrowRight"))
        return run

    with open_page(model) as page:
        upload(warm_up)
        redraw(page, choose_english)
        report("Page, upload to result (decodes with and without the guard)", inputs, upload_and_slide)
    report("Page, slider to new plots", inputs, slides.__getitem__)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a Whisper model on Hugging Face")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--only", nargs="+", choices=(parts := ["command", "python", "page"]), default=parts)
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(args.threads)
    torch.set_num_threads(args.threads)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        inputs, warm_up = make_inputs(folder), folder / "warm-up.wav"
        if args.only != ["page"]:
            converter = TransformersConverter(args.model, copy_files=["tokenizer.json"])
            converter.convert(str(folder / "peer"), quantization="int8")

        def peer(*paths: Path) -> Run:
            return json.loads(output(sys.executable, PEER, folder / "peer", args.threads, *paths))

        print(f"{args.model}, {args.threads} threads. Median of 3 runs at 5 s, and one run at 5 min.")
        print("WER is in percent, under Whisper's English normaliser.\n")
        print("| | " + " | ".join(f"{each.title}: seconds | WER" for each in inputs) + " |")
        print("|---|" + "---:|---:|" * len(inputs))
        if "command" in args.only:
            flags = "--model", args.model, "--device", "cpu", "--language", "en"
            report(
                "Command line: Gammascope", inputs, partial(timed, output, GAMMASCOPE, "transcribe", *flags)
            )
            report("Command line: faster-whisper", inputs, partial(timed, lambda path: peer(path)[1]))
        if "python" in args.only:
            time_python(args.model, inputs, warm_up)
            report("Python, model loaded: faster-whisper", inputs, partial(peer, warm_up))
        if "page" in args.only:
            time_page(args.model, inputs, warm_up)


if __name__ == "__main__":
    main()
