"""Whisper, in the Hugging Face checkpoint layout."""
