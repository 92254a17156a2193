"""Before the first step: decode every recording, learn the tokens, and set aside what cannot be learnt."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from engine.audio import Audio, Samples
from engine.corpus import Corpus, SetAside, Utterance, read_corpus
from engine.corpus.loading import load_audio
from engine.errors import InputError
from engine.models.zipformer.features import num_feature_frames
from engine.models.zipformer.model import num_encoder_frames
from engine.search.ctc import frames_needed
from engine.text.symbols import SENTENCEPIECE_FILE, SymbolTable
from engine.training.clips import Clip, ClipStore
from engine.training.corpora import read_corpora
from engine.training.options import TrainOptions
from engine.training.pretrained import load_pretrained
from engine.training.reports import CorpusCheck, DataCheck
from engine.training.sampler import SPEEDS
from engine.training.vocabulary import learn_tokens

MIN_CLIP_S = 0.1
HELD_OUT_SHARE, MAX_HELD_OUT = 0.1, 300

Keep = Callable[[Samples], Clip]
CountFrames = Callable[[int], int]  # a model's frames, from a number of samples


@dataclass(frozen=True)
class TrainingData:
    """All that a run reads after its data check, so that a corpus that changes cannot disturb a resume."""

    train: ClipStore
    valid: ClipStore
    noise: ClipStore
    vocabulary: SymbolTable

    @classmethod
    def open(cls, folder: Path) -> Self:
        model = folder / SENTENCEPIECE_FILE
        sentencepiece = model.read_bytes() if model.exists() else None
        vocabulary = replace(SymbolTable.read(folder / "symbols.txt"), sentencepiece=sentencepiece)
        train, valid, noise = (ClipStore.open(folder / f"{name}.pcm") for name in ("train", "valid", "noise"))
        return cls(train, valid, noise, vocabulary)


def check_data(options: TrainOptions) -> DataCheck:
    """What a run with these options would keep and set aside. Writes nothing."""
    return _report(options, *_sift(options, _measure, _measure, lambda: None))


def prepare_data(options: TrainOptions, folder: Path, on_clip: Callable[[], None]) -> DataCheck:
    """The same check, which also fills an empty folder for `TrainingData.open`."""
    stores = {name: ClipStore(folder / f"{name}.pcm") for name in ("train", "valid", "noise")}
    recordings = (each for each in load_audio(noise_files(options)) if not isinstance(each, SetAside))
    noises = [stores["noise"].write(audio.samples) for _, audio in recordings]
    if options.noise and not noises:
        raise InputError(f"The noise folder {options.noise} holds no recordings.")
    train, valid, vocabulary = _sift(options, stores["train"].write, stores["valid"].write, on_clip)
    sample = valid.clips(options.valid_s)
    if not options.valid:
        sample = [stores["valid"].copy(clip, stores["train"]) for clip in sample]
    for store, clips in zip(stores.values(), [train.clips(), sample, noises], strict=True):
        replace(store, clips=clips).save_index()
    vocabulary.write(folder / "symbols.txt")
    if vocabulary.sentencepiece:
        (folder / SENTENCEPIECE_FILE).write_bytes(vocabulary.sentencepiece)
    return _report(options, train, valid, vocabulary)


def num_held_out(num_recordings: int) -> int:
    return min(MAX_HELD_OUT, math.ceil(HELD_OUT_SHARE * num_recordings))


def noise_files(options: TrainOptions) -> list[Utterance]:
    """Every file under the noise folder. Any that is not audio, such as a licence, is passed over later."""
    files = sorted(Path(options.noise).rglob("*")) if options.noise else []
    return [Utterance(file.name, file, None) for file in files]


class _Sieve:
    """A corpus on its way through the check."""

    def __init__(self, path: str, corpus: Corpus) -> None:
        self.path, self.utterances, self.set_aside = path, corpus.utterances, corpus.set_aside
        self.kept: list[tuple[str, Clip]] = []  # each with its origin

    def hold_out(self) -> Self:
        """Give up a sample of the usable clips, the same for every seed."""
        if len(self.kept) < 2:
            raise InputError(f"{self.path} has one usable recording, so none can be held out for validation.")
        shuffled, count = random.Random(0).sample(self.kept, len(self.kept)), num_held_out(len(self.kept))
        held = type(self)(self.path, Corpus([], []))
        held.kept, self.kept = shuffled[:count], shuffled[count:]
        return held

    def decode(
        self, keep: Keep, max_clip_s: float, on_clip: Callable[[], None], keep_s: float = math.inf
    ) -> None:
        """Check every recording. Past the first `keep_s` seconds, the usable ones are only measured."""
        for loaded in load_audio(self.utterances):
            on_clip()
            if isinstance(loaded, SetAside):
                self.set_aside.append(loaded)
                continue
            utterance, audio = loaded
            if fault := _audio_fault(utterance, audio, max_clip_s):
                self.set_aside.append(SetAside(utterance.origin, fault))
                continue
            clip = (keep if keep_s > 0 else _measure)(audio.samples)
            self.kept.append((utterance.origin, replace(clip, text=utterance.text or "")))
            keep_s -= clip.duration_s
        self._require_some()

    def spell(self, vocabulary: SymbolTable, num_frames: CountFrames | None) -> None:
        """Give each clip its tokens. Given `num_frames`, set aside those that the model could not write."""
        unspelt, self.kept = self.kept, []
        for origin, clip in unspelt:
            tokens, unknown = vocabulary.spell(clip.text)
            if num_frames and (fault := _text_fault(clip, tokens, unknown, num_frames)):
                self.set_aside.append(SetAside(origin, fault))
            else:
                self.kept.append((origin, replace(clip, tokens=tokens)))
        self._require_some()

    def clips(self, limit_s: float = math.inf) -> list[Clip]:
        """Up to the one that reaches the limit."""
        clips = []
        for _, clip in self.kept:
            if limit_s > 0:
                clips.append(clip)
            limit_s -= clip.duration_s
        return clips

    def report(self) -> CorpusCheck:
        durations_s = [clip.duration_s for clip in self.clips()]
        return CorpusCheck(len(durations_s), sum(durations_s), max(durations_s), self.set_aside)

    def _require_some(self) -> None:
        if not self.kept:
            raise InputError(f"Nothing in {self.path} can be used; for example, {self.set_aside[-1]}")


def _sift(
    options: TrainOptions, keep_train: Keep, keep_valid: Keep, on_clip: Callable[[], None]
) -> tuple[_Sieve, _Sieve, SymbolTable]:
    # What can fail quickly comes first.
    train = _Sieve(" and ".join(options.train), read_corpora(options.train))
    valid = _Sieve(options.valid, read_corpus(options.valid)) if options.valid else None
    model, given = load_pretrained(options.fine_tune) if options.fine_tune else (None, None)

    if valid:
        random.Random(0).shuffle(valid.utterances)  # The same sample for every seed, so that runs compare.
        valid.decode(keep_valid, options.max_clip_s, on_clip, options.valid_s)
    train.decode(keep_train, options.max_clip_s, on_clip)

    texts = [clip.text for clip in train.clips()]
    vocabulary = (
        given if given and not options.new_tokens else learn_tokens(texts, options.tokens, options.vocab_size)
    )
    train.spell(vocabulary, model.num_frames if model else _new_model_frames)
    if valid:
        valid.spell(vocabulary, None)  # Leaving out what the model cannot write would flatter it.
    return train, valid or train.hold_out(), vocabulary


def _report(options: TrainOptions, train: _Sieve, valid: _Sieve, vocabulary: SymbolTable) -> DataCheck:
    return DataCheck(train.report(), valid.report(), len(vocabulary), len(valid.clips(options.valid_s)))


def _measure(samples: Samples) -> Clip:
    return Clip(0, len(samples))


def _audio_fault(utterance: Utterance, audio: Audio, max_clip_s: float) -> str | None:
    if utterance.text is None:
        return f"{audio.name} has no transcript."
    if not MIN_CLIP_S <= audio.duration_s <= max_clip_s:
        return f"{audio.name} lasts {audio.duration_s:.2f} s, outside {MIN_CLIP_S} to {max_clip_s:g} s."
    if audio.damaged:
        return f"{audio.name} is cut short or damaged, so it may not hold all of its transcript."
    if utterance.text and not audio.samples.any():
        return f"{audio.name} is silent, but has a transcript."
    return None


def _new_model_frames(num_samples: int) -> int:
    """Every preset of either family makes this many."""
    return num_encoder_frames(num_feature_frames(num_samples))


def _text_fault(clip: Clip, tokens: list[int], unknown: str, num_frames: CountFrames) -> str | None:
    if unknown:
        return f"The model has no token for {', '.join(map(repr, list(dict.fromkeys(unknown))[:8]))}."
    room = num_frames(int(clip.num_samples / max(SPEEDS)))
    if frames_needed(tokens) > room:
        return f"Its {len(tokens)} tokens do not fit in {clip.duration_s:.2f} s of audio."
    return None
