"""From a batch of speech to the one number that training lowers."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from engine.models.filterbank_model import FilterbankModel
from engine.models.speech_model import Encoding
from engine.training import losses, spec_augment
from engine.training.examples import Speech
from engine.training.guidance import guidance_loss
from engine.training.losses import Labels
from engine.training.options import Recipe
from engine.training.schedule import Clock

CONSISTENCY_WEIGHT = 0.2  # relative to CTC's
CONSISTENCY_RAMP_UPDATES = 2000


@dataclass(frozen=True)
class HeadsPass:
    """The weighted loss of whichever heads a model has, and what they saw on the way."""

    loss: Tensor
    log_probs: Tensor | None  # CTC's, (batch, frame, token)
    attention: Tensor | None  # of the decoder's heads that γ is read from, (batch, head, position, frame)


def run_heads(model: FilterbankModel, encoding: Encoding, labels: Labels, ctc_weight: float) -> HeadsPass:
    terms, log_probs, attention = [], None, None
    if model.decoder is not None:
        loss, attention = losses.attention_loss(model, encoding, labels)
        terms.append(loss)
    if model.transducer is not None:
        terms.append(losses.transducer_loss(model.transducer, encoding, labels))
    if model.ctc is not None:
        log_probs = model.ctc(encoding.frames)
        ctc = losses.ctc_loss(log_probs, encoding.lengths, labels)
        terms = [ctc_weight * ctc + (1 - ctc_weight) * other for other in terms] or [ctc]
    return HeadsPass(torch.stack(terms).mean(), log_probs, attention)


def _wants_few_shapes() -> bool:
    """In bfloat16 a CPU compiles a kernel for each shape, which would take a third of an update."""
    return torch.is_autocast_enabled("cpu")


class Objective(nn.Module):
    """The loss of a training batch. It is a module so that DistributedDataParallel can wrap all of it."""

    def __init__(self, model: FilterbankModel, recipe: Recipe, cr_ctc: bool) -> None:
        super().__init__()
        self.model, self.recipe, self.cr_ctc = model, recipe, cr_ctc
        self.copies = 2 if cr_ctc else 1
        self.ctc_weight = 1.0 if model.decoder is None and model.transducer is None else recipe.ctc_weight

    def forward(self, speech: Speech, clock: Clock) -> Tensor:
        encoding = self.model.encode_features(*self._features(speech))
        labels = Labels.pad(speech.tokens * self.copies, self.model.device, _wants_few_shapes())
        heads = run_heads(self.model, encoding, labels, self.ctc_weight)
        loss, log_probs = heads.loss, heads.log_probs
        if self.cr_ctc and log_probs is not None:
            weight = self.ctc_weight * CONSISTENCY_WEIGHT * min(1.0, clock.update / CONSISTENCY_RAMP_UPDATES)
            loss = loss + weight * losses.consistency_loss(log_probs, encoding.lengths)
        if self.recipe.guidance and log_probs is not None and heads.attention is not None:
            loss = loss + self.recipe.guidance * guidance_loss(
                heads.attention, log_probs, encoding.lengths, labels
            )
        return loss / self.copies

    def _features(self, speech: Speech) -> tuple[Tensor, Tensor]:
        """Augmented features (batch, frame, bin) and lengths. CR-CTC's copies share a warp but no mask."""
        device, strength = self.model.device, self.recipe.masking
        samples = pad_sequence([torch.from_numpy(waveform) for waveform in speech.waveforms], True)
        sizes = [len(waveform) for waveform in speech.waveforms]
        features, lengths = self.model.features(samples.to(device, non_blocking=True), sizes)
        for row, length in zip(features, lengths.tolist(), strict=True):
            row[:length] = spec_augment.warp_time(row[:length], strength)
        time_masking = spec_augment.CR_CTC_TIME_MASKING if self.cr_ctc else 1.0
        features = spec_augment.mask(features.repeat(self.copies, 1, 1), strength, time_masking)
        if _wants_few_shapes():
            length = features.shape[1]
            features = functional.pad(features, (0, 0, 0, self.model.rounded_length(length) - length))
        return features, lengths.repeat(self.copies)
