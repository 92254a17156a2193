"""The simulated GPU refuses what a real one would, and catches faults planted in the engine."""

import numpy as np
import pytest
import torch

import assets
from engine import Recognizer
from engine.models.zipformer import encoder, swoosh
from engine.search import attention as search

CLIP = assets.ROOT / "starter/valid/000.opus"


def test_tensors_are_where_they_were_put(gpu):
    host = torch.ones(3, requires_grad=True)
    x = host.to("cuda")
    kept = [x[1:], x + torch.tensor(1), x[torch.tensor([0])], x.new_zeros(2), x.half(), torch.ones(2).to(x)]
    kept += [torch.arange(3, device=x.device), torch.as_tensor(np.ones(2), device="cuda"), x.new_tensor([1])]
    assert {str(each.device) for each in kept} == {"cuda:0"}
    x.sum().backward()
    assert all(each.is_cpu for each in (host, host.grad, x.cpu(), torch.zeros_like(x, device="cpu")))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_mixing_devices_is_refused(gpu, mode):
    with mode():
        x, host = torch.ones(2, device="cuda"), torch.ones(2)
        for fault in (
            lambda: x + host,
            lambda: torch.stack([x[0], host[0]]),
            lambda: host[x.long()],
            lambda: host[0].add_(x[0]),
            lambda: x.index_put_((x.long(),), host),
            lambda: x.gather(0, host.long()),
        ):
            with pytest.raises(AssertionError, match="mixes devices"):
                fault()
        for fault in (x.numpy, lambda: np.asarray(x)):
            with pytest.raises(AssertionError, match="NumPy cannot read"):
                fault()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_capture_can_neither_wait_nor_use_the_host(gpu, mode):
    with mode():
        x = torch.ones(2, dtype=torch.long, device="cuda")
        waits = [x[0].item, x.tolist, x.cpu, x.nonzero, x.unique, torch.cuda.synchronize]
        waits += [lambda: bool(x.any()), lambda: x[x > 0], lambda: x[: x[0]], lambda: x.repeat_interleave(x)]
        for fault in (*waits, lambda: x[[0]], lambda: x.new_tensor([1])):
            fault()
            with pytest.raises(AssertionError, match="inside a capture"), torch.cuda.graph([]):
                fault()


def forget_the_device(code):
    return lambda num_frames, size, _: code(num_frames, size, torch.device("cpu"))


def look_with_numpy(activate):
    return lambda x, curve: activate(x, curve) if np.isfinite(x.numpy()).all() else x


def look_before_stepping(step):
    return lambda *args: step(*args) if args[-1][0].steps.max() >= 0 else None


@pytest.mark.parametrize(
    ("module", "name", "plant", "caught"),
    [
        (encoder, "position_code", forget_the_device, "mixes devices"),
        (swoosh, "_swoosh", look_with_numpy, "NumPy cannot read"),
        (search, "step", look_before_stepping, "waits for the GPU inside a capture"),
    ],
)
def test_a_planted_fault_passes_on_a_cpu_and_is_caught(
    request, monkeypatch, bundled, module, name, plant, caught
):
    monkeypatch.setattr(module, name, plant(getattr(module, name)))
    assert bundled.transcribe(CLIP).text == "ZERO SIX"
    request.getfixturevalue("gpu")
    with pytest.raises(AssertionError, match=caught):
        Recognizer.load("zipformer-digits", turbo=True).transcribe(CLIP)
