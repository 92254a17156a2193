"""Edits of cross-attention that stop a decoder from skipping or repeating speech."""
