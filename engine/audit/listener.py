"""The model's part in an audit: it transcribes the audio, replays given words, and listens again."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from engine.audio.voice import STEP_S
from engine.audit.words import Written, split, units_of
from engine.base.memory import release_free_memory
from engine.correction.guard.driver import AuditedText
from engine.correction.guard.witness import Hearing, spell
from engine.models.speech_model import Encoding, Prompt, SpeechModel
from engine.options import Options
from engine.pipeline.batching import ENCODING, batches
from engine.pipeline.decoding import Decoding, Prompted
from engine.pipeline.languages import detects_language, voted_language
from engine.pipeline.recording import LONGEST_S, Recording, Window
from engine.pipeline.scheduling import CONTEXT_TOKENS, Progress, Scheduler
from engine.pipeline.segments import audited_segment
from engine.text.words import group_words, is_spoken
from engine.transcript import Segment, Transcript, Word


@dataclass(frozen=True)
class Effort:
    """The options of the model's own decode."""

    quick: Options
    thorough: Options  # for the windows on which the quick ones fail


@dataclass(frozen=True, eq=False)
class Heard:
    """A word of the model's own transcript."""

    word: Word
    written: Written
    window: int


@dataclass(frozen=True)
class Replayed:
    """A given word, as if the decoder had written it."""

    word: Word
    frames: tuple[int, ...]  # one for each token
    log_probs: tuple[float, ...]  # one for each spoken token


class Listener:
    """Lives for one audit. `folder` holds the encoder's output, which would otherwise fill memory."""

    def __init__(
        self, model: SpeechModel, effort: Effort, recording: Recording, progress: Progress, folder: Path
    ) -> None:
        if recording.owner is None and len(recording.windows) > 1:
            windows = (
                replace(window, cache=_Shelf(folder / str(place), model.device))
                for place, window in enumerate(recording.windows)
            )
            recording = replace(recording, windows=tuple(windows))
        elif recording.owner is None:
            recording = replace(recording, owner=model)
        self.model, self.windows, self._recording = model, recording.windows, recording
        audio = recording.audio
        self._decoding = Decoding(model, effort.quick, lambda: progress(audio.duration_s))
        segments = tuple(Scheduler(model, effort.quick, progress).segments([recording]))
        segments = self._tried_again(segments, replace(self._decoding, options=effort.thorough))
        self.transcript = Transcript(audio.name, audio.duration_s, segments, effort.quick, audio.notes)

    @cached_property
    def most_tokens(self) -> int:
        prompts = [self._prompt(window) for window in range(len(self.windows))]
        return min(self.model.room(round(LONGEST_S / self.model.frame_s), prompt) for prompt in prompts) - 1

    @cached_property
    def heard(self) -> list[Heard]:
        transcript = self.transcript
        windows = {id(word): at for at, segment in enumerate(transcript.segments) for word in segment.words}
        language = transcript.language
        return [
            Heard(word, Written(word.text, " ", units_of(word.text, language), ()), windows[id(word)])
            for word in transcript.words
        ]

    def split(self, text: str) -> list[Written]:
        return split(text, self.model.tokenizer, self.transcript.language)

    def replay(self, window: int, words: Sequence[Written]) -> list[Replayed | None]:
        """None stands for a word that the model cannot spell, or has no room for."""
        ends = list(accumulate((len(word.tokens) for word in words), initial=0))
        tokens = [token for word in words for token in word.tokens][: self.most_tokens]
        if not tokens or not self.windows[window].audible:
            return [None] * len(words)
        self._decoding.on_step()
        prompted = Prompted(self.windows[window], self._prompt(window))
        with self.model.inference():
            text = self._decoding.prepare([prompted]).force(tokens)
            path = (
                text.frames.tolist()
                if self.model.ctc is None
                else self._decoding.evidence(prompted, jointly=False).path(text)
            )
            segment = audited_segment(
                self.model, prompted.window, prompted.prompt, AuditedText(text, path, [])
            )
        self._release(prompted.window)
        groups = group_words(text.pieces[: len(tokens)])
        timed = {step: word for group, word in zip(groups, segment.words, strict=True) for step in group}
        log_probs = text.history.log_probs.tolist()

        def replayed(word: Written, steps: range) -> Replayed | None:
            parts = [timed[step] for step in steps if step in timed]
            if not parts or steps.stop > len(tokens):
                return None
            return Replayed(
                replace(parts[0], text=word.text, end_s=parts[-1].end_s),
                tuple(path[step] for step in steps),
                tuple(log_probs[step] for step in steps if is_spoken(text.pieces[step])),
            )

        return [replayed(word, range(*steps)) for word, steps in zip(words, pairwise(ends), strict=True)]

    def listen(self, window: int, start_s: float, end_s: float) -> list[Written]:
        """The second witness: what the model makes of one stretch with nothing around it."""
        whole, prompt = self.windows[window], self._prompt(window)
        crop = whole.excerpt(max(start_s - whole.start_s, 0), end_s - whole.start_s)
        if not crop.audible:
            return []
        with self.model.inference():
            (text,) = self._decoding.first_pass([Prompted(crop, prompt)])
        self._release(whole)
        return self.split(spell(Hearing(text, prompt.language).words))

    def voiced_s(self, heard: Sequence[Heard]) -> float:
        return STEP_S * sum(int(self.voiced(each.window)[self.steps(each)].sum()) for each in heard)

    def voiced(self, window: int) -> NDArray[np.bool_]:
        """For each of the voice detector's steps."""
        return (
            self.windows[window].voice.probability > 0.5
            if self.windows[window].audible
            else np.zeros(0, bool)
        )

    def steps(self, heard: Heard) -> slice:
        """Those of the voice detector, in the word's window."""
        edges_s, start_s = (heard.word.start_s, heard.word.end_s), self.windows[heard.window].start_s
        return slice(*(max(round((edge_s - start_s) / STEP_S), 0) for edge_s in edges_s))

    def language_of(self, words: Sequence[Written]) -> str | None:
        """That which the model expects after reading the words and hearing nothing, if it is fairly sure."""
        model, context = self.model, [token for word in words for token in word.tokens][:CONTEXT_TOKENS]
        if not detects_language(model) or not context:
            return None
        prompts = torch.tensor([model.prompt(code, context).tokens for code in model.languages])
        place = int((prompts[0] != prompts[1]).nonzero())
        with model.inference():
            batch = self._decoding.prepare([Prompted(self.windows[0], self._prompt(0))])
            states = batch.decoder(
                prompts[:1, :place].to(model.device), batch.memory, edit=lambda _, w: w * 0
            )
            chances = batch.decoder.logits(states[0, -1:])[0].cpu()[prompts[:, place]].float().softmax(-1)
        return model.languages[int(chances.argmax())] if chances.max() > 0.5 else None

    def _tried_again(self, segments: tuple[Segment, ...], thorough: Decoding) -> tuple[Segment, ...]:
        """Where the guard left a fault standing, the quick decode could not show what a transcript lacks."""
        if thorough.beam == self._decoding.beam:
            return segments
        best = dict(zip(self.windows, segments, strict=True))
        faulty = [window for window, segment in best.items() if _faulty_s(segment)]
        for windows in batches(faulty, self.model, thorough.beam):
            with self.model.inference():
                batch = [
                    Prompted(each, thorough.prompter.prompt(each, self._voted() or best[each].language))
                    for each in windows
                ]
                for window, segment in zip(windows, thorough.segments(batch), strict=True):
                    best[window] = min(segment, best[window], key=_faulty_s)
                    self._release(window)
        return tuple(best.values())

    def _voted(self) -> str | None:
        """A lone window's language was judged at one go. Its stretches may vote, as in a longer recording."""
        if len(self.windows) > 1 or self._decoding.options.language or not detects_language(self.model):
            return None
        return voted_language(self.model, self.windows, self._decoding.on_step)

    def _prompt(self, window: int) -> Prompt:
        return self.model.prompt(self.transcript.segments[window].language)

    def _release(self, window: Window) -> None:
        if self._recording.owner is None:
            window.cache.clear()
            release_free_memory()


def _faulty_s(segment: Segment) -> float:
    return sum(fault.end_s - fault.start_s for fault in segment.faults if not fault.repaired)


class _Shelf(dict[Hashable, Any]):
    """A window's cache that, when it is cleared, puts the encoder's output in a file."""

    def __init__(self, path: Path, device: torch.device) -> None:
        self._path, self._device = path, device

    def clear(self) -> None:
        if ENCODING in self and not self._path.exists():
            torch.save(vars(self[ENCODING]), self._path)
        super().clear()

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or (key == ENCODING and self._path.exists())

    def __missing__(self, key: Hashable) -> Encoding:
        self[key] = encoding = Encoding(**torch.load(self._path, self._device, weights_only=True))
        return encoding
