"""Long work runs as the ordinary command, in a process that outlives the page and the server."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import torch


def start_job(arguments: Sequence[str], console: Path) -> subprocess.Popen[bytes]:
    """Run `gammascope ARGUMENTS` on all cores but one, which stays free for the page.

    `console` gets both of its output streams.
    """
    threads = str(max(1, torch.get_num_threads() - 1))
    with console.open("wb") as output:
        return subprocess.Popen(
            # Without -P, a folder called app in the working directory would be imported in place of ours.
            [sys.executable, "-P", "-m", "app.cli", *arguments],
            env=os.environ | {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, "PYTHONUTF8": "1"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C in the server's terminal does not reach it.
        )
