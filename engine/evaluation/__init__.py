"""Decode a corpus under several settings, and say which is better and how sure that is."""
