"""faster-whisper at its fastest: int8, greedy, no timestamps, no fallback, and batched past 30 s.

    peer.py MODEL_FOLDER THREADS FILE...

Prints the seconds and the text of the last file as a JSON list. Files before it warm the model up.
"""

import json
import sys
import time

import soundfile

SETTINGS = {"language": "en", "beam_size": 1, "temperature": 0.0, "without_timestamps": True}


def main(folder: str, threads: str, *paths: str) -> None:
    # CTranslate2 imports these if they are installed. Its users need neither, so it must not pay for them.
    sys.modules["torch"] = sys.modules["transformers"] = None
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    model = WhisperModel(folder, device="cpu", compute_type="int8", cpu_threads=int(threads))
    for path in paths:
        pipeline = BatchedInferencePipeline(model) if soundfile.info(path).duration > 30 else model
        start = time.perf_counter()
        text = "".join(segment.text for segment in pipeline.transcribe(path, **SETTINGS)[0])
    print(json.dumps([time.perf_counter() - start, text]))


if __name__ == "__main__":
    main(*sys.argv[1:])
