"""Zipformer (Yao et al., ICLR 2024) with its CTC, transducer and attention heads."""
