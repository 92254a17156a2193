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
            margin = (len(frames) - length) // 2  # The student's convolutions lose a frame at either end.
            row[:length] = torch.from_numpy(frames[margin : margin + length])
        wanted = wanted.to(predicted.device, non_blocking=True)
        errors = functional.mse_loss(predicted, wanted, reduction="none").mean(-1)
        return (errors * (wanted[..., 0] != 0)).sum()
