"""What training does differently for a Zipformer and a Conformer: make one, compile it, and export it."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import torch

from engine.base.settings import SettingError
from engine.models.conformer.checkpoint import export_conformer
from engine.models.conformer.config import ConformerConfig
from engine.models.conformer.model import Conformer
from engine.models.filterbank_model import FilterbankModel
from engine.models.zipformer.checkpoint import export_zipformer
from engine.models.zipformer.model import Zipformer
from engine.text.symbols import SOS_EOS, SymbolTable
from engine.training.examples import Speech
from engine.training.options import PRESETS, TrainOptions

Trainable = Zipformer | Conformer


def new_model(options: TrainOptions, tokenizer: SymbolTable) -> Trainable:
    preset = replace(PRESETS[options.encoder][options.preset], vocab_size=len(tokenizer))
    if isinstance(preset, ConformerConfig):
        layers = options.decoder_layers or preset.decoder_layers
        sos_eos_id = tokenizer.symbols.index(SOS_EOS)
        return Conformer(replace(preset, decoder_layers=layers, sos_eos_id=sos_eos_id), tokenizer)
    config = replace(
        preset,
        use_attention_decoder=options.heads in ("attention", "all"),
        use_transducer=options.heads in ("transducer", "all"),
        attention_decoder_num_layers=options.decoder_layers or preset.attention_decoder_num_layers,
    )
    return Zipformer(config, tokenizer)


def rebuilt(model: Trainable, tokenizer: SymbolTable) -> Trainable:
    """An untrained model of the same architecture, for other tokens."""
    size, sos_eos_id = len(tokenizer), tokenizer.symbols.index(SOS_EOS)
    if isinstance(model, Conformer):
        return Conformer(replace(model.config, vocab_size=size, sos_eos_id=sos_eos_id), tokenizer)
    return Zipformer(replace(model.config, vocab_size=size, sos_id=sos_eos_id, eos_id=sos_eos_id), tokenizer)


def calibrate(model: FilterbankModel, sample: Iterable[Speech]) -> None:
    """Set a new Conformer's feature statistics from the louder half of a sample. A Zipformer has none."""
    if isinstance(model, Conformer):
        waveforms = (torch.from_numpy(each) for speech in sample for each in speech.waveforms)
        features = torch.cat([model.features(each[None], [len(each)])[0][0] for each in waveforms])
        # Digital silence lies so far below any sound that it would set the scale, and leave speech flat.
        levels = features.mean(-1)
        model.encoder.global_cmvn.fit(features[levels >= levels.median()])


def compile_model(model: FilterbankModel) -> None:
    if not isinstance(model, Zipformer):
        raise SettingError("{} works only for a Zipformer.", TrainOptions.declared("compile"))
    from engine.models.zipformer.compiling import compile_blocks  # It takes seconds to import.

    compile_blocks(model)


def export_model(model: Trainable, folder: Path) -> None:
    """In WeNet's layout or in icefall's."""
    if isinstance(model, Conformer):
        export_conformer(model, folder)
    else:
        export_zipformer(model, folder)
