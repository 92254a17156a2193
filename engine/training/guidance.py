"""Teach the decoder where to look, from where CTC hears each token.

Left alone, a decoder finds the alignment long after CTC does, and a short run may end first.
"""

import torch
from torch import Tensor
from torchaudio.functional import forced_align

from engine.text.tokenizer import BLANK
from engine.training.losses import Labels

TOLERANCE_FRAMES = 2


def guidance_loss(attention: Tensor, log_probs: Tensor, lengths: Tensor, labels: Labels) -> Tensor:
    """The negative log of the weight that heads (batch, head, position, frame) put near each token's frame.

    A token counts as much as CTC, with log-probabilities (batch, frame, token), believes in it.
    """
    # NaN has no best path. Such a batch is skipped for its other losses, and must only get through here.
    frames, beliefs = _spikes(log_probs.detach().float().nan_to_num(), lengths, labels)
    near = (
        torch.arange(attention.shape[-1], device=frames.device) - frames[..., None]
    ).abs() <= TOLERANCE_FRAMES
    weights = (attention * near[:, None]).sum(-1)
    return -((weights + 1e-6).log().mean(1) * beliefs).sum()


def _spikes(log_probs: Tensor, lengths: Tensor, labels: Labels) -> tuple[Tensor, Tensor]:
    """Each label's first frame on the best CTC path, and its probability there, both (batch, position).

    The end token belongs to the last frame, and is as certain as the labels before it.
    """
    frames = (lengths[:, None] - 1).expand_as(labels.tokens).clone()
    beliefs = torch.zeros_like(frames, dtype=log_probs.dtype)
    for row, (num_frames, num_labels) in enumerate(torch.stack([lengths, labels.lengths], 1).tolist()):
        if num_labels:
            tokens = labels.tokens[[row], :num_labels]
            (path,), (scores,) = forced_align(log_probs[[row], :num_frames], tokens, blank=BLANK)
            starts = ((path != BLANK) & (path.diff(prepend=path.new_tensor([BLANK])) != 0)).nonzero()[:, 0]
            frames[row, :num_labels], beliefs[row, :num_labels] = starts, scores[starts].exp()
            beliefs[row, num_labels] = beliefs[row, :num_labels].mean()
    return frames, beliefs
