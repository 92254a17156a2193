"""What must hold on a GPU. gpu.py runs these on a real one, and the tests on a simulated one.

Each check yields rows for a table, and raises AssertionError if it fails. Nothing is downloaded.
"""

import copy
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
import torch
from random_whisper import random_whisper

import assets
from engine import Audio, Options, Recognizer, Transcript
from engine.audio import SAMPLE_RATE
from engine.correction.peak_rule import Step
from engine.evaluation.job import evaluate
from engine.evaluation.task import Task
from engine.models.conformer.config import PRESETS as CONFORMERS
from engine.models.conformer.model import Conformer
from engine.models.graphs import Graphs
from engine.models.names import BUNDLED_MODEL
from engine.models.zipformer.config import PRESETS as ZIPFORMERS
from engine.models.zipformer.model import Zipformer
from engine.text.symbols import SymbolTable
from engine.training.job import train
from engine.training.options import TrainOptions
from engine.training.run_folder import RunFolder

Row = tuple[str, str]

STARTER = assets.ROOT / "starter"
LOOP = assets.ROOT / "examples/loop.mp3"  # The bundled model's decoder repeats some of it.
SYMBOLS = SymbolTable(("<blk>", "<sos/eos>", "<unk>", *(f"▁word{token}" for token in range(3, 20))))
LEAST_AGREEMENT = 0.9  # of a trained model's transcripts in half precision; in float32, all must agree
MOST_RELATIVE_ERROR = {torch.float32: 2e-3, torch.float16: 2e-2}


def require(holds: bool, title: str, found: str) -> Row:
    if not holds:
        raise AssertionError(f"{title}: {found}")
    return title, found


def _read(path: Path) -> Audio:
    """`read_audio` gives these formats to FFmpeg, whose wheel is too large to carry to a bare machine."""
    return Audio.from_array(*soundfile.read(path, dtype="float32"))


def _random(family: Callable, config: object, **changes: object) -> Recognizer:
    torch.manual_seed(0)
    model = family(replace(config, vocab_size=len(SYMBOLS), **changes), SYMBOLS)
    return Recognizer("random", model.eval())


_STREAMING = {"causal": True, "chunk_size": (16,), "left_context_frames": (32,)}
_TRANSDUCER = {"use_transducer": True, "use_ctc": False, "use_attention_decoder": False}
MODELS: dict[str, Callable[[], Recognizer]] = {
    "zipformer": partial(Recognizer.load, BUNDLED_MODEL, "cpu", exact=True),
    "transducer": partial(_random, Zipformer, ZIPFORMERS["tiny"], **_STREAMING, **_TRANSDUCER),
    "conformer": partial(_random, Conformer, CONFORMERS["tiny"], num_blocks=2, decoder_layers=2),
    "whisper": partial(random_whisper, "miniature", "cpu", num_tokens=8, languages=("en", "de")),
}


def _decodes(recognizer: Recognizer) -> Iterator[tuple[str, Options]]:
    """Every search that the model has, at its plainest and with all that a beam can take."""
    hotwords = "FIVE SIX" if recognizer.name == BUNDLED_MODEL else "word5 word6"
    for search in recognizer.searches:
        yield f"{search}, greedy", Options(search=search, beam=1, correction="off")
        yield (
            f"{search}, beam with hotwords",
            Options(search=search, beam=3, hotwords=hotwords, coverage="on"),
        )
    if recognizer.model.decoder:
        yield "the paper's rule", Options(correction="paper", beam=2)
        yield "a rule of one's own", Options(correction="rule:onward", beam=1)


def onward(weights: torch.Tensor, step: Step) -> torch.Tensor:
    return weights * (step.frames >= step.previous)


def _moved(cpu: Recognizer, device: str, mode: str) -> Recognizer:
    """Graphs are tried in float32 too, where they have no rounding to hide behind."""
    model = copy.deepcopy(cpu.model).to(device)
    if mode == "graphs":
        model.graphs = Graphs(model.device)
    if mode == "turbo":
        model.speed_up()
    return replace(cpu, model=model)


def check_searches(name: str, device: str, num_clips: int, mode: str) -> Iterator[Row]:
    """Random weights leave many near ties, so in half precision only their tensors are compared."""
    cpu = MODELS[name]().with_rules([onward])
    clips = [cpu.prepare(_read(path)) for path in sorted((STARTER / "valid").iterdir())[:num_clips]]
    gpu, is_rounded = _moved(cpu, device, mode), mode == "turbo"
    yield _compare(f"{name}, {mode}, the encoder", *(_frames(each, clips) for each in (gpu, cpu)), gpu)
    prepared = [gpu.prepare(clip.audio) for clip in clips]
    for about, options in _decodes(cpu):
        title, found = f"{name}, {mode}, {about}", gpu.transcribe(prepared, options)
        if cpu.name == BUNDLED_MODEL or not is_rounded:
            same = sum(
                one.text == other.text
                for one, other in zip(found, cpu.transcribe(clips, options), strict=True)
            )
            least = len(clips) * (LEAST_AGREEMENT if is_rounded else 1)
            yield require(same >= least, title, f"{same} of {len(clips)} as on the CPU")
        if found[0].options.search == "attention":
            pairs = (gpu, prepared[0]), (cpu, clips[0])
            yield _compare(f"{title}, attention", *(_attention(*each, found[0]) for each in pairs), gpu)


def _attention(recognizer: Recognizer, clip: Audio, transcript: Transcript) -> np.ndarray:
    """Of the first layer, which no edit of a near tie can reach."""
    return recognizer.trace(clip, transcript).raw[0]


@torch.inference_mode()
def _frames(recognizer: Recognizer, clips: Sequence) -> np.ndarray:
    waveforms = [torch.from_numpy(clip.audio.samples).to(recognizer.model.device) for clip in clips[:2]]
    encodings = recognizer.model.encode(waveforms).split()
    return torch.cat([each.frames[0, : int(each.lengths)] for each in encodings]).float().cpu().numpy()


def _compare(title: str, found: np.ndarray, expected: np.ndarray, gpu: Recognizer) -> Row:
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected - expected.mean())
    return require(error < MOST_RELATIVE_ERROR[gpu.model.dtype], title, f"{error:.1e} off")


def check_guard(device: str, mode: str) -> Iterator[Row]:
    cpu, gpu = MODELS["zipformer"](), Recognizer.load(BUNDLED_MODEL, device, **{mode: True})
    cpu_loop, loop = (each.prepare(_read(LOOP)) for each in (cpu, gpu))
    right, found = cpu.transcribe(cpu_loop), gpu.transcribe(loop)
    repairs = sum(fault.repaired for fault in found.faults)
    yield require(found.text == right.text and repairs > 0, f"{mode}, the guard", f"{repairs} repaired")
    yield _compare(
        f"{mode}, its attention", _attention(gpu, loop, found), _attention(cpu, cpu_loop, found), gpu
    )
    spikes = " ".join(spike.text for spike in gpu.spikes(loop))
    yield require(spikes == right.text, f"{mode}, CTC's spikes", spikes)


AUDITED = {  # The first lacks the first clip, and the second is of other audio.
    "zipformer": "ZERO SIX ONE TWO",
    "whisper": "word1 and then a good many others of which the model can spell none at all",
}


def check_audit(name: str, device: str) -> Iterator[Row]:
    """Of two windows, so that encodings wait in files."""
    cpu = MODELS[name]()
    first, second = (_read(STARTER / f"valid/00{number}.opus") for number in (5, 1))
    pause = np.zeros(28 * SAMPLE_RATE, np.float32)
    audio = Audio(np.concatenate([first.samples, pause, second.samples]), "two windows")
    audits = [each.audit(audio, AUDITED[name], beam=1) for each in (_moved(cpu, device, "exact"), cpu)]
    found, expected = ([audit.mismatch, *(each.kind for each in audit.findings)] for audit in audits)
    yield require(found == expected and any(found), f"{name}, the audit", " ".join(filter(None, found)))


def check_evaluation(device: str, num_clips: int) -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        corpus, rates = _corpus(Path(scratch), num_clips), []
        for place in ("cpu", device):
            task = Task(
                corpus=corpus, out=Path(scratch, place), model=BUNDLED_MODEL, exact=True, device=place
            )
            rates.append([each.wer for each in evaluate(task).systems])
    yield require(rates[0] == rates[1] != [], "evaluation", f"WER {rates[1]}, and {rates[0]} on the CPU")


RECIPES: dict[str, dict[str, object]] = {
    "zipformer": {"heads": "all", "cr_ctc": True, "decoder_layers": 2},
    "conformer": {"encoder": "conformer", "optimizer": "adam", "decoder_layers": 2},
}


def check_training(name: str, device: str, num_updates: int) -> Iterator[Row]:
    """A run is stopped after its first update and resumed, and its model then loads on a CPU."""
    with TemporaryDirectory() as scratch:
        corpus, folder = str(_corpus(Path(scratch), 3)), RunFolder(Path(scratch, "run"))
        small = {"batch_s": 6, "valid_s": 2, "validations": 1, "average": 1, "max_updates": num_updates}
        options = TrainOptions(
            train=corpus, valid=corpus, out=str(folder.path), device=device, **small, **RECIPES[name]
        )
        states = [train(options, folder.state_file.exists).state, train(options).state]
        first, last = folder.validations()
        Recognizer.load(folder.path, "cpu")
        yield require(states == ["stopped", "finished"], f"{name}, training", " and then ".join(states))
        learnt = last.loss < first.loss and not folder.progress()[-1].skipped_batches
        yield require(learnt, f"{name}, validation loss", f"from {first.loss:.2f} to {last.loss:.2f}")


def _corpus(folder: Path, num_clips: int) -> Path:
    """A folder of recordings, each with its text beside it."""
    (corpus := folder / "corpus").mkdir()
    for number, line in enumerate((STARTER / "valid.jsonl").read_text().splitlines()[:num_clips]):
        row = json.loads(line)
        soundfile.write(corpus / f"{number}.wav", _read(STARTER / row["audio_filepath"]).samples, SAMPLE_RATE)
        (corpus / f"{number}.txt").write_text(row["text"])
    return corpus
