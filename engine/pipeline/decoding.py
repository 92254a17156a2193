"""From a batch of windows to their segments: encode, search, correct, detokenise."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

from engine.correction.guard.ctc_evidence import CtcEvidence
from engine.correction.guard.driver import MAX_REPAIRS, AuditedText, guard, run_guards
from engine.correction.guard.evidence import Evidence, Span, Steer
from engine.correction.guard.speech_map import SpeechMap
from engine.correction.guard.steering import Steering, SteeringPlan
from engine.correction.guard.voice_evidence import VoiceEvidence
from engine.correction.guard.witness import Hearing
from engine.correction.own_rule import OwnRule
from engine.correction.paper import PaperRule
from engine.correction.peak_rule import CheckedRule, PeakRule
from engine.models.speech_model import Encoding, Prompt, SpeechModel
from engine.options import Options, to_frames
from engine.pipeline.batching import encode_windows, forget_encoding, windows_per_batch
from engine.pipeline.languages import detects_language, map_languages
from engine.pipeline.prompts import Prompter, is_quiet
from engine.pipeline.recording import SHORTEST_S, Window, recall
from engine.pipeline.segments import audited_segment, continued, plain_segment
from engine.search.aligned import AlignedText
from engine.search.attention import Search, run_searches
from engine.search.batch import Batch
from engine.search.ctc import align, collapse, ctc_log_probs, ctc_search
from engine.search.hotwords import LEAST_BEAM
from engine.search.hypothesis import Hypothesis
from engine.search.joint import joint_search, joint_texts
from engine.search.rescore import rescore_search
from engine.search.transducer import transducer_search
from engine.transcript import Segment

NUM_OPENINGS = 8  # first tokens, among which a lone word may have other spellings

T = TypeVar("T")


@dataclass(frozen=True)
class Prompted:
    window: Window
    prompt: Prompt


@dataclass(frozen=True)
class Decoding:
    """One model with one set of options. What a stage can reuse, it keeps on the window through `recall`."""

    model: SpeechModel
    options: Options
    on_step: Callable[[], None] = lambda: None
    own_rule: OwnRule | None = None  # the one that the options name

    @property
    def beam(self) -> int:
        return max(self.options.beam or self.model.default_beam, LEAST_BEAM if self.options.hotwords else 1)

    @cached_property
    def prompter(self) -> Prompter:
        return Prompter.of(self.model, self.options)

    def segments(self, batch: Sequence[Prompted]) -> list[Segment]:
        uncorrected: dict[str | None, Callable[..., list[Hypothesis]]] = {
            "ctc": ctc_search,
            "rescore": partial(rescore_search, on_step=self.on_step),
            "joint": partial(joint_search, on_step=self.on_step),
            "transducer": transducer_search,
        }
        self.on_step()
        if search := uncorrected.get(self.options.search):
            segments: list[Segment] = []
            for group in self._groups(batch):
                hotwords = self.prompter.hotwords([each.prompt for each in group])
                found = search(self.model, self._encoding(group), self.beam, hotwords=hotwords)
                segments += map(partial(plain_segment, self.model), (each.window for each in group), found)
            return segments
        return list(map(self._whole_segment, batch, self._audited(batch)))

    def languages(self, windows: Sequence[Window], usual: Sequence[str | None]) -> list[str | None]:
        """Each window's own, given the one that is spoken around it."""
        if not detects_language(self.model):
            return list(usual)
        maps = map_languages(self.model, windows, self.on_step)
        return [each.language(around) for each, around in zip(maps, usual, strict=True)]

    def first_pass(self, batch: Sequence[Prompted], cut_runaways: bool = True) -> list[AlignedText]:
        """The uncorrected decodes. The windows keep them, since no setting of the correction changes them."""

        def search(group: Sequence[Prompted]) -> Search:
            prepared, voiced = self.prepare(group), None
            if self.options.coverage == "on":
                lengths = zip(group, prepared.lengths.tolist(), strict=True)
                voiced = [each.window.voice.in_frames(n, self.model.frame_s) for each, n in lengths]
            return Search(prepared, self.beam, voiced=voiced, cut_runaways=cut_runaways)

        keys = [(self.options.uncorrected, each.prompt, cut_runaways) for each in batch]
        windows = [each.window for each in batch]
        return recall(windows, keys, lambda missing: self._run(search, [batch[place] for place in missing]))

    def prepare(self, batch: Sequence[Prompted], unpooled: bool = False) -> Batch:
        encoding, prompts = self._encoding(batch), [each.prompt for each in batch]
        encoding = encoding.unpooled() if unpooled else encoding
        return Batch.prepare(self.model, encoding, prompts, self.prompter.hotwords(prompts))

    def evidence(self, each: Prompted, jointly: bool = True) -> Evidence:
        """Without `jointly`, a CTC head speaks for itself, which needs no decode."""
        encoding, language, frame_s = self._encoding([each]), each.prompt.language, self.model.frame_s
        delta, nu = (to_frames(ms, frame_s) for ms in (self.options.delta_ms, self.options.nu_ms))
        room = self.model.room(int(encoding.lengths), each.prompt)
        speech = SpeechMap(each.window.voice, int(encoding.lengths), frame_s, delta, nu, language, room)
        if self.model.ctc is not None:
            return self._ctc_evidence(each, encoding, speech, jointly)
        if is_quiet(each.window):
            openings = recall(
                [each.window], [each.prompt], lambda _: [self.prepare([each]).openings(NUM_OPENINGS)]
            )
            speech = replace(speech, openings=openings[0])
        if not language or not self._may_switch(each):
            return VoiceEvidence(speech)
        foreign_s = map_languages(self.model, [each.window], self.on_step)[0].foreign_s(language)
        return VoiceEvidence(
            speech, [(round(start / frame_s), round(end / frame_s)) for start, end in foreign_s]
        )

    def peak_rule(self, batch: Batch) -> PeakRule:
        given = self.options, batch.decoder.config.num_layers, self.model.frame_s, batch.lengths
        if self.options.correction == "paper":
            return PaperRule.configure(*given)
        return CheckedRule.configure(*given, own=self.own_rule)

    def steering(self, batch: Batch, plans: Sequence[SteeringPlan], releases: Sequence[int]) -> Steering:
        layers = self.options.layer_indices(batch.decoder.config.num_layers)
        return Steering.along(plans, releases, layers, self.options.beta, batch.lengths)

    @property
    def _repairs(self) -> bool:
        return self.options.correction == "guard" and self.options.layers != ()

    def _encoding(self, batch: Sequence[Prompted]) -> Encoding:
        return Encoding.stack(encode_windows(self.model, [each.window for each in batch], self.on_step))

    def _ctc_evidence(
        self, each: Prompted, encoding: Encoding, speech: SpeechMap, jointly: bool
    ) -> CtcEvidence:
        log_probs = ctc_log_probs(self.model, encoding)[0].cpu()
        best = collapse(log_probs.argmax(-1).tolist())
        if jointly and self.first_pass([each])[0].written != list(best.tokens):
            hotwords = self.prompter.hotwords([each.prompt])
            search = partial(joint_texts, self.model, encoding, self.beam, hotwords, self.on_step)
            key = "joint", self.options.uncorrected, each.prompt
            (joint,) = recall([each.window], [key], lambda _: search())
            if joint.ended and (heard := align(log_probs, joint.written)):
                return CtcEvidence(speech, log_probs, heard.tokens, heard.frames, joint)
        return CtcEvidence(speech, log_probs, best.tokens, best.frames)

    def _groups(self, items: Sequence[T]) -> list[Sequence[T]]:
        """Coarse rounding would let windows sway each other, so then each has tensors of its own."""
        return [[each] for each in items] if self.model.rounds_coarsely else [items]

    def _run(self, search: Callable[[Sequence[T]], Search], items: Sequence[T]) -> list[AlignedText]:
        """Each item's text. `search` sets up the search for a group of them."""
        searches = list(map(search, self._groups(items)))
        histories = run_searches(searches, self.on_step, eager=self.own_rule is not None)
        return list(map(searches[0].batch.align, histories))

    def _audited(self, batch: Sequence[Prompted]) -> list[AuditedText]:
        texts, evidence = self._searched(batch), list(map(self.evidence, batch))

        def listen(spans: list[tuple[int, Span]]) -> list[Hearing]:
            return self._listen([(batch[index], texts[index].num_frames, span) for index, span in spans])

        def steered(requests: Sequence[tuple[int, Steer]]) -> Search:
            faulty, plans = (
                self.prepare([batch[i] for i, _ in requests]),
                [evidence[i].plan for i, _ in requests],
            )
            steering = self.steering(faulty, plans, [each.release for _, each in requests])
            return Search(
                faulty, self.beam, steering, [each.start for _, each in requests], cut_runaways=True
            )

        def steer(requests: Mapping[int, Steer]) -> list[AlignedText]:
            return self._run(steered, list(requests.items()))

        budget = MAX_REPAIRS if self._repairs else 0
        return run_guards([guard(*each, budget) for each in zip(texts, evidence, strict=True)], listen, steer)

    def _searched(self, batch: Sequence[Prompted]) -> list[AlignedText]:
        """The decodes that the guard starts from, or only reports on."""

        def edited(group: Sequence[Prompted]) -> Search:
            # The rule takes the peak of every frame, and pooled padding would seem higher than it is.
            prepared = self.prepare(group, unpooled=True)
            return Search(prepared, self.beam, self.peak_rule(prepared))

        if self.options.edits_every_step:
            return self._run(edited, batch)
        texts = self.first_pass(batch)
        if self._repairs:
            return texts
        runaways = [each for each, text in zip(batch, texts, strict=True) if text.is_runaway]
        whole = iter(self.first_pass(runaways, cut_runaways=False))
        return [next(whole) if text.is_runaway else text for text in texts]

    def _listen(self, requests: Sequence[tuple[Prompted, int, Span]]) -> list[Hearing]:
        """Each span is encoded afresh: a slice of the window's frames would still carry its neighbours."""
        frame_s, least = self.model.frame_s, round(SHORTEST_S / self.model.frame_s) + 1
        starts = [max(min(start, end - least), 0) for _, _, (start, end) in requests]
        crops = []
        for start, (each, _, (_, end)) in zip(starts, requests, strict=True):
            crop, language = (
                each.window.excerpt(start * frame_s, max(end, least) * frame_s),
                each.prompt.language,
            )
            if self._may_switch(each):
                (language,) = self.languages([crop], [language])
            crops.append(Prompted(crop, self.prompter.for_witness(crop, language)))
        # A witness that is pressed to cover the speech would find words in a breath.
        witness = replace(self, options=replace(self.options, coverage="off"))
        size = windows_per_batch(self.model, self.beam)
        texts = [
            text for at in range(0, len(crops), size) for text in witness.first_pass(crops[at : at + size])
        ]
        for each_crop in crops:
            forget_encoding(each_crop.window)  # Its text is kept, which is far smaller.
        return [
            Hearing(replace(text, history=text.history.with_frames(num_frames, start)), crop.prompt.language)
            for text, crop, start, (_, num_frames, _) in zip(texts, crops, starts, requests, strict=True)
        ]

    def _may_switch(self, each: Prompted) -> bool:
        """Whoever names a language that the window does not hold at all wants it in that language."""
        named = self.options.language
        return detects_language(self.model) and (
            not named or map_languages(self.model, [each.window], self.on_step)[0].has(named)
        )

    def _whole_segment(self, each: Prompted, audited: AuditedText) -> Segment:
        """A decoder has room for only so many tokens. The speech after them goes on in a new window."""
        text, window = audited.text, each.window
        limit = self.model.room(text.num_frames, each.prompt)
        if self._repairs and (not text.ended or len(text.tokens) > limit):
            last = max((steps.start for steps in text.words if steps.start < limit), default=0)
            rest = window.excerpt(int(text.frames[last]) * self.model.frame_s, window.duration_s)
            if rest.audible and rest.start_s > window.start_s + 1:
                first = audited_segment(
                    self.model, window, each.prompt, replace(audited, text=text.until(last))
                )
                return continued(
                    first, *self.segments([Prompted(rest, self.prompter.prompt(rest, each.prompt.language))])
                )
            audited = replace(audited, text=replace(text, history=text.history[:limit]))
        return audited_segment(self.model, window, each.prompt, audited)
