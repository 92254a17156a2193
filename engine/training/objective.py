"""From a batch of speech to the one number that training lowers."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from engine.models.decoder import AttentionEdit
from engine.models.speech_model import Encoding
from engine.models.zipformer.features import PADDING_VALUE, fbank
from engine.models.zipformer.model import Zipformer
from engine.training import losses, spec_augment
from engine.training.examples import Speech
from engine.training.losses import Labels
from engine.training.options import Recipe
from engine.training.schedule import Clock

CONSISTENCY_WEIGHT = 0.2  # relative to CTC's
CONSISTENCY_RAMP_UPDATES = 2000


class Objective(nn.Module):
    """The loss of a training batch. It is a module so that DistributedDataParallel can wrap all of it."""

    def __init__(self, model: Zipformer, recipe: Recipe, cr_ctc: bool) -> None:
        super().__init__()
        self.model, self.recipe, self.cr_ctc = model, recipe, cr_ctc

    def forward(self, speech: Speech, clock: Clock) -> Tensor:
        device, strength = self.model.device, self.recipe.masking
        copies = 2 if self.cr_ctc else 1
        rows = [fbank(torch.from_numpy(waveform).to(device)) for waveform in speech.waveforms]
        lengths = [len(row) for row in rows]
        features = pad_sequence([spec_augment.warp_time(row, strength) for row in rows], True, PADDING_VALUE)
        time_masking = spec_augment.CR_CTC_TIME_MASKING if self.cr_ctc else 1.0
        features = spec_augment.mask(features.repeat(copies, 1, 1), strength, time_masking)

        encoding = self.model.encode_features(features, torch.tensor(lengths * copies, device=device))
        labels = Labels.pad(speech.tokens * copies, device)
        consistency = self.cr_ctc * CONSISTENCY_WEIGHT * min(1.0, clock.update / CONSISTENCY_RAMP_UPDATES)
        return total_loss(self.model, encoding, labels, self.recipe.ctc_weight, consistency) / copies


def total_loss(
    model: Zipformer,
    encoding: Encoding,
    labels: Labels,
    ctc_weight: float,
    consistency_weight: float = 0.0,
    watch: AttentionEdit | None = None,
) -> Tensor:
    """The weighted sum over whichever heads the model has."""
    others = []
    if model.decoder is not None:
        others.append(losses.attention_loss(model, encoding, labels, watch))
    if model.transducer is not None:
        others.append(losses.transducer_loss(model.transducer, encoding, labels))
    if model.ctc is None:
        return torch.stack(others).mean()
    log_probs = model.ctc(encoding.frames)
    ctc = losses.ctc_loss(log_probs, encoding.lengths, labels)
    if consistency_weight:
        ctc = ctc + consistency_weight * losses.consistency_loss(log_probs, encoding.lengths)
    return ctc_weight * ctc + (1 - ctc_weight) * torch.stack(others).mean() if others else ctc
