"""One side of a comparison, in a process of its own, so that none pays for another's imports.

Prints the seconds that the files took, their texts and the process's peak memory as JSON. Reading the files
is timed, and loading is not. Each peer is greedy, and set as fast as it goes.
"""

import argparse
import json
import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

Transcribe = Callable[[Sequence[str]], list[str]]
RATE = 16_000
THREADS = len(os.sched_getaffinity(0))


def gammascope(model: str, **settings: object) -> Transcribe:
    from engine import Recognizer

    recognizer = Recognizer.load(model, "cpu")
    return lambda paths: [transcript.text for transcript in recognizer.transcribe(paths, **settings)]


def openvino(model: str) -> Transcribe:
    """It takes one recording at a time, and keeps its compiled model for the next start."""
    from openvino_genai import WhisperPipeline

    compiled = f"{model}/compiled-{os.environ.get('OV_CPU_MAX_ISA', 'native')}"
    pipeline = WhisperPipeline(model, "CPU", INFERENCE_NUM_THREADS=THREADS, CACHE_DIR=compiled)
    return lambda paths: [
        pipeline.generate(read(path).tolist(), language="<|en|>", task="transcribe").texts[0]
        for path in paths
    ]


def faster_whisper(model: str) -> Transcribe:
    """No timestamps, no fallback, and the windows of a long recording in batches."""
    # CTranslate2 imports these if they are installed. Its users need neither, so it must not pay for them.
    sys.modules["torch"] = sys.modules["transformers"] = None
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    loaded = WhisperModel(model, device="cpu", compute_type="int8", cpu_threads=THREADS)

    def text(samples) -> str:
        pipeline = BatchedInferencePipeline(loaded) if len(samples) > 30 * RATE else loaded
        segments, _ = pipeline.transcribe(
            samples, "en", beam_size=1, temperature=0.0, without_timestamps=True
        )
        return "".join(segment.text for segment in segments)

    return lambda paths: [text(read(path)) for path in paths]


def sherpa_onnx(model: str) -> Transcribe:
    from sherpa_onnx import OfflineRecognizer

    recognizer = OfflineRecognizer.from_zipformer_ctc(
        f"{model}/model.int8.onnx", f"{model}/tokens.txt", num_threads=THREADS
    )

    def transcribe(paths: Sequence[str]) -> list[str]:
        streams = [recognizer.create_stream() for _ in paths]
        for stream, path in zip(streams, paths, strict=True):
            stream.accept_waveform(RATE, read(path))
        recognizer.decode_streams(streams)
        return [stream.result.text for stream in streams]

    return transcribe


SIDES = {
    "Gammascope": gammascope,
    "OpenVINO": openvino,
    "faster-whisper": faster_whisper,
    "sherpa-onnx": sherpa_onnx,
}


def read(path: str):
    import soundfile

    samples, rate = soundfile.read(path, dtype="float32")
    samples = samples.mean(1) if samples.ndim > 1 else samples
    if rate != RATE:
        import soxr

        samples = soxr.resample(samples, rate, RATE)
    return samples


def peak_mb() -> float:
    """Unlike getrusage's, this peak does not start from the parent's."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("side", choices=SIDES)
    parser.add_argument("model")
    parser.add_argument("files", nargs="+")
    parser.add_argument("--per-call", type=int, default=1, help="files in each call")
    parser.add_argument("--warm-up", help="a file to transcribe first")
    parser.add_argument("--settings", type=json.loads, default={}, help="Gammascope's, as JSON")
    args = parser.parse_args()
    transcribe = SIDES[args.side](args.model, **args.settings)
    if args.warm_up:
        transcribe([args.warm_up])
    calls = [args.files[first : first + args.per_call] for first in range(0, len(args.files), args.per_call)]
    start = time.perf_counter()
    texts = [text for call in calls for text in transcribe(call)]
    print(json.dumps({"seconds": time.perf_counter() - start, "texts": texts, "peak_mb": peak_mb()}))


if __name__ == "__main__":
    main()
