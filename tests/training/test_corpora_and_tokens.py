"""Training on several corpora, and fine-tuning with new tokens."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from app.cli import main
from app.common.flags import to_flags
from engine import InputError, Recognizer
from engine.models.zipformer.config import PRESETS
from engine.text.symbols import SymbolTable
from engine.training.architectures import new_model
from engine.training.data_check import check_data
from engine.training.job import train
from engine.training.pretrained import with_tokens
from engine.training.run_folder import RunFolder


@pytest.fixture
def halves(tones, tmp_path):
    """Two manifests of one name. The second also lists a missing file."""
    rows, paths = tones.read_text().splitlines(), [tmp_path / part / "train.jsonl" for part in ("a", "b, c")]
    missing = json.dumps({"audio_filepath": "gone.wav", "text": "LOW"})
    for path, lines in zip(paths, (rows[:5], [*rows[5:], missing]), strict=True):
        path.parent.mkdir()
        path.write_text("\n".join(lines))
    return tuple(map(str, paths))


def test_several_corpora_are_checked_as_one(options, halves, capsys):
    whole = check_data(options()).train
    for flags in (to_flags(options(train=halves)), ["--train", *halves, "--valid", halves[0]]):
        assert main(["train", "--check", "--format=json", *flags]) == 0
        found = json.loads(capsys.readouterr().out)["train"]
        assert (found["num_kept"], found["kept_s"]) == (whole.num_kept, whole.kept_s)
        assert [row["origin"] for row in found["set_aside"]] == [f"{halves[1]}: train.jsonl line 8"]


def test_a_run_resumes_only_on_all_of_its_corpora_unchanged(options, halves, miniature):
    run = options(train=halves, max_updates=2)
    assert train(run, RunFolder(Path(run.out)).state_file.exists).state == "stopped"
    with pytest.raises(InputError, match=r"with train \S+a/train.jsonl \S+b, c/train.jsonl, not"):
        train(replace(run, train=halves[0]))
    rows = (second := Path(halves[1])).read_text()
    second.write_text(rows.replace("HIGH", "LOW"))
    with pytest.raises(InputError, match="data has changed"):
        train(run)
    second.write_text(rows)
    assert train(run).state == "finished"


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"train": ()}, "must name a corpus"),
        ({"train": ("a", " ")}, "is empty"),
        ({"train": ("a", "./a")}, "twice"),
        ({"train": 3}, "a list of texts"),
        ({"new_tokens": True}, "only with fine_tune"),
    ],
)
def test_bad_settings_are_refused(options, changes, reason):
    with pytest.raises(InputError, match=reason):
        options(**changes).anchored()


@pytest.mark.parametrize("kind", [{"heads": "all"}, {"encoder": "conformer", "decoder_layers": 1}])
@pytest.mark.parametrize("words", [("▁B", "C"), ("▁B", "C", "▁A")])
def test_new_tokens_keep_all_that_the_model_knew(options, miniature, kind, words):
    old = new_model(options(**kind), SymbolTable(("<blank>", "<sos/eos>", "<unk>", "▁A", "▁B")))
    new = with_tokens(old, SymbolTable(("<blk>", "<sos/eos>", "<unk>", *words)))
    before, after = old.state_dict(), new.state_dict()
    changed = [key for key in before if not torch.equal(before[key], after[key])]
    assert {"ctc.1.weight", "decoder.embedding.weight"} <= {*changed}
    for key in changed:
        assert len(after[key]) == 3 + len(words)
        assert after[key][:4].equal(before[key][[0, 1, 2, 4]])
        assert not any(after[key][4].equal(row) for row in before[key])


def test_a_model_is_fine_tuned_on_words_that_it_could_not_spell(options):
    run = options(fine_tune="zipformer-digits", max_updates=2)
    assert "no token for" in str(check_data(run).train.set_aside[0])
    run = replace(run, new_tokens=True)
    folder = RunFolder(Path(run.out))
    assert [train(run, folder.state_file.exists).state, train(run).state] == ["stopped", "finished"]
    assert run.recipe(PRESETS["tiny"]).lr == options().recipe(PRESETS["tiny"]).lr
    assert not folder.data_check().train.set_aside
    assert {"▁LOW", "▁MIDDLE", "▁HIGH"} <= {*Recognizer.load(run.out, "cpu").model.tokenizer.symbols}


def test_only_a_model_of_its_layout_is_fine_tuned_with_the_recipe_of_mini(options):
    from_icefall = replace(PRESETS["small"], encoder_dim=(192,))
    assert options(batch_s=None).recipe(from_icefall).batch_s == 600
    assert options(batch_s=None).recipe(PRESETS["mini"]).batch_s == 48
