"""Random dropping at rates that follow a schedule. None of it acts outside training."""

import torch
from torch import Tensor

from engine.models.shapers import Schedule, Scheduled


class Drop(Scheduled):
    """Zeroes parts of a tensor, with one draw for each index along `axes`: by default, each utterance."""

    def __init__(self, rate: Schedule | float, axes: tuple[int, ...] = (0,), rescale: bool = False) -> None:
        super().__init__()
        self.rate, self.axes, self.rescale = rate, axes, rescale

    def forward(self, x: Tensor) -> Tensor:
        mask = self.draw(x)
        return x if mask is None else x * mask

    def draw(self, x: Tensor) -> Tensor | None:
        """A mask that broadcasts over `x`, or None if nothing can be dropped."""
        if not self.training or (rate := self.now(self.rate)) == 0:
            return None
        shape = [size if axis in self.axes else 1 for axis, size in enumerate(x.shape)]
        mask = (torch.rand(shape, device=x.device) >= rate).to(x.dtype)
        return mask / (1 - rate) if self.rescale else mask


def add_branch(x: Tensor, branch: Tensor, mask: Tensor | None) -> Tensor:
    """A residual sum, in which a mask from `Drop.draw` may leave the branch out."""
    return x + branch if mask is None else torch.addcmul(x, branch, mask)
