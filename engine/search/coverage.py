"""A beam pays for the speech that its γ passes over. Otherwise one that drops a few words ranks higher."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from engine.models.speech_model import SpeechModel
from engine.search.aligned import SPREAD

COST = 1.5  # in nats, for each second
FREE_S = 0.45  # of speech, which one token may take
MOST_S = 2.0  # A longer jump may be a stray peak, and is for the guard to judge.
PUNCTUATION = (*",.?!;:-…，。、？！", "...")  # Attention wanders on these, so they neither pay nor move on.


@dataclass(frozen=True)
class Coverage:
    """Its rows mirror the search's."""

    speech_s: Tensor  # (batch, frame) up to each frame
    reached_s: Tensor  # (row,) the speech up to the last spoken token
    spoken: Tensor  # (token,) 1 for those with a sound of their own, and 0 for the rest
    end_token: int

    @classmethod
    def begin(cls, model: SpeechModel, voiced: Sequence[NDArray[np.bool_]], shape: tuple[int, int]) -> Self:
        """`voiced` marks each utterance's frames of speech. `shape` is the search's (row, frame)."""
        assert model.decoder is not None
        frames = torch.from_numpy(np.stack([np.pad(each, (0, shape[1] - len(each))) for each in voiced]))
        speech_s = frames.to(model.device).cumsum(-1)
        marks = [tokens[0] for tokens in map(model.tokenizer.encode, PUNCTUATION) if len(tokens) == 1]
        spoken = torch.ones(model.decoder.config.vocab_size, device=model.device)
        spoken[[*marks, model.end_token]] = 0
        return cls(speech_s * model.frame_s, spoken.new_zeros(shape[0]), spoken, model.end_token)

    def select(self, utterances: Tensor, rows: Tensor) -> Self:
        return replace(self, speech_s=self.speech_s[utterances], reached_s=self.reached_s[rows])

    def place_s(self, focus: Tensor) -> Tensor:
        """(batch, beam): the speech before the peak of each focus (row, frame)."""
        gamma = functional.avg_pool1d(focus, SPREAD, 1, SPREAD // 2).argmax(-1)
        return self.speech_s.gather(1, gamma.view(len(self.speech_s), -1))

    def charge(self, gains: Tensor, place_s: Tensor) -> Tensor:
        """Gains (row, token) less the cost of a word at each row's place, or of ending there."""
        targets_s = torch.stack([place_s, self.speech_s[:, -1:].expand_as(place_s)]).flatten(1)
        word, ending = (targets_s - self.reached_s - FREE_S).clamp_(0, MOST_S).unbind()
        charged = torch.addcmul(gains, word[:, None], self.spoken, value=-COST)
        charged[:, self.end_token].sub_(ending, alpha=COST)
        return charged

    def advanced(self, parents: Tensor, tokens: Tensor, place_s: Tensor) -> Self:
        """With row i as row parents[i] followed by tokens[i]."""
        reached_s = self.reached_s.take(parents).lerp_(place_s.take(parents), self.spoken.take(tokens))
        return replace(self, reached_s=reached_s)
