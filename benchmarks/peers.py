"""The peers of each model family, the models converted for them, and the environment that all sides share."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

GAMMASCOPE = sys.executable, "-m", "app.cli"

# Unless told not to, OpenVINO reports each import, and NNCF each compression.
NO_TELEMETRY = dict.fromkeys(
    ("OPENVINO_TELEMETRY_OPTOUT", "NNCF_CI", "HF_HUB_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY"), "1"
)
# ONNX Runtime has no such switch.
AVX2_ONLY = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "CT2_FORCE_CPU_ISA": "AVX2",
    "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OV_CPU_MAX_ISA": "AVX2",
}


@dataclass(frozen=True)
class Peer:
    name: str  # as timed_run.py knows it
    conversion: str  # a command of the peers' environment, or Gammascope's own
    batches_files: bool = False  # whether one call of it can decode several

    def convert(self, model: str, cache: Path, environment: Path) -> Path:
        """The folder of the model in this peer's format. It is made once."""

        def write(draft: Path) -> None:
            name, *words = (word.format(model=model, out=draft) for word in self.conversion.split())
            output(*GAMMASCOPE if name == "gammascope" else [environment / "bin" / name], *words)

        return cached(cache / model.strip("/").replace("/", "--") / self.name.lower(), write)


WHISPER_PEERS = (
    Peer("OpenVINO", "optimum-cli export openvino --model {model} --weight-format int8 {out}"),
    Peer(
        "faster-whisper",
        "ct2-transformers-converter --model {model} --output_dir {out} --quantization int8 "
        "--copy_files tokenizer.json preprocessor_config.json",
    ),
)
ZIPFORMER_PEERS = (Peer("sherpa-onnx", "gammascope export {model} --out {out} --int8", batches_files=True),)


def cached(folder: Path, write: Callable[[Path], None]) -> Path:
    """A folder that appears only once it is whole."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent) as scratch:
            write(draft := Path(scratch, folder.name))
            draft.rename(folder)
    return folder


def output(*command: object) -> str:
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout
