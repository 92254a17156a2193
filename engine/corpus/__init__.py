"""Read the corpora that people have, for training and evaluation alike."""

from pathlib import Path

from engine.corpus.librispeech import read_librispeech
from engine.corpus.nemo import read_nemo
from engine.corpus.records import Corpus, SetAside, Utterance
from engine.errors import InputError

__all__ = ["Corpus", "SetAside", "Utterance", "read_corpus"]


def read_corpus(path: str | Path) -> Corpus:
    """List a NeMo manifest or a LibriSpeech folder without opening its audio.

    A bad row is set aside with its reason. A corpus without one good row raises InputError.
    """
    path = Path(path).expanduser().absolute()
    if not path.exists():
        raise InputError(f"The corpus {path} does not exist.")
    rows = list(read_librispeech(path) if path.is_dir() else read_nemo(path))
    corpus = Corpus(
        utterances=[row for row in rows if isinstance(row, Utterance)],
        set_aside=[row for row in rows if isinstance(row, SetAside)],
    )
    if not rows:
        raise InputError(f"The corpus {path} lists no recordings; give a manifest or a LibriSpeech folder.")
    if not corpus.utterances:
        raise InputError(f"The corpus {path} has no usable row; the first is {corpus.set_aside[0]}")
    return corpus
