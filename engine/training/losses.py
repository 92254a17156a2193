"""The training losses. Each is a sum over utterances and positions, as the gradient shapers assume."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torchaudio.functional import rnnt_loss

from engine.models.filterbank_model import FilterbankModel
from engine.models.layers import valid_frames
from engine.models.speech_model import Encoding
from engine.models.zipformer.transducer import Transducer
from engine.text.tokenizer import BLANK

LABEL_SMOOTHING = 0.1
IGNORED = -1
POSITION_BLOCK = 16


@dataclass(frozen=True)
class Labels:
    tokens: Tensor  # (batch, position), padded with blank
    lengths: Tensor  # (batch,)

    @classmethod
    def pad(cls, rows: Sequence[Sequence[int]], device: torch.device, rounded: bool = False) -> Self:
        # The extra blank keeps a batch of empty transcripts from having no positions at all.
        tokens = pad_sequence([torch.tensor([*row, BLANK]) for row in rows], True, BLANK)
        if rounded:
            tokens = functional.pad(tokens, (0, -tokens.shape[1] % POSITION_BLOCK), value=BLANK)
        lengths = torch.tensor([len(row) for row in rows])
        return cls(tokens.to(device, non_blocking=True), lengths.to(device, non_blocking=True))


def ctc_loss(log_probs: Tensor, lengths: Tensor, labels: Labels) -> Tensor:
    """For log-probabilities (batch, frame, token). Labels that cannot fit their frames count as zero."""
    return functional.ctc_loss(
        log_probs.float().transpose(0, 1),
        labels.tokens,
        lengths,
        labels.lengths,
        BLANK,
        "sum",
        zero_infinity=True,
    )


def consistency_loss(log_probs: Tensor, lengths: Tensor) -> Tensor:
    """CR-CTC (Yao et al., 2025): each half of the batch learns the other half's CTC distribution."""
    teacher = log_probs.detach().roll(len(log_probs) // 2, dims=0)
    divergence = functional.kl_div(log_probs.float(), teacher.float(), reduction="none", log_target=True)
    return (divergence.sum(-1) * valid_frames(lengths, log_probs.shape[1])).sum()


def attention_loss(model: FilterbankModel, encoding: Encoding, labels: Labels) -> tuple[Tensor, Tensor]:
    """The decoder's label-smoothed cross-entropy, given the true text.

    Also the cross-attention (batch, head, position, frame) of the heads that γ is read from.
    """
    layers: list[Tensor] = []

    def watch(_: int, weights: Tensor) -> Tensor:
        layers.append(weights)
        return weights

    assert model.decoder is not None
    inputs = functional.pad(labels.tokens[:, :-1], (1, 0), value=model.start_token)
    past_end = torch.arange(inputs.shape[1], device=inputs.device) - labels.lengths[:, None]
    targets = labels.tokens.masked_fill(past_end == 0, model.end_token).masked_fill(past_end > 0, IGNORED)
    states = model.decoder(inputs, model.decoder.remember(encoding.frames, encoding.visible), edit=watch)
    loss = functional.cross_entropy(
        model.decoder.logits(states).float().flatten(0, 1),
        targets.flatten(),
        ignore_index=IGNORED,
        reduction="sum",
        label_smoothing=LABEL_SMOOTHING,
    )
    return loss, torch.stack([layers[layer][:, head] for layer, head in model.watched_heads], 1)


def transducer_loss(transducer: Transducer, encoding: Encoding, labels: Labels) -> Tensor:
    """The full, unpruned loss. Taking one utterance at a time keeps padding out of the joiner's lattice."""
    states = transducer.predictor(functional.pad(labels.tokens, (1, 0), value=BLANK))
    losses = []
    for row, (num_frames, num_labels) in enumerate(
        torch.stack([encoding.lengths, labels.lengths], 1).tolist()
    ):
        logits = transducer(encoding.frames[[row], :num_frames], states[[row], : num_labels + 1]).float()
        if num_labels:
            sizes = encoding.lengths[[row]].int(), labels.lengths[[row]].int()
            losses.append(rnnt_loss(logits, labels.tokens[[row], :num_labels].int(), *sizes, blank=BLANK))
        else:  # torchaudio needs a label. With none, the only path is a blank at every frame.
            losses.append(-logits.log_softmax(-1)[..., BLANK].sum())
    return torch.stack(losses).sum()
