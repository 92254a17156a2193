"""Measurements of transcripts and of attention."""
