"""List the corpus of assets/models/zipformer-digits: real digits and the starter's synthetic strings.

    python scripts/prepare_digits.py FSDD OUT

FSDD holds the Free Spoken Digit Dataset as two NeMo manifests, train.jsonl and test.jsonl.
"""

import argparse
import json
from pathlib import Path

from assets import ROOT
from engine.corpus import read_corpus


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fsdd", type=Path)
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for split, real_split in {"train": "train", "valid": "test"}.items():
        manifests = [args.fsdd / f"{real_split}.jsonl", ROOT / f"starter/{split}.jsonl"]
        rows = [
            {"audio_filepath": str(utterance.audio), "text": utterance.text, "speaker": utterance.speaker}
            for manifest in manifests
            for utterance in read_corpus(manifest).utterances
        ]
        (args.out / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
