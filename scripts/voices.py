"""Synthetic speech for the bundled recordings. Needs `pip install -e ".[voices]"`.

These Piper voices are by Bryce Beattie, trained on public-domain recordings: LJ Speech and LibriVox.
"""

from pathlib import Path

import av
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from engine.audio import SAMPLE_RATE, Audio, Samples

VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}
CODECS = {".mp3": "libmp3lame", ".opus": "libopus"}


class Voice:
    """The same seed and the same series of calls give the same samples on one kind of processor."""

    def __init__(self, name: str, seed: int = 0) -> None:
        paths = [hf_hub_download("rhasspy/piper-voices", VOICES[name] + end) for end in ("", ".json")]
        onnxruntime.set_seed(seed)  # The model draws its own noise, seeded when it is loaded.
        self._piper = PiperVoice.load(*paths)

    def say(self, text: str, speed: float = 1.0) -> Samples:
        """Speak at 16 kHz."""
        sentences = self._piper.synthesize(text, SynthesisConfig(length_scale=1 / speed, volume=0.7))
        samples = np.concatenate([sentence.audio_float_array for sentence in sentences])
        return Audio.from_array(samples, self._piper.config.sample_rate).samples


def silence(duration_s: float) -> Samples:
    return np.zeros(round(duration_s * SAMPLE_RATE), np.float32)


def save(path: Path, samples: Samples, bit_rate: int) -> None:
    """Write MP3 or Opus. The same samples give the same bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", options={"fflags": "+bitexact"}) as file:
        stream = file.add_stream(CODECS[path.suffix], rate=SAMPLE_RATE, layout="mono", bit_rate=bit_rate)
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        file.mux(stream.encode(frame) + stream.encode(None))
