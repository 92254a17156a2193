"""ScaledAdam against Adam on the spoken digits: equal updates, batches and schedule, at three rates each.

Runs are kept in the folder given, so the same command carries on after an interruption.
"""

import argparse
from pathlib import Path

from training import train_on_digits

from engine.training.run_folder import RunFolder

RATES = {"scaled-adam": (0.02, 0.04, 0.08), "adam": (0.001, 0.002, 0.004)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--updates", type=int, default=1200)
    args = parser.parse_args()
    print(
        "| Optimizer | Rate | Validation loss | CTC WER, % | Attention WER, % | Minutes |\n"
        + "|---" * 6
        + "|"
    )
    for optimizer, rates in RATES.items():
        for rate in rates:
            out = args.out / f"{optimizer}-{rate}"
            train_on_digits(
                out,
                f"--optimizer={optimizer}",
                f"--lr={rate}",
                f"--max-updates={args.updates}",
                "--validations=2",
            )
            last = RunFolder(out).validations()[-1]
            scores = f"{last.loss:.2f} | {100 * (last.ctc_wer or 0):.1f} | {100 * last.wer:.1f}"
            print(f"| {optimizer} | {rate} | {scores} | {last.elapsed_s / 60:.1f} |", flush=True)


if __name__ == "__main__":
    main()
