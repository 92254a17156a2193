"""The `gammascope` command."""

import argparse
import atexit
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import NoReturn

from app.commands import audit, evaluate, export, label, serve, table, trace, train, transcribe, tune
from engine.base.failures import explain

COMMANDS = {
    "serve": serve,
    "transcribe": transcribe,
    "trace": trace,
    "audit": audit,
    "evaluate": evaluate,
    "table": table,
    "tune": tune,
    "label": label,
    "train": train,
    "export": export,
}


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help", "--version")):
        arguments.insert(0, "serve")
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows, a pipe would not be UTF-8.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    args = _parser().parse_args(arguments)
    try:
        return int(COMMANDS[args.command].run(args))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has what it wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails too
        return 141
    except Exception as error:
        if (sentence := explain(error, "flag")) is None:
            raise
        print(sentence, file=sys.stderr)
        return 1


def program() -> NoReturn:
    """`main` as a whole process, which skips taking PyTorch apart: that is a tenth of a short command."""
    status = None

    @atexit.register  # before the command's own, so that it runs after them
    def leave() -> None:
        if status is not None:
            with suppress(OSError):  # The usual exit then reports it.
                for stream in filter(None, (sys.stdout, sys.stderr)):
                    if not stream.closed:  # as it is once a full disk has been reported
                        stream.flush()
                os._exit(status)

    status = main()
    sys.exit(status)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gammascope",
        description="See where a speech recogniser skips or repeats speech, and repair it.",
        epilog="With no command, it serves the page.",
    )
    parser.add_argument("--version", action="version", version=version("gammascope"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        command.add_arguments(commands.add_parser(name, help=command.__doc__, description=command.__doc__))
    return parser


if __name__ == "__main__":
    program()
