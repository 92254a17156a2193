"""A speech model from its files, ready on its device."""

import hashlib
import logging
import os

import torch
import torch.nn.functional as F

from engine.base.memory import bound_kernel_caches, release_free_memory, reuse_free_memory
from engine.errors import InputError
from engine.models.families import find_family
from engine.models.source import Source
from engine.models.speech_model import SpeechModel


def load_model(
    source: Source,
    device: str | None = None,
    exact: bool = True,
    turbo: bool = False,
) -> SpeechModel:
    """The model in evaluation mode, on the GPU if there is one and no device is named."""
    if exact and turbo:
        raise InputError("Choose exact or turbo: half precision is not exact.")
    bound_kernel_caches()
    reuse_free_memory()
    target = choose_device(device)
    model = find_family(source).load(source)
    model.digest = _digest(model)
    model.to(target).eval()
    if turbo or (target.type == "cpu" and not exact):
        model.speed_up()  # from the stored format, since a copy in float32 would be most of the peak
        release_free_memory()
    else:
        model.float()
    if exact and target.type == "cuda":
        torch.backends.cudnn.allow_tf32 = False  # By default, convolutions round their inputs to 10 bits.
    return model


def _digest(model: SpeechModel) -> str:
    """Of the first values of each weight, which is quick and still tells one checkpoint from the next."""
    digest = hashlib.sha256()
    for weight in model.parameters():
        digest.update(weight.detach().flatten()[:64].float().numpy().tobytes())
    return digest.hexdigest()


def choose_device(name: str | None) -> torch.device:
    """With no name, the GPU if there is one that works, and otherwise the CPU."""
    refusal = InputError(f"The device {name} is not available here; try cpu.")
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError as error:
        raise refusal from error
    if device.type == "cpu":
        return torch.device("cpu")
    if device.type != "cuda" or (name and (device.index or 0) >= torch.cuda.device_count()):
        raise refusal
    try:
        return _try_out(device)
    except RuntimeError as error:
        summary = str(error).partition("\n")[0].rstrip(".")
        cause = f"PyTorch {torch.__version__} cannot run on it ({summary})"
        if name:
            raise InputError(f"The device {name} is not available here: {cause}; try cpu.") from error
        logging.getLogger(__name__).warning("Using the CPU and not the GPU, since %s.", cause)
        return torch.device("cpu")


def _try_out(device: torch.device) -> torch.device:
    """A card that is too old for this PyTorch can still allocate. It fails only when given work."""
    if device.index is None and "LOCAL_RANK" in os.environ:  # Each process of a job tries its own card.
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    ones = torch.ones(1, 8, 8, device=device)
    F.conv1d(ones @ ones, ones).sum().item()
    return ones.device
