"""Whisper's audio encoder."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional

from engine.models.attention import Attention


@dataclass(frozen=True)
class EncoderConfig:
    num_bins: int
    num_frames: int
    num_layers: int
    num_heads: int
    width: int
    hidden_width: int


class EncoderLayer(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.self_norm = nn.LayerNorm(config.width)
        self.self_attention = Attention(config.width, config.width, config.width, config.num_heads, False)
        self.feed_forward_norm = nn.LayerNorm(config.width)
        self.expand = nn.Linear(config.width, config.hidden_width)
        self.contract = nn.Linear(config.hidden_width, config.width)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.self_attention(self.self_norm(x))
        return x + self.contract(functional.gelu(self.expand(self.feed_forward_norm(x))))


class Encoder(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config = config
        self.conv1 = nn.Conv1d(config.num_bins, config.width, 3, padding=1)
        self.conv2 = nn.Conv1d(config.width, config.width, 3, stride=2, padding=1)
        self.positions = nn.Embedding(config.num_frames, config.width)
        self.layers = nn.Sequential(*(EncoderLayer(config) for _ in range(config.num_layers)))
        self.norm = nn.LayerNorm(config.width)

    def forward(self, features: Tensor) -> Tensor:
        """Features (batch, bin, 2 × frame) to frames (batch, frame, width)."""
        x = functional.gelu(self.conv2(functional.gelu(self.conv1(features)))).mT
        return self.norm(self.layers(x.contiguous() + self.positions.weight[: x.shape[1]]))
