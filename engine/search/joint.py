"""Joint search: the attention search, with CTC's opinion of every prefix."""

from collections.abc import Callable

from engine.models.speech_model import Encoding, SpeechModel
from engine.search.aligned import AlignedText
from engine.search.attention import attention_search
from engine.search.batch import Batch
from engine.search.ctc import ctc_log_probs
from engine.search.ctc_prefix import CtcPrefixScorer
from engine.search.hotwords import Hotwords
from engine.search.hypothesis import Hypothesis


def joint_search(
    model: SpeechModel,
    encoding: Encoding,
    beam: int = 1,
    hotwords: Hotwords | None = None,
    on_step: Callable[[], None] = lambda: None,
) -> list[Hypothesis]:
    return list(map(Hypothesis.from_aligned, joint_texts(model, encoding, beam, hotwords, on_step)))


def joint_texts(
    model: SpeechModel, encoding: Encoding, beam: int, hotwords: Hotwords | None, on_step: Callable[[], None]
) -> list[AlignedText]:
    scorer = CtcPrefixScorer(ctc_log_probs(model, encoding), encoding.lengths, beam, model.end_token)
    batch = Batch.prepare(model, encoding, hotwords=hotwords)
    histories = attention_search(batch, beam, fusion=scorer, on_step=on_step)
    return list(map(batch.align, histories))
