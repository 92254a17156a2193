"""Time the small Zipformer's encoder and each search, on a short and a long input.

    python benchmarks/zipformer.py [--device cuda] [--repeats 3] [--exact]

The weights are random, so no download is needed. A search's cost depends on what the model says, so
each head is rigged to write 5 tokens a second, about the rate of read English in 500 word pieces.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from engine.audio import SAMPLE_RATE, Samples
from engine.models.speech_model import Encoding
from engine.models.zipformer.config import PRESETS
from engine.models.zipformer.model import Zipformer
from engine.search.attention import attention_search
from engine.search.batch import Batch
from engine.search.ctc import ctc_search
from engine.search.joint import joint_search
from engine.search.rescore import rescore_search
from engine.search.transducer import transducer_search
from engine.text.symbols import SymbolTable
from engine.text.tokenizer import BLANK

DURATIONS_S = (5, 30)
BEAMS = (1, 4)
FRAMES_PER_TOKEN = 5
CERTAINTY = 12.0  # the scripted token's lead over the others, in logits
SYMBOLS = SymbolTable(("<blk>", *(f"▁{token}" for token in range(1, 500))))
LAST_EXACT_TOKEN = 256  # in bfloat16


class RiggedZipformer(Zipformer):
    """Does all the work of the small model, but its heads read a script from channel 0 of the frames."""

    def __init__(self) -> None:
        super().__init__(replace(PRESETS["small"], use_transducer=True), SYMBOLS)
        self.barred_tokens = (BLANK, self.end_token)
        assert self.ctc is not None
        assert self.transducer is not None
        join = self.transducer.join
        self.ctc.get_submodule("1").register_forward_hook(lambda _, x, logits: _follow_script(x[0], logits))
        self.transducer.joiner.encoder_proj.register_forward_hook(_pass_script_on)
        self.transducer.join = lambda frames, states: _follow_script(frames, join(frames, states))

    def token_limit(self, num_frames: int) -> int:
        return num_frames // FRAMES_PER_TOKEN

    def scripted(self, encoding: Encoding) -> Encoding:
        frames = encoding.frames.clone()
        spikes = frames[:, FRAMES_PER_TOKEN - 1 :: FRAMES_PER_TOKEN, 0]
        frames[..., 0] = BLANK
        spikes.copy_(torch.randint_like(spikes, 3, LAST_EXACT_TOKEN))
        return replace(encoding, frames=frames)


def _follow_script(frames: Tensor, logits: Tensor) -> Tensor:
    script = functional.one_hot(frames[..., 0].long(), logits.shape[-1])
    return logits.tanh() + CERTAINTY * script


def _pass_script_on(_: object, inputs: tuple[Tensor, ...], projected: Tensor) -> Tensor:
    return torch.cat([inputs[0][..., :1], projected[..., 1:]], dim=-1)


def attention(model: Zipformer, encoding: Encoding, beam: int) -> list:
    return attention_search(Batch.prepare(model, encoding), beam)


SEARCHES = {
    "ctc": ctc_search,
    "transducer": transducer_search,
    "rescore": rescore_search,
    "attention": attention,
    "joint": joint_search,
}


def best_ms(work: Callable[[], object], device: torch.device, repeats: int) -> float:
    times_s = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times_s.append(time.perf_counter() - start)
    return 1000 * min(times_s)


def ctc_model(device: str, preset: str) -> Zipformer:
    torch.manual_seed(0)
    return Zipformer(replace(PRESETS[preset], use_attention_decoder=False), SYMBOLS).to(device).eval()


def noise(batch: int, duration_s: float, rng: np.random.Generator) -> list[Samples]:
    """Clips of about that length. As in a bucketed corpus, no two clips or batches have the same one."""
    sizes = SAMPLE_RATE * duration_s * rng.uniform(0.95, 1.15) * rng.uniform(0.9, 1, batch)
    return [0.1 * rng.standard_normal(int(size), np.float32) for size in sizes]


@torch.inference_mode()
def ctc_texts(model: Zipformer, waveforms: Sequence[Tensor]) -> list[str]:
    """From samples on the model's device, through features, to text."""
    return ["".join(SYMBOLS.pieces(best.tokens)) for best in ctc_search(model, model.encode(waveforms))]


def ctc_speed(
    device: str,
    preset: str = "large",
    batch: int = 128,
    duration_s: float = 15,
    repeats: int = 5,
    exact: bool = False,
) -> float:
    """Seconds of audio per second, from samples on the device to text, once each shape has been met."""
    model, rng = ctc_model(device, preset), np.random.default_rng(0)
    if not exact:
        model.speed_up()
    batches = [
        [torch.from_numpy(x).to(device) for x in noise(batch, duration_s, rng)] for _ in range(repeats)
    ]

    def transcribe_all() -> None:
        for waveforms in batches:
            ctc_texts(model, waveforms)

    transcribe_all()
    audio_s = sum(len(waveform) for waveforms in batches for waveform in waveforms) / SAMPLE_RATE
    return 1000 * audio_s / best_ms(transcribe_all, model.device, repeats=1)


def measure(model: RiggedZipformer, duration_s: int, repeats: int) -> dict[str, float]:
    """Milliseconds for each stage. Each runs once beforehand, which also shows that the rigging holds."""
    waveforms = [0.1 * torch.randn(duration_s * SAMPLE_RATE, device=model.device)]
    encoding = model.scripted(model.encode(waveforms))
    times_ms = {"features and encoder": best_ms(partial(model.encode, waveforms), model.device, repeats)}
    for name, search in SEARCHES.items():
        for beam in BEAMS[:1] if search is rescore_search else BEAMS:  # Rescoring never has fewer than 8.
            work = partial(search, model, encoding, beam)
            written, expected = len(work()[0].tokens), model.token_limit(int(encoding.lengths))
            if written != expected:
                raise RuntimeError(f"{name} with beam {beam} wrote {written} tokens instead of {expected}.")
            times_ms[f"{name}, beam {beam}"] = best_ms(work, model.device, repeats)
    return times_ms


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs, of which the fastest counts")
    parser.add_argument("--exact", action="store_true", help="float32, with no approximate speed-up")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    model = RiggedZipformer().to(arguments.device).eval()
    if not arguments.exact:
        model.speed_up()
    columns = [measure(model, duration_s, arguments.repeats) for duration_s in DURATIONS_S]
    print(f"{model.device}, {model.dtype}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print("| Stage | " + " | ".join(f"{duration_s} s of audio, ms" for duration_s in DURATIONS_S) + " |")
    print("|---|" + "---:|" * len(DURATIONS_S))
    for stage in columns[0]:
        print(f"| {stage} | " + " | ".join(f"{column[stage]:.1f}" for column in columns) + " |")


if __name__ == "__main__":
    main()
