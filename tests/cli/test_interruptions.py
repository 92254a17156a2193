"""A full disk or a killed process gives a sentence, and loses no finished work."""

import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from app.cli import main
from assets import ROOT
from engine.evaluation import selection
from engine.evaluation.folder import EvaluationFolder
from engine.models.names import DIGITS_ONLY

resource = pytest.importorskip("resource")

CLIPS = sorted((ROOT / "starter/train").glob("*.opus"))
MODEL = ("--model=zipformer-digits", "--device=cpu")


@pytest.fixture(autouse=True)
def handlers_kept(monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)


@pytest.fixture(autouse=True)
def no_bytecode(monkeypatch):
    """On the full disk, Python would write half of a module's bytecode, and fail on it ever after."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


@contextmanager
def disk_full_at(size_bytes):
    """No file can grow past this size."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def start(*arguments):
    command = [sys.executable, "-m", "app.cli", *arguments, *MODEL]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def corpus(folder, size):
    rows = (json.dumps({"audio": str(clip), "text": "ONE"}) for clip in CLIPS[:size])
    (folder / "corpus.jsonl").write_text("\n".join(rows))
    return str(folder / "corpus.jsonl")


def assert_resumes(arguments, run, size):
    written = (run / "rows-0.jsonl").read_bytes().rpartition(b"\n")[0]
    assert 0 < len(written.splitlines()) < size
    assert main([*arguments, *MODEL]) == 0
    rows = (run / "rows-0.jsonl").read_bytes()
    assert rows.startswith(written)
    assert sorted(json.loads(line)["index"] for line in rows.splitlines()) == list(range(size))


@pytest.mark.parametrize("command", ["evaluate", "tune"])
def test_a_run_on_a_full_disk(command, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(selection, "SHARD_RECORDINGS", 2)
    monkeypatch.setattr("engine.runs.jobs.RESERVE_BYTES", 1000)
    run = tmp_path / "run"
    arguments = [command, corpus(tmp_path, 8), f"--out={run}", "--beta=0.2,0.3"]
    with disk_full_at(7000):
        assert main([*arguments, *MODEL]) == 1
    sentence = f"The run cannot go on: File too large. To resume, repeat the command with --out {run}"
    assert capsys.readouterr().err.splitlines()[-1] == sentence
    assert_resumes(arguments, run, 8)


def test_a_killed_run(tmp_path):
    folder = EvaluationFolder(tmp_path / "run")
    arguments = ["evaluate", corpus(tmp_path, 64), f"--out={folder.path}"]
    with start(*arguments) as process:
        assert f"The run is in {folder.path}\n" in process.stderr
        while process.poll() is None and not folder.progress().done:
            time.sleep(0.005)
        process.kill()
    assert folder.status().state == "interrupted"
    assert_resumes(arguments, folder.path, 64)


def test_transcribing_to_a_full_disk(tmp_path, capsys, monkeypatch):
    with (tmp_path / "out.jsonl").open("w") as out, disk_full_at(1500):
        monkeypatch.setattr(sys, "stdout", out)
        assert main(["transcribe", *map(str, CLIPS[:8]), "--format=jsonl", *MODEL]) == 1
    *whole, _ = (tmp_path / "out.jsonl").read_text().split("\n")
    assert [json.loads(line)["audio"] for line in whole] == list(map(str, CLIPS[: len(whole)])) != []
    sentence = f"The transcript of {CLIPS[len(whole)]} cannot be written: File too large.\n"
    assert capsys.readouterr().err == f"{DIGITS_ONLY}\n{sentence}"


def test_a_terminated_transcription():
    with start("transcribe", *CLIPS, "--format=jsonl") as process:
        lines = [process.stdout.readline()]
        process.terminate()
        lines += process.stdout
        _, sentence = process.stderr
    assert [json.loads(line)["audio"] for line in lines] == list(map(str, CLIPS[: len(lines)]))
    # The signal may fall between writing a line and counting it.
    assert sentence in [f"Stopped, with {len(lines) - late} of 300 files written.\n" for late in (0, 1)]
    assert process.returncode == 130
