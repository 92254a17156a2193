"""How many windows go through a model at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

import torch

from engine.base.grouping import padded_groups
from engine.models.speech_model import Encoding, SpeechModel
from engine.pipeline.recording import LONGEST_S, Window, recall
from engine.search.batch import folding_pays

ENCODING = "encoding"  # its key in a window's cache
POOLED_BATCHES = 3

CPU_WINDOWS = 32
CPU_DECODED_S = 12 * LONGEST_S  # padded; more frames than these leave the cache from layer to layer
CPU_ENCODED_S = 2 * LONGEST_S  # padded; this bounds memory and the wait to cancel
CPU_BUDGET_BYTES = 2**30

GPU_WINDOWS = 256
GPU_DECODED_S = 64 * LONGEST_S
GPU_ENCODED_S_PER_GIB = 24
GPU_SHARE = 0.2  # of its memory; a repair holds a second copy of what it decodes again


class Timed(Protocol):
    @property
    def duration_s(self) -> float: ...


W = TypeVar("W", bound=Timed)  # a window, or the task of decoding one


def pools(windows: Iterable[W], model: SpeechModel) -> Iterator[list[W]]:
    """The windows in order, a few batches' worth at a time, so that each batch can be of like lengths."""
    most, most_s = (POOLED_BATCHES * limit for limit in _limits(model))
    pool: list[W] = []
    for window in windows:
        pool.append(window)
        if len(pool) == most or sum(each.duration_s for each in pool) >= most_s:
            yield pool
            pool = []
    if pool:
        yield pool


def batches(windows: Sequence[W], model: SpeechModel, beam: int) -> Iterator[list[W]]:
    """The windows in groups to be decoded together."""
    return _by_length(windows, model, _limits(model)[1], windows_per_batch(model, beam))


def windows_per_batch(model: SpeechModel, beam: int) -> int:
    """As many as keep the longest possible search within a budget of memory, and at least one."""
    most, budget = _limits(model)[0], int(_gpu_bytes(model) * GPU_SHARE) or CPU_BUDGET_BYTES
    if model.decoder is None:
        return most
    config, num_frames, size = model.decoder.config, round(LONGEST_S / model.frame_s), model.dtype.itemsize
    projected = 0 if folding_pays(model) else 2 * config.num_layers * config.attention_width
    memory_bytes = num_frames * (config.encoder_width + projected) * size
    step_bytes = (2 * config.num_layers * config.attention_width + num_frames) * torch.float32.itemsize
    return max(1, min(most, budget // (memory_bytes + beam * model.token_limit(num_frames) * step_bytes)))


def encode_windows(
    model: SpeechModel, windows: Sequence[Window], on_step: Callable[[], None] = lambda: None
) -> list[Encoding]:
    """Each window's encoder output, which is computed only once."""
    at_once_s = max(CPU_ENCODED_S, _gpu_bytes(model) / 2**30 * GPU_ENCODED_S_PER_GIB)

    def encode(missing: list[int]) -> list[Encoding]:
        encoded: dict[Window, Encoding] = {}
        for group in _by_length([windows[place] for place in missing], model, at_once_s, GPU_WINDOWS):
            on_step()
            encoding = model.encode([torch.tensor(window.samples, device=model.device) for window in group])
            encoded.update(zip(group, encoding.split(), strict=True))
        return [encoded[windows[place]] for place in missing]

    return recall(windows, [ENCODING] * len(windows), encode)


def forget_encoding(window: Window) -> None:
    window.cache.pop(ENCODING, None)


def _by_length(windows: Sequence[W], model: SpeechModel, most_s: float, most: int) -> Iterator[list[W]]:
    """Groups of at most `most` windows that, padded to their longest, last at most `most_s`."""
    longest_first = sorted(windows, key=lambda window: -window.duration_s)
    return padded_groups(longest_first, lambda window: max(window.duration_s, model.pads_to_s), most_s, most)


def _limits(model: SpeechModel) -> tuple[int, int]:
    """The most windows in a batch, and the most seconds."""
    return (GPU_WINDOWS, GPU_DECODED_S) if _gpu_bytes(model) else (CPU_WINDOWS, CPU_DECODED_S)


def _gpu_bytes(model: SpeechModel) -> int:
    return torch.cuda.get_device_properties(model.device).total_memory if model.device.type == "cuda" else 0
