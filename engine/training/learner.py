"""A model with its optimizer and running average: everything that an update changes."""

import math
import random
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_swa_multi_avg_fn

from engine.base.failures import is_out_of_memory
from engine.base.memory import widen_kernel_caches
from engine.base.settings import SettingError
from engine.models.precision import has_native_bfloat16
from engine.runs.distributed import ProcessGroup
from engine.text.symbols import SymbolTable
from engine.training.architectures import Trainable, compile_model, new_model
from engine.training.examples import Speech
from engine.training.objective import Objective
from engine.training.options import TrainOptions
from engine.training.pretrained import load_pretrained, with_tokens
from engine.training.scaled_adam import ScaledAdam
from engine.training.schedule import Clock, Eden

CLIPPING_SCALE = 2.0
ADAM_BETAS, ADAM_MAX_NORM = (0.9, 0.98), 5.0
TRAINED_SCHEDULE_COUNT = 100_000  # past the end of every schedule, where a model being fine-tuned starts


class Learner:
    def __init__(self, options: TrainOptions, tokenizer: SymbolTable, group: ProcessGroup) -> None:
        self.options, self.group = options, group
        self.model = _first_model(options, tokenizer).to(group.device)
        if group.device.type == "cpu" and _bfloat16_pays(self.model):
            widen_kernel_caches()
        self.recipe = options.recipe(self.model.config)
        self.average = AveragedModel(self.model, multi_avg_fn=get_swa_multi_avg_fn())
        if options.compile:
            compile_model(self.model)
        self.eden = Eden(self.recipe.lr)
        self.parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        self.optimizer = (
            torch.optim.Adam(self.parameters, betas=ADAM_BETAS, fused=True)
            if options.optimizer == "adam"
            else ScaledAdam(self.parameters, clipping_scale=CLIPPING_SCALE)
        )
        self.objective = group.share_gradients(Objective(self.model, self.recipe, options.cr_ctc))

    @property
    def best(self) -> Trainable:
        """The averaged model once averaging has begun, and until then the live one."""
        assert isinstance(self.average.module, Trainable)
        return self.average.module if self.average.n_averaged else self.model

    @property
    def lr(self) -> float:
        return self.optimizer.param_groups[0]["lr"]

    def rehearse(self, speech: Speech) -> None:
        """Run a batch forward and back without learning from it, to see now whether it fits in memory."""
        shapers = self.model.shaper_state()
        self._backward(speech, Clock(update=1, epochs_done=0, schedule_count=0))
        self.model.load_shaper_state(shapers)

    def update(self, speech: Speech, clock: Clock, seed: int) -> float | None:
        """Learn from a batch and return its loss, or None if it was skipped for not being finite.

        All randomness comes from `seed`, so a checkpoint needs no generator's state.
        """
        random.seed(seed)
        torch.manual_seed(seed)
        summed = self._backward(speech, clock)
        # Every process holds the same gradients by now, so all of them skip or none does.
        norm = nn.utils.get_total_norm([p.grad for p in self.parameters if p.grad is not None], foreach=True)
        loss, size = torch.stack([summed, norm]).tolist()  # After the step, this would wait for it.
        if not math.isfinite(size):
            return None
        if self.options.optimizer == "adam":
            nn.utils.clip_grads_with_norm_(self.parameters, ADAM_MAX_NORM, norm, foreach=True)
        self.optimizer.param_groups[0]["lr"] = self.eden(clock.update, clock.epochs_done)
        self.optimizer.step()
        return loss

    def add_to_average(self) -> None:
        self.average.update_parameters(self.model)

    def state_dict(self) -> dict[str, Any]:
        """All processes must call this together."""
        return {
            "model": self.model.state_dict(),
            "average": self.average.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "shapers": self.group.gather(self.model.shaper_state()),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.average.load_state_dict(state["average"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.model.load_shaper_state(state["shapers"][self.group.rank % len(state["shapers"])])

    def _backward(self, speech: Speech, clock: Clock) -> Tensor:
        if not self.model.training:
            self.model.train()
        self.model.set_schedule_count(
            TRAINED_SCHEDULE_COUNT if self.options.fine_tune else clock.schedule_count
        )
        self.optimizer.zero_grad()
        device = self.group.device
        try:
            with torch.autocast(device.type, torch.bfloat16, enabled=_bfloat16_pays(self.model)):
                loss = self.objective(speech, clock)
            loss.backward()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            sizes = map(self.options.declared, ("batch_s", "max_clip_s"))
            template = "A batch of {:.0f} s does not fit in the memory of {}; lower {} or {}."
            raise SettingError(template, speech.duration_s, device, *sizes) from error
        return loss.detach()


def _bfloat16_pays(model: Trainable) -> bool:
    if model.device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return model.device.type == "cpu" and model.is_wide and has_native_bfloat16()


def _first_model(options: TrainOptions, tokenizer: SymbolTable) -> Trainable:
    if options.fine_tune:
        model, _ = load_pretrained(options.fine_tune)
        if options.cr_ctc and model.ctc is None:
            raise SettingError(
                "{} needs a CTC head, and {} has none.", options.declared("cr_ctc"), options.fine_tune
            )
        torch.manual_seed(options.seed)
        return with_tokens(model, tokenizer) if options.new_tokens else model
    torch.manual_seed(options.seed)
    return new_model(options, tokenizer)
