"""Utterances made ready for the attention decoder."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from engine.models.decoder import Decoder, Memory
from engine.models.ranking import top_k
from engine.models.speech_model import Encoding, Prompt, SpeechModel
from engine.search.aligned import AlignedText
from engine.search.history import NO_ANCHOR, History
from engine.search.hotwords import Hotwords
from engine.search.rule import AttentionHook, Rule


@dataclass(frozen=True)
class Batch:
    model: SpeechModel
    decoder: Decoder
    memory: Memory
    lengths: Tensor  # (batch,) real frames
    prompts: Sequence[Prompt]
    hotwords: Hotwords | None = None

    @classmethod
    def prepare(
        cls,
        model: SpeechModel,
        encoding: Encoding,
        prompts: Sequence[Prompt] | None = None,
        hotwords: Hotwords | None = None,
    ) -> Self:
        if model.decoder is None:
            raise ValueError("The model has no attention decoder.")
        fold = folding_pays(model)
        memory = model.decoder.remember(encoding.frames, encoding.visible, encoding.counts, fold)
        prompts = prompts or [model.prompt()] * len(memory)
        return cls(model, model.decoder, memory, encoding.lengths, prompts, hotwords)

    def __len__(self) -> int:
        return len(self.prompts)

    def align(self, history: History) -> AlignedText:
        return AlignedText(history, self.model.tokenizer, self.model.end_token)

    def select(self, utterances: Sequence[int]) -> Self:
        rows, prompts = self.lengths.new_tensor(utterances), [self.prompts[index] for index in utterances]
        memory, hotwords = self.memory.select(rows), self.hotwords and self.hotwords.select(utterances)
        return replace(self, memory=memory, lengths=self.lengths[rows], prompts=prompts, hotwords=hotwords)

    def replay(
        self,
        tokens: Iterable[Tensor],
        anchors: Iterable[Tensor],
        rule: Rule | None,
        cache: Tensor | None = None,
    ) -> tuple[Tensor, AttentionHook]:
        """Run in one pass the steps that wrote each utterance's tokens, edited from their anchors.

        The states and the hook's queries begin with the prompt, so step i is at `len(prompt) - 1 + i`.
        Given a cache, it fills that and keeps no weights.
        """
        texts, edits = [], []
        for prompt, written, edited in zip(self.prompts, tokens, anchors, strict=True):
            texts.append(torch.cat([written.new_tensor(prompt.tokens), written])[:-1])
            edits.append(functional.pad(edited, (0, 0, 0, 0, len(prompt.tokens) - 1, 0), value=NO_ANCHOR))
        inputs = pad_sequence(texts, batch_first=True).to(self.lengths.device)
        hook = AttentionHook(
            rule, pad_sequence(edits, batch_first=True, padding_value=NO_ANCHOR).to(inputs.device)
        )
        edit = hook if cache is None else hook.edit
        return self.decoder(inputs, self.memory, cache=cache, edit=edit) if inputs.numel() else inputs, hook

    def openings(self, count: int) -> dict[str, float]:
        """The likeliest first pieces of text, and their probabilities, for a batch of one utterance."""
        states = self.decoder(self.lengths.new_tensor([self.prompts[0].tokens]), self.memory)
        barred = self.lengths.new_tensor([*self.model.barred_tokens, *self.model.barred_first_tokens])
        logits = self.decoder.logits(states[0, -1:])[0].float().index_fill(0, barred, -math.inf)
        chances, tokens = (each.tolist() for each in top_k(logits.softmax(-1), count))
        return {self.model.tokenizer.pieces([each])[0]: p for each, p in zip(tokens, chances, strict=True)}

    def force(self, tokens: Sequence[int]) -> AlignedText:
        """A given text, as if the decoder had written it for a batch of one utterance."""
        config, written = self.decoder.config, self.lengths.new_tensor([*tokens, self.model.end_token])
        anchors = written.new_full((len(written), config.num_layers, config.num_heads), NO_ANCHOR)
        states, hook = self.replay([written], [anchors], None)
        steps = slice(-len(written), None)
        log_probs = self.decoder.logits(states[0, steps]).float().log_softmax(-1).gather(1, written[:, None])
        focus = hook.focus(self.model.watched_heads, self.lengths)[steps]
        history = History(written, log_probs[:, 0], anchors, focus, hook.fired()[steps])
        return self.align(history.map(Tensor.cpu).with_frames(int(self.lengths)))


def folding_pays(model: SpeechModel) -> bool:
    """Whether the device does arithmetic so much faster than it reads memory that a search should fold."""
    return model.device.type != "cpu"
