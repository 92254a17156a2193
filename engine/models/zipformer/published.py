"""Short names for icefall's published checkpoints."""

_LIBRISPEECH = "Zengwei/icefall-asr-librispeech-zipformer-"

PUBLISHED = {
    "zipformer-small": _LIBRISPEECH + "small-ctc-attention-decoder-2024-07-09",
    "zipformer-medium": _LIBRISPEECH + "ctc-attention-decoder-2024-07-08",
    "zipformer-large": _LIBRISPEECH + "large-ctc-attention-decoder-2024-05-26",
    "zipformer-large-cr": _LIBRISPEECH + "large-cr-ctc-aed-20241020",
    "zipformer-aishell": "zrjin/icefall-asr-aishell-zipformer-2023-10-24",
    "zipformer-aishell-cr": "MistMoon/icefall-asr-aishell-zipformer-medium-cr-ctc-20250702",
    "zipformer-wenetspeech": "pkufool/icefall-asr-zipformer-wenetspeech-20230615",
}
