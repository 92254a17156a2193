"""The command as a process of its own, which ends without Python's usual teardown."""

import subprocess
import sys
from pathlib import Path

import pytest

from assets import ROOT


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="There is no /dev/full to stand for a full disk.")
def test_a_full_disk_gets_one_sentence():
    command = [sys.executable, "-m", "app.cli", "transcribe", "--model=zipformer-digits"]
    with Path("/dev/full").open("w") as full:
        run = subprocess.run(
            [*command, ROOT / "starter/valid/000.opus"],
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
            check=False,
        )
    assert run.returncode == 1
    assert run.stderr.endswith("cannot be written: No space left on device.\n")
