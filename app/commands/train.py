"""Train a Zipformer, or resume a run."""

import argparse
import logging
import signal
import threading

from app.commands.flags import add_flags, from_flags
from engine.training.options import TrainOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, TrainOptions)
    parser.add_argument("--check", action="store_true", help="print the data check, and do not train")


def run(args: argparse.Namespace) -> int:
    options = from_flags(args, TrainOptions)
    if args.check:
        from engine.training.data_check import check_data

        print(check_data(options.anchored()))
        return 0

    from engine.training.job import train

    logging.getLogger("engine.training").addHandler(logging.StreamHandler())
    train(options, should_stop=_stop_on_signal().is_set)
    return 0


def _stop_on_signal() -> threading.Event:
    """The first Ctrl-C or SIGTERM asks the run to save its state and stop. A second Ctrl-C kills it."""
    asked = threading.Event()

    def ask(*_: object) -> None:
        asked.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    signal.signal(signal.SIGINT, ask)
    signal.signal(signal.SIGTERM, ask)
    return asked
