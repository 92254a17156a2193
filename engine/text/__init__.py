"""Tokenizers and text normalisers."""
