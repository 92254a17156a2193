"""Read the corpora that people have, for training and evaluation alike."""

from engine.corpus.reading import read_corpus
from engine.corpus.records import Corpus, SetAside, Utterance

__all__ = ["Corpus", "SetAside", "Utterance", "read_corpus"]
