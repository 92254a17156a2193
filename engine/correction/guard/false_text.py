"""Text with no speech behind it: loops, and words for silence or noise. Both are mended by deleting."""

import math
from collections.abc import Sequence

import numpy as np

from engine.correction.guard.evidence import Asking, FrameFault
from engine.correction.guard.speech_map import SpeechMap
from engine.correction.guard.witness import (
    LEAST_WORDS,
    SpokenWord,
    count,
    is_sure,
    listen,
    spell,
    spoken_words,
)
from engine.search.aligned import MIN_ECHOES, RUNAWAY_STEPS, AlignedText, runs
from engine.text.normalizers import normalize

LEAST_ODDS = 2.0  # that a stray sound is a word. To lose one is worse than to write down a sneeze.
DIFFUSE = 1 / 3  # of the sharpness of the window's other words, so it holds for a model of any size


def has_no_speech(text: AlignedText, speech: SpeechMap) -> bool:
    """Whether the whole text is invented. The witness is no help: a lone word sounds different each time."""
    voice = speech.voice
    if not voice.is_absent and not voice.is_brief:
        return False
    words = spoken_words(text, speech.language)
    if not len(text.spoken):  # at most punctuation
        return voice.is_absent or bool(words)
    # Only the first word is evidence of the sound, since the rest may follow from it.
    odds = voice.odds * _probability(words[0], speech)
    return odds < LEAST_ODDS and not (text.ended and _is_phrase(words))


def find_inventions(text: AlignedText, speech: SpeechMap) -> list[FrameFault]:
    """Runs of words far from any voice, for which the decoder attended to nothing in particular."""
    frames, reach = text.frames.tolist(), speech.token_frames
    unvoiced = np.array(
        [not speech.speech(frames[w[0]] - reach, frames[w[-1]] + reach) for w in text.words], bool
    )
    faults = []
    for first, end in runs(unvoiced):
        steps = range(text.words[first].start, text.words[end - 1].stop)
        inside = np.isin(text.spoken, steps)
        sharpness = text.sharpness[inside], text.sharpness[~inside]
        if all(map(len, sharpness)) and sharpness[0].mean() < DIFFUSE * sharpness[1].mean():
            faults.append(
                FrameFault("no_speech", max(frames[steps[0]] - reach, 0), frames[steps[-1]] + reach, steps)
            )
    return faults


def echoed_runs(text: AlignedText, delta: int) -> list[FrameFault]:
    """Text written again while γ stood still or fell back. In a runaway, the last goes on to the end."""
    frames = [0, *text.frames.tolist()]  # the frontier before each step
    loops: list[FrameFault] = []
    echoes = text.echoes(delta)
    for first, end in runs(echoes):
        if end - first < MIN_ECHOES:
            continue
        # Every copy may be among the echoes, and one must stay.
        tokens, after = text.tokens.tolist(), text.tokens[end : 2 * end - first].tolist()
        copy = next((step for step in range(first, end) if tokens[step] in tokens[:step] + after), first)
        words = [steps for steps in text.words if copy <= steps.start < end]
        steps = range(words[0].start, words[-1].stop) if words else range(copy, end)
        if text.is_runaway and echoes[first:].mean() > 1 / 2:
            return [
                *loops,
                FrameFault("loop", frames[first], frames[-1] + delta, range(steps.start, len(tokens))),
            ]
        loops.append(FrameFault("loop", frames[first], frames[end] + delta, steps))
    return loops


def find_loops(text: AlignedText, speech: SpeechMap) -> Asking[list[FrameFault]]:
    """People do repeat themselves, and faster than γ can follow, so the witness must hear fewer words."""
    suspects = echoed_runs(text, speech.delta)
    if not suspects or text.is_runaway:
        return suspects[-1:]  # A runaway needs no witness, and what comes before it is judged once it is cut.
    words = spoken_words(text, speech.language)
    passages = [_with_neighbours(words, loop.steps) for loop in suspects]
    spans = [
        speech.crop(each[0].first - speech.lag, each[-1].last + speech.token_frames) for each in passages
    ]
    return [
        FrameFault("loop", loop.start, loop.end, loop.steps, spell(hearing.words))
        for loop, passage, hearing in zip(suspects, passages, (yield from listen(spans)), strict=True)
        if _is_surplus(loop, passage, hearing.words)
    ]


def delete(text: AlignedText, fault: FrameFault) -> AlignedText:
    start, stop = fault.steps.start, fault.steps.stop
    return text.until(start) if stop == len(text.tokens) else text.spliced(start, stop)


def _probability(first: SpokenWord, speech: SpeechMap) -> float:
    """In any spelling: to doubt between "6", "six" and "Six" is not to doubt that a word was said."""
    written = first.text.pieces[first.steps.start]
    respelt = (
        chance
        for piece, chance in speech.openings.items()
        if first.units
        and piece != written
        and tuple(normalize(piece, language=speech.language)) == first.units
    )
    return math.exp(sum(first.log_probs)) + sum(respelt)


def _is_phrase(words: Sequence[SpokenWord]) -> bool:
    """As in song, or under loud music. Noise gives a word or two, or a stock phrase on one frame."""
    units, frames = {unit for word in words for unit in word.units}, {word.first for word in words}
    return is_sure(words) and min(len(units), len(frames)) > LEAST_WORDS


def _is_surplus(loop: FrameFault, passage: Sequence[SpokenWord], heard: Sequence[SpokenWord]) -> bool:
    """A witness that missed most of the passage has no say, and then only a long loop is beyond doubt."""
    written, witnessed = ({word.units for word in each} for each in (passage, heard))
    if len(written & witnessed) < len(written) / 2:
        return len(loop.steps) > RUNAWAY_STEPS / 2
    return count(passage) - count(heard) > count(w for w in passage if w.steps.start in loop.steps) / 2


def _with_neighbours(words: Sequence[SpokenWord], steps: range) -> Sequence[SpokenWord]:
    """A loop's words with as many steps again on each side, which takes in the passage that it copies."""
    first, end = steps.start - len(steps), steps.stop + len(steps)
    return [word for word in words if word.steps.stop > first and word.steps.start < end]
