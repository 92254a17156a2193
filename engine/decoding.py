"""From a batch of windows to their segments: encode, search, correct, detokenise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from engine.correction.alignment import align_spoken
from engine.correction.evidence import Evidence
from engine.correction.guard import Verdict
from engine.correction.paper import PaperRule
from engine.correction.track import Track
from engine.correction.voice_evidence import VoiceEvidence
from engine.models.speech_model import Encoding, Prompt, SpeechModel
from engine.options import Options, to_frames
from engine.recording import Window
from engine.search.attention import attention_search
from engine.search.batch import Batch
from engine.search.guarded import repair
from engine.transcript import Segment, timed_words


@dataclass
class Decoding:
    """One pass over some windows with one set of options. Each stage runs only if a later one needs it."""

    model: SpeechModel
    windows: Sequence[Window]
    options: Options
    on_step: Callable[[], None] = lambda: None

    def segments(self) -> list[Segment]:
        if self.options.search != "attention":
            raise NotImplementedError
        return [
            self._from_verdict(*each)
            for each in zip(self.windows, self.prompts, self._verdicts(), strict=True)
        ]

    @cached_property
    def encodings(self) -> list[Encoding]:
        for window in self.windows:
            if window.encoding is None:
                self.on_step()
                window.encoding = self.model.encode([torch.tensor(window.samples, device=self.model.device)])
        return [window.encoding for window in self.windows if window.encoding]

    @cached_property
    def batch(self) -> Batch:
        return Batch.prepare(self.model, Encoding.stack(self.encodings), self.options.language)

    @property
    def prompts(self) -> Sequence[Prompt]:
        return self.batch.prompts

    @cached_property
    def evidence(self) -> list[Evidence]:
        frame_s = self.model.frame_s
        delta, nu = to_frames(self.options.delta_ms, frame_s), to_frames(self.options.nu_ms, frame_s)
        return [
            VoiceEvidence(
                window.voice,
                int(encoding.lengths),
                frame_s,
                self.model.tokenizer,
                prompt.no_speech_probability,
                delta,
                nu,
            )
            for window, encoding, prompt in zip(self.windows, self.encodings, self.prompts, strict=True)
        ]

    def paper_rule(self) -> PaperRule:
        num_layers = self.batch.decoder.config.num_layers
        return PaperRule.configure(self.options, num_layers, self.model.frame_s, self.batch.lengths)

    def _verdicts(self) -> list[Verdict]:
        if self.options.correction == "guard":
            return repair(self.batch, self._uncorrected(), self.evidence, self.options, self.on_step)
        if self.options.correction == "paper":
            tracks = attention_search(self.batch, self.options.beam, self.paper_rule(), on_step=self.on_step)
        else:
            tracks = self._uncorrected()
        return [Verdict(track, each.audit(track)) for track, each in zip(tracks, self.evidence, strict=True)]

    def _uncorrected(self) -> list[Track]:
        key = (self.options.language, self.options.beam)
        if any(key not in window.uncorrected for window in self.windows):
            tracks = attention_search(self.batch, self.options.beam, on_step=self.on_step)
            for window, track in zip(self.windows, tracks, strict=True):
                window.uncorrected[key] = track
        return [window.uncorrected[key] for window in self.windows]

    def _from_verdict(self, window: Window, prompt: Prompt, verdict: Verdict) -> Segment:
        tokens, frame_s = tuple(verdict.track.tokens.tolist()), self.model.frame_s
        pieces = self.model.tokenizer.pieces(tokens)
        times_s = [window.start_s + frame * frame_s for frame in align_spoken(verdict.track.focus, pieces)]
        return Segment(
            window.start_s,
            window.end_s,
            text="".join(pieces).strip(),
            language=prompt.language,
            words=timed_words(pieces, times_s, window.end_s),
            faults=tuple(each.in_seconds(window.start_s, window.end_s, frame_s) for each in verdict.findings),
            tokens=tokens,
            anchors=verdict.track.anchors,
        )
