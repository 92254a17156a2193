import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from app.cli import main
from assets import ROOT
from engine import Options
from engine.audio import SAMPLE_RATE
from engine.corpus import Utterance, read_corpus
from engine.correction.guard.faults import Fault
from engine.training.labelling import label
from engine.transcript import Segment

STRINGS = read_corpus(ROOT / "starter/valid.jsonl").utterances[:3]


def heard_as(segment, style, **listed):
    recognizer = SimpleNamespace(
        model=SimpleNamespace(languages=("en", "de")),
        resolve=lambda _: Options(search="attention"),
        stream=lambda audios, options: (
            SimpleNamespace(segments=[replace(segment, language=options.language)]) for _ in audios
        ),
    )
    (result,) = label(recognizer, [Utterance("row", STRINGS[0].audio, None, **listed)], Options(), style)
    return result


def test_the_manifest_can_be_trained_on(tmp_path, capsys):
    folder = tmp_path / "new audio"
    folder.mkdir()
    for row in STRINGS:
        shutil.copy(row.audio, folder)
    soundfile.write(folder / "silence.wav", np.zeros(SAMPLE_RATE), SAMPLE_RATE)
    (folder / "zero.wav").write_text("not audio")

    assert main(["label", str(folder), "--model", "zipformer-digits", "--style", "lower"]) == 1
    printed = capsys.readouterr()
    assert "zero.wav" in printed.err
    assert "3 windows labelled" in printed.err
    assert "1 left out" in printed.err
    assert "1 recording set aside" in printed.err
    rows = [json.loads(line) for line in printed.out.splitlines()]
    assert [row["text"] for row in rows] == [row.text.lower() for row in STRINGS]
    assert {row["labelled_by"] for row in rows} == {"zipformer-digits"}

    (manifest := tmp_path / "labels.jsonl").write_text(printed.out)
    assert main(["train", "--train", str(manifest), "--valid", str(manifest), "--check"]) == 0
    assert "Training: 3 recordings" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "style", "written", "doubt"),
    [
        ("Mr. O’Neil & I left, well-fed.", "upper", "MISTER O'NEIL AND I LEFT WELL FED", None),
        ("In 1850.", "written", "In 1850.", None),
        ("In 1850.", "lower", "in 1850", "a numeral"),
        ("...", "written", "...", "no words"),
    ],
)
def test_styles(text, style, written, doubt):
    result = heard_as(Segment(0, 1, text, "en"), style)
    assert (result.utterance.text, result.doubt) == (written, doubt)


def test_a_window_with_a_fault_is_doubted_even_if_repaired():
    segment = Segment(0, 1, "One.", faults=(Fault("skip", 0, 1, repaired=True),))
    assert heard_as(segment, "written").doubt == "a fault"


def test_a_row_is_heard_in_the_language_that_it_states():
    assert heard_as(Segment(0, 1, "Eins.", "en"), "written", language="de").row("m")["language"] == "de"
    assert "does not know its language" in heard_as(Segment(0, 1), "written", language="cy").reason


def test_times_count_from_the_start_of_the_file():
    row = heard_as(Segment(0.25, 0.75, "One.", channel=2), "written", start_s=0.5).row("m")
    assert (row["offset"], row["duration"], row["channel"]) == (0.75, 0.5, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([ROOT / "starter/valid.jsonl"], "has a transcript already"),
        ([STRINGS[0].audio, "--model", "zipformer-digits", "--correction", "off"], "checked by the guard"),
    ],
)
def test_refusals(arguments, cause, capsys):
    assert main(["label", *map(str, arguments)]) == 1
    assert cause in capsys.readouterr().err
