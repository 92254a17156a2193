"""ScaledAdam (Yao et al., "Zipformer", ICLR 2024): Adam with steps proportional to each tensor's size."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

SCALE_PERIOD = 4  # steps between updates of a tensor's overall scale
SCALE_LR = 0.1  # learning rate of scales and of one-element tensors, relative to the group's
MIN_RMS, MAX_RMS = 1e-5, 3.0
MAX_SCALE_STEP = 0.1
MAX_SCALAR = 10.0
CLIP_PERIOD = 100  # steps between estimates of the clipping threshold, and norms that each one uses
EARLY_CLIP_STEPS = (10, 20, 40)

State = dict[str, Any]


class ScaledAdam(torch.optim.Optimizer):
    """Adam whose step is multiplied by each tensor's RMS, and which also learns that RMS.

    Tensors with the same number of elements are updated together as the rows of one matrix, whose state is
    kept under the first of them. A step never reads a value back from the device.

    `clipping_scale` limits a group's gradient norm to that multiple of its recent median; gradients that are
    not finite are then dropped. A missing gradient counts as zero.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 0.045,
        betas: tuple[float, float] = (0.9, 0.98),
        eps: float = 1e-8,
        clipping_scale: float | None = None,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "clipping_scale": clipping_scale})

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> float | None:  # type: ignore[override]
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            if batches := _batches(group["params"]):
                self._step_group(group, batches)
        return loss

    def _step_group(self, group: State, batches: list[list[Tensor]]) -> None:
        states = [self.state[batch[0]] for batch in batches]
        for batch, state in zip(batches, states, strict=True):
            if not state:
                state.update(_initial_state(_rows(batch)))
        grads = [
            _rows([torch.zeros_like(p) if p.grad is None else p.grad for p in batch]) for batch in batches
        ]
        if group["clipping_scale"] is not None and states[0]["step"] > 0:
            _clip(grads, states, group["clipping_scale"])
        for batch, grad, state in zip(batches, grads, states, strict=True):
            values = _rows(batch)
            _update(values, grad, state, group)
            torch._foreach_copy_(batch, [row.view_as(p) for row, p in zip(values, batch, strict=True)])


def _batches(params: list[Tensor]) -> list[list[Tensor]]:
    alike = defaultdict(list)
    for param in params:
        if param.requires_grad:
            alike[param.numel(), param.dtype, param.device].append(param)
    return list(alike.values())


def _rows(tensors: list[Tensor]) -> Tensor:
    """A copy of the tensors as one (tensor, element) matrix."""
    return torch.stack([tensor.reshape(-1) for tensor in tensors])


def _rms(rows: Tensor) -> Tensor:
    return rows.square().mean(dim=1, keepdim=True).sqrt()


def _initial_state(values: Tensor) -> State:
    num_tensors, num_elements = values.shape
    return {
        "step": 0,
        "momentum": torch.zeros_like(values),
        "grad_sq": torch.zeros_like(values),
        # A one-element tensor has no scale apart from its value, so a constant stands in for its RMS.
        "rms": _rms(values) if num_elements > 1 else torch.full_like(values, SCALE_LR),
        "scale_grads": values.new_zeros(num_tensors, SCALE_PERIOD),
        "scale_grad_sq": values.new_zeros(num_tensors, 1),
    }


def _clip(grads: list[Tensor], states: list[State], clipping_scale: float) -> None:
    """Scale a group's gradients in place. The history of norms lives in the group's first state."""
    shared, step = states[0], states[0]["step"]
    scaled_norms = [g.norm(dim=1, keepdim=True) * s["rms"] for g, s in zip(grads, states, strict=True)]
    norm = torch.cat(scaled_norms).norm().nan_to_num(nan=torch.inf, posinf=torch.inf)
    if "norms" not in shared:
        shared["norms"] = norm.new_zeros(CLIP_PERIOD)
        shared["threshold"] = torch.full_like(norm, torch.inf)
    shared["norms"][(step - 1) % CLIP_PERIOD] = norm
    if step in EARLY_CLIP_STEPS or step % CLIP_PERIOD == 0:
        count = min(step, CLIP_PERIOD)
        median = shared["norms"][:count].sort().values[2 * (count // 4)]
        # An estimate from few norms is given twice the room.
        shared["threshold"] = median * clipping_scale * (2 if step < CLIP_PERIOD else 1)
    factor = (shared["threshold"] / (norm + 1e-20)).clamp(max=1).nan_to_num(nan=0.0)
    for grad in grads:
        grad.mul_(factor).nan_to_num_(nan=0.0)


def _update(values: Tensor, grad: Tensor, state: State, group: State) -> None:
    """Take one step in place on (tensor, element) `values`."""
    beta1, beta2 = group["betas"]
    is_scalar = values.shape[1] == 1
    scale_step = None if is_scalar else _scale_step(values, grad, state, group)

    grad_sq = state["grad_sq"].mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
    bias_correction = 1 - beta2 ** (state["step"] + 1)
    if bias_correction < 0.99:
        grad_sq = grad_sq / bias_correction
    change = grad.div_(grad_sq.sqrt().add_(group["eps"])).mul_(state["rms"].clamp(min=MIN_RMS) * -group["lr"])
    if scale_step is not None:
        change.addcmul_(values, scale_step)

    values += state["momentum"].lerp_(change, 1 - beta1)
    if is_scalar:
        values.clamp_(-MAX_SCALAR, MAX_SCALAR)
    state["step"] += 1


def _scale_step(values: Tensor, grad: Tensor, state: State, group: State) -> Tensor | None:
    """Record the gradient of each tensor's log-scale; at the end of a period, return its Adam step."""
    periods_done, phase = divmod(state["step"], SCALE_PERIOD)
    scale_grads = state["scale_grads"]
    scale_grads[:, phase] = torch.linalg.vecdot(values, grad)
    if phase < SCALE_PERIOD - 1:
        return None

    rms = state["rms"] = _rms(values)
    beta = group["betas"][1] ** SCALE_PERIOD
    mean_sq = state["scale_grad_sq"].lerp_(scale_grads.square().mean(dim=1, keepdim=True), 1 - beta)
    rate = SCALE_LR * group["lr"] * (1 - beta ** (periods_done + 1)) ** 0.5
    step: Tensor = -rate * scale_grads.sum(dim=1, keepdim=True) / (mean_sq.sqrt() + group["eps"])
    step = step.masked_fill(rms < MIN_RMS, 0).clamp(-MAX_SCALE_STEP, MAX_SCALE_STEP)
    return step.minimum((MAX_RMS - rms) / rms)
