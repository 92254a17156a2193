"""Whisper's byte-level vocabulary."""

from collections.abc import Sequence

import tokenizers
from tokenizers.decoders import DecodeStream


class BytePairs:
    def __init__(self, vocabulary: tokenizers.Tokenizer) -> None:
        self._vocabulary = vocabulary

    def pieces(self, tokens: Sequence[int]) -> list[str]:
        stream = DecodeStream(skip_special_tokens=True)
        return [stream.step(self._vocabulary, token) or "" for token in tokens]
