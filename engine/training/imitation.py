"""Teach the encoder to predict a teacher's frames.

A transcript tells a model a few bits a second. A teacher tells it something about every frame.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.models.speech_model import Encoding
from engine.training.teacher import Frames


class Imitation(nn.Module):
    """A map from the student's width to the teacher's, which is trained with the model but not kept in it."""

    def __init__(self, width: int, teacher_width: int) -> None:
        super().__init__()
        self.projection = nn.Linear(width, teacher_width)

    def forward(self, encoding: Encoding, targets: list[Frames]) -> Tensor:
        """Each frame's mean squared error, summed. A pause, whose target is zero, is left out."""
        predicted = self.projection(encoding.frames).float()
        wanted = torch.zeros(predicted.shape)
        for row, frames, length in zip(wanted, targets, encoding.lengths.tolist(), strict=True):
            row[:length] = _stretched(torch.from_numpy(frames), length)
        wanted = wanted.to(predicted.device, non_blocking=True)
        errors = functional.mse_loss(predicted, wanted, reduction="none").mean(-1)
        return (errors * (wanted[..., 0] != 0)).sum()


def _stretched(frames: Tensor, length: int) -> Tensor:
    """The student may have heard the example faster or slower than the teacher did."""
    image = frames[None, :, None].permute(0, 3, 1, 2)  # Channels stay last in memory, which is fastest.
    return functional.interpolate(image, (length, 1), mode="bilinear")[0, :, :, 0].T
