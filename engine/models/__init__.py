"""Speech models, the decoder that they share, and loading by name or folder."""
