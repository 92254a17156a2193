"""Utterances made ready for the attention decoder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from engine.correction.rule import Lens, Rule
from engine.correction.track import NO_ANCHOR
from engine.models.decoder import Cache, Decoder, Memory
from engine.models.speech_model import Encoding, Prompt, SpeechModel


@dataclass(frozen=True)
class Batch:
    model: SpeechModel
    decoder: Decoder
    memory: Memory
    lengths: Tensor  # (batch,) real frames
    prompts: Sequence[Prompt]

    @classmethod
    def prepare(cls, model: SpeechModel, encoding: Encoding, language: str | None = None) -> Self:
        if model.decoder is None:
            raise ValueError("The model has no attention decoder.")
        memory = model.decoder.remember(encoding.frames, encoding.visible)
        return cls(model, model.decoder, memory, encoding.lengths, model.prompts(memory, language))

    def __len__(self) -> int:
        return len(self.prompts)

    def select(self, utterances: Tensor) -> Self:
        prompts = [self.prompts[index] for index in utterances.tolist()]
        return replace(
            self, memory=self.memory.select(utterances), lengths=self.lengths[utterances], prompts=prompts
        )

    def replay(
        self,
        tokens: Sequence[Tensor],
        anchors: Sequence[Tensor],
        rule: Rule | None,
        cache: Cache | None = None,
    ) -> Lens:
        """Run in one pass the steps that wrote these tokens (step,), edited from their anchors.

        There is one entry per beam, an utterance's together. The lens's queries begin with the prompt,
        so step i is query `prompt_length - 1 + i`. Given a cache, it fills that and keeps no weights.
        """
        beam = len(tokens) // len(self)
        prompts = torch.tensor([prompt.tokens for prompt in self.prompts], device=self.lengths.device)
        inputs = torch.cat([prompts.repeat_interleave(beam, 0), pad_sequence(list(tokens), True)], 1)[:, :-1]
        steps = pad_sequence(list(anchors), batch_first=True, padding_value=NO_ANCHOR)
        lens = Lens(rule, functional.pad(steps, (0, 0, 0, 0, prompts.shape[1] - 1, 0), value=NO_ANCHOR))
        if inputs.numel():
            self.decoder(inputs, self.memory, cache=cache, edit=lens if cache is None else lens.edit)
        return lens
