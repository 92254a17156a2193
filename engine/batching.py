"""How many windows to decode at once."""

import torch

from engine.models.speech_model import SpeechModel
from engine.recording import LONGEST_S

MOST_WINDOWS = 8
CPU_BUDGET_BYTES = 2**31
GPU_SHARE = 0.25  # of its memory; a repair holds a second copy of what it decodes again


def windows_per_batch(model: SpeechModel, beam: int) -> int:
    """As many as keep the decoder's keys and values within a budget, and at least one."""
    if model.decoder is None:
        return MOST_WINDOWS
    config, num_frames = model.decoder.config, round(LONGEST_S / model.frame_s)
    positions = num_frames + beam * model.token_limit(num_frames)
    window_bytes = 2 * config.num_layers * config.attention_width * positions * model.dtype.itemsize
    budget = CPU_BUDGET_BYTES
    if model.device.type == "cuda":
        budget = int(torch.cuda.get_device_properties(model.device).total_memory * GPU_SHARE)
    return max(1, min(MOST_WINDOWS, budget // window_bytes))
