"""Synthesise assets/starter: strings of spoken digits, which a tiny model learns in minutes on a CPU."""

import json
import random
from collections.abc import Iterator
from itertools import cycle, islice

import numpy as np
from voices import VOICES, Voice, save, silence

from assets import ROOT
from engine.audio import SAMPLE_RATE

DIGITS = ("ZERO", "ONE", "TWO", "THREE", "FOUR", "FIVE", "SIX", "SEVEN", "EIGHT", "NINE")
SIZES = {"train": 300, "valid": 36}
BIT_RATE = 16_000


def distinct_strings(draw: random.Random) -> Iterator[list[str]]:
    """No string comes twice, so that validation shares none with training."""
    seen = []
    while True:
        digits = draw.choices(DIGITS, k=draw.randint(2, 7))
        if digits not in seen:
            seen.append(digits)
            yield digits


def main() -> None:
    folder, draw = ROOT / "starter", random.Random(0)
    voices = {name: Voice(name) for name in VOICES}
    utterances = zip(distinct_strings(draw), cycle(voices))
    for split, size in SIZES.items():
        lines = []
        for number, (digits, speaker) in enumerate(islice(utterances, size)):
            # Commas make the voice pause, as people do between groups of digits.
            script = " ".join(digit.lower() + draw.choice(("", ",")) for digit in digits).rstrip(",") + "."
            speech = voices[speaker].say(script, speed=draw.uniform(0.8, 1.05))
            before, after = (silence(draw.uniform(0.05, 0.25)) for _ in range(2))
            samples = np.concatenate([before, speech, after])
            name = f"{split}/{number:03d}.opus"
            save(folder / name, samples, BIT_RATE)
            row = {
                "audio_filepath": name,
                "duration": round(len(samples) / SAMPLE_RATE, 3),
                "text": " ".join(digits),
                "speaker": speaker,
            }
            lines.append(json.dumps(row) + "\n")
        (folder / f"{split}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
