from dataclasses import replace

import pytest
import torch

from engine.models.zipformer.config import ZipformerConfig
from engine.models.zipformer.model import Zipformer
from engine.text.symbols import SymbolTable

MINIATURE = ZipformerConfig(
    vocab_size=5,
    use_transducer=True,
    embed_channels=(2, 4, 6),
    downsampling_factor=(1, 4, 2),
    num_encoder_layers=(1, 2, 1),
    encoder_dim=(12, 20, 16),
    encoder_unmasked_dim=(12, 12, 12),
    feedforward_dim=(16, 24, 20),
    num_heads=(2, 3, 2),
    cnn_module_kernel=(7, 3, 5),
    query_head_dim=(4,),
    value_head_dim=(3,),
    pos_head_dim=(2,),
    pos_dim=8,
    decoder_dim=8,
    joiner_dim=10,
    attention_decoder_dim=12,
    attention_decoder_num_layers=1,
    attention_decoder_attention_dim=8,
    attention_decoder_num_heads=2,
    attention_decoder_feedforward_dim=14,
)


@pytest.fixture
def miniature():
    """Builds a seeded model in evaluation mode. Its weights are moved so that no branch is negligible."""

    def build(**changes):
        torch.manual_seed(0)
        symbols = SymbolTable(("<blk>", "<sos/eos>", "<unk>", "▁A", "B"))
        model = Zipformer(replace(MINIATURE, **changes), symbols)
        for parameter in model.parameters():
            parameter.data += 0.1 * torch.randn_like(parameter)
        return model.eval()

    return build
