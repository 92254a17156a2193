"""Print a training manifest for audio that has no text, less what the guard doubts."""

import argparse
import json
import sys
from collections import Counter

from app.commands.decoding import add_decoding_flags, decoding_options, load_recognizer
from app.commands.output import printing
from app.common.wording import count
from engine.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpus", help="a folder of recordings, or a manifest or table that lists them")
    parser.add_argument(
        "--style",
        choices=("written", "upper", "lower"),
        default="written",
        help="as the model writes, or in one case with no punctuation (default: %(default)s)",
    )
    add_decoding_flags(parser)


def run(args: argparse.Namespace) -> int:
    from engine.corpus import SetAside, read_corpus  # slow to import

    options, corpus = decoding_options(args), read_corpus(args.corpus)
    if not (untold := [row for row in corpus.utterances if row.text is None]):
        raise InputError(f"Every recording of {args.corpus} has a transcript already.")
    for row in corpus.set_aside:
        print(row, file=sys.stderr)
    recognizer = load_recognizer(args)

    from engine.training.labelling import label

    num_kept, kept_s, doubts, num_failed = 0, 0.0, Counter[str](), len(corpus.set_aside)
    for result in label(recognizer, untold, options, args.style):
        if isinstance(result, SetAside):
            print(result, file=sys.stderr)
            num_failed += 1
        elif result.doubt:
            doubts[result.doubt] += 1
        else:
            line = result.row(recognizer.name)
            with printing("The manifest"):
                print(json.dumps(line, ensure_ascii=False))
            num_kept, kept_s = num_kept + 1, kept_s + line["duration"]
    left = "".join(f"; {number:,} left out for {doubt}" for doubt, number in doubts.most_common())
    left += f"; {count(num_failed, 'recording')} set aside" * bool(num_failed)
    print(f"{count(num_kept, 'window')} labelled ({kept_s / 60:.1f} min){left}.", file=sys.stderr)
    return int(num_failed > 0)
