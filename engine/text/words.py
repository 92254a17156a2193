"""Words in scripts with and without spaces."""

from collections.abc import Iterable, Sequence

import regex

UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_NEEDS_NO_SPACE = regex.compile(rf"[{UNSPACED_SCRIPTS}\u3000-\u303f\uff00-\uff65]")  # and wide punctuation


def is_spoken(piece: str) -> bool:
    """Whether a piece has a sound of its own. Attention wanders on punctuation, so that is no evidence."""
    return any(character.isalnum() for character in piece)


def group_words(pieces: Sequence[str]) -> list[range]:
    """The pieces of each word. Where a script has no spaces, each token stands as a word."""
    starts, previous = [0], ""
    for index, piece in enumerate(pieces):
        unspaced = is_spoken(piece[:1]) and _touches(previous, piece)
        if previous and (piece[:1].isspace() or unspaced):
            starts.append(index)
        previous = piece or previous
    groups = (range(start, end) for start, end in zip(starts, [*starts[1:], len(pieces)], strict=True))
    return [group for group in groups if any(pieces[index].strip() for index in group)]


def join_words(words: Iterable[str]) -> str:
    text: list[str] = []
    for word in filter(None, words):
        text.append(word if not text or _touches(text[-1], word) else f" {word}")
    return "".join(text)


def _touches(left: str, right: str) -> bool:
    """Whether one word would follow the other with no space between."""
    return bool(_NEEDS_NO_SPACE.search(left[-1:] + right[:1]))
