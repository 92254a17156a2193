"""Conv-Embed: filterbank frames at 100 Hz in, the first stack's input at 50 Hz out.

Images are (batch, frame, bin, channel), the layout in which convolutions run fastest.
"""

from torch import Tensor, nn

from engine.models.shapers import Balancer, Whiten, ramp, shape_gradient
from engine.models.zipformer.dropping import Drop, add_branch
from engine.models.zipformer.layers import BiasNorm, SwooshL, SwooshR, scaled, valid_frames

MIN_FEATURE_FRAMES = 9
_OUTPUT_BINS = 19


class ChannelsLastConv(nn.Conv2d):
    def forward(self, image: Tensor) -> Tensor:
        return super().forward(image.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class DampGradient(nn.Module):
    """Keeps the first layer's gradient, a sum over every bin of every frame, within half precision."""

    def forward(self, x: Tensor) -> Tensor:
        return shape_gradient(x, lambda _, grad: 0.2 * grad) if self.training else x


class ConvNeXt(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.depthwise_conv = ChannelsLastConv(channels, channels, 7, padding=3, groups=channels)
        self.pointwise_conv1 = ChannelsLastConv(channels, 3 * channels, 1)
        self.activation = SwooshL()
        self.pointwise_conv2 = scaled(ChannelsLastConv(3 * channels, channels, 1), 0.01)
        self.skip = Drop(ramp(0.2, 0.015))
        self.shapers = nn.Sequential(Balancer((0.4, 0.6), (1, 6)), Whiten(5))

    def forward(self, image: Tensor, lengths: Tensor) -> Tensor:
        # Past an utterance's end the kernel must see zeros, as it does when the utterance is alone.
        branch = self.depthwise_conv(image * valid_frames(lengths, image.shape[1])[..., None, None])
        branch = self.pointwise_conv2(self.activation(self.pointwise_conv1(branch)))
        return self.shapers(add_branch(image, branch, self.skip.draw(image)))


class ConvEmbed(nn.Module):
    def __init__(self, channels: tuple[int, ...], width: int) -> None:
        super().__init__()
        first, second, third = channels
        self.conv = nn.Sequential(
            ChannelsLastConv(1, first, 3, padding=(0, 1)),
            DampGradient(),
            Balancer((0.05, 0.95), (0.2, 1)),
            SwooshR(),
            ChannelsLastConv(first, second, 3, stride=2),
            Balancer((0.05, 0.95), (0.2, 4)),
            SwooshR(),
            ChannelsLastConv(second, third, 3, stride=(1, 2)),
            Balancer((0.05, 0.95), (0.2, 4)),
            SwooshR(),
        )
        self.convnext = ConvNeXt(third)
        self.out = nn.Linear(third * _OUTPUT_BINS, width)
        self.whiten = Whiten(ramp(4, 8), strength=0.02)
        self.out_norm = BiasNorm(width)
        self.dropout = Drop(ramp(0.3, 0.1), axes=(0, 2), rescale=True)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Frames (batch, frame, width) and their lengths, for features (batch, frame, 80)."""
        lengths = (lengths - 7) // 2
        image = self.convnext(self.conv(features[..., None]), lengths)
        x = self.whiten(self.out(image.mT.flatten(2)))
        return self.dropout(self.out_norm(x)), lengths
