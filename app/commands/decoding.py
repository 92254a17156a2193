"""The flags of every command that decodes."""

import argparse
import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import engine
from app.common.flags import add_flags, from_flags
from engine.correction.own_rule import OwnRule, distinct
from engine.errors import InputError
from engine.models.names import BUNDLED_MODEL, DEFAULT_MODEL, DIGITS_ONLY, full_name
from engine.options import Options
from engine.outputs.settings_file import SavedSettings


def add_decoding_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", help=f"name, folder or file, such as small or {BUNDLED_MODEL} (default: {DEFAULT_MODEL})"
    )
    add_hardware_flags(parser)
    parser.add_argument("--exact", action="store_true", help="float32 and no approximate speed-up")
    parser.add_argument(
        "--settings", type=Path, help="a settings file from the page; other flags override it"
    )
    add_flags(parser, Options)


def add_hardware_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: the GPU if there is one)")
    parser.add_argument("--turbo", action="store_true", help="on a GPU, half precision and CUDA graphs")


def add_rule_flag(parser: argparse.ArgumentParser, use: str = "correct with it") -> None:
    parser.add_argument(
        "--rule",
        dest="rule_files",
        action="append",
        default=[],
        metavar="FILE.py[:FUNCTION]",
        help=f"run a file that defines an attention edit of your own, and {use}",
    )


def own_rules(args: argparse.Namespace) -> tuple[OwnRule, ...]:
    """Each file is run once, so that a whole command sees one version of it."""
    if not hasattr(args, "rules"):
        args.rules = distinct(map(OwnRule.load, getattr(args, "rule_files", ())))
    return tuple(args.rules)


def decoding_options(args: argparse.Namespace) -> Options:
    """For a command that decodes in one way, so that a rule is its correction."""
    if len(rules := own_rules(args)) + hasattr(args, "correction") > 1:
        raise InputError("Give one --rule or one --correction; gammascope evaluate compares several.")
    options = given_options(args)
    return replace(options, correction=rules[0].correction) if rules else options


def given_options(args: argparse.Namespace) -> Options:
    return from_flags(args, Options, _saved(args).options)


def model_name(args: argparse.Namespace) -> str:
    return full_name(args.model or _saved(args).model)


def load_recognizer(args: argparse.Namespace) -> "engine.Recognizer":
    """Importing PyTorch is half of a short command, so the hub is asked meanwhile, and no garbage sought."""
    name = model_name(args)
    if name == BUNDLED_MODEL:
        print(DIGITS_ONLY, file=sys.stderr)
    gc.disable()
    from engine.models.finding import find_model

    with ThreadPoolExecutor(1) as pool:
        source = pool.submit(find_model, name)
        from engine.models.loading import load_model
        from engine.recognizer import Recognizer

    gc.freeze()
    gc.enable()
    model = load_model(source.result(), args.device, args.exact, args.turbo)
    return Recognizer.around(name, model).with_rules(own_rules(args))


def _saved(args: argparse.Namespace) -> SavedSettings:
    return SavedSettings.read(args.settings) if args.settings else SavedSettings(DEFAULT_MODEL, Options())
