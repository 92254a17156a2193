"""Ctrl-C for commands that can resume."""

import signal
import threading


def stop_on_signal() -> threading.Event:
    """The first Ctrl-C or SIGTERM asks the run to save its state and stop. A second Ctrl-C kills it."""
    asked = threading.Event()

    def ask(*_: object) -> None:
        asked.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    signal.signal(signal.SIGINT, ask)
    signal.signal(signal.SIGTERM, ask)
    return asked
