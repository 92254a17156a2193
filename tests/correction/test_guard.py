"""The guard on made-up decodes of ten seconds, with a scripted witness and a scripted steered decode."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from engine.audio.voice import STEP_S, Voice
from engine.correction.guard.ctc_evidence import CtcEvidence
from engine.correction.guard.driver import MAX_REPAIRS, guard, run_guards
from engine.correction.guard.speech_map import SpeechMap
from engine.correction.guard.voice_evidence import VoiceEvidence
from engine.correction.guard.witness import Hearing
from engine.search.aligned import AlignedText
from engine.search.history import History
from engine.text.symbols import SymbolTable

FRAMES, END = 500, 1
LETTERS = "abcdefghijklmnopqrstuvwx"
WORDS = [
    *LETTERS,
    "um",
    "uh",
    "hair",
    "dryer",
    "beep",
    "one",
    "$89",
    "eighty",
    "nine",
    "dollars",
    "le",
    "chat",
    "2,350",
    "two",
    "thousand",
    "three",
    "hundred",
    "fifty",
]
SYMBOLS = SymbolTable(("<blk>", "<sos/eos>", ",", *(f"▁{word}" for word in WORDS)))


def token(word):
    return 2 if word == "," else 3 + WORDS.index(word)


def said(words, first=10, step=20):
    """(word, frame) pairs at a steady pace."""
    return [(word, first + step * place) for place, word in enumerate(words)]


def decode(pairs, log_prob=-0.1, ended=True, sharpness=0.3):
    tokens = torch.tensor([*(token(word) for word, _ in pairs), *[END] * ended])
    history = History.zeros((len(tokens),), (1, 1), FRAMES, "cpu")
    history.focus[range(len(pairs)), [frame for _, frame in pairs]] = torch.tensor(sharpness)
    return AlignedText(replace(history, tokens=tokens, log_probs=history.log_probs + log_prob), SYMBOLS, END)


def speech(*spans_s, peak=1.0):
    voice = Voice(np.zeros(160_000, "float32"))
    times = np.arange(313) * STEP_S
    vars(voice)["probability"] = peak * sum(((a <= times) & (times < b) for a, b in spans_s), np.zeros(313))
    return SpeechMap(voice, FRAMES, 0.02, delta=5, nu=60, language="en")


def run(text, evidence, heard=(), steered=None, foreign=(), log_prob=-0.1):
    """The guard's text and faults. With no steered decode to answer from, it only reports."""

    def hear(start, end):
        pairs = [(word, frame) for word, frame in heard if start <= frame < end]
        return Hearing(decode(pairs, log_prob), "fr" if any(word in foreign for word, _ in pairs) else "en")

    evidence = VoiceEvidence(evidence) if isinstance(evidence, SpeechMap) else evidence
    (result,) = run_guards(
        [guard(text, evidence, 0 if steered is None else MAX_REPAIRS)],
        lambda spans: [hear(*span) for _, span in spans],
        lambda requests: [decode(steered) for _ in requests],
    )
    return "".join(result.text.pieces).split(), [(each.kind, each.repaired) for each in result.faults]


def words(pairs):
    return [word for word, _ in pairs]


ALL, WHOLE = speech((0, 10)), said(LETTERS)
BEFORE, GAP, AFTER = WHOLE[:7], WHOLE[7:17], WHOLE[17:]
SKIPPING = decode(BEFORE + AFTER)


def test_a_healthy_decode_asks_for_nothing():
    with pytest.raises(StopIteration) as done:
        next(guard(decode(WHOLE), VoiceEvidence(ALL)))
    assert done.value.value.faults == []


def test_a_jump_over_words_is_a_skip_and_over_a_pause_is_not():
    assert run(SKIPPING, ALL, WHOLE)[1] == [("skip", False)]
    assert run(SKIPPING, speech((0, 3), (7, 10)), WHOLE)[1] == []


def test_ending_with_words_left_is_an_early_stop():
    assert run(decode(BEFORE), ALL, WHOLE)[1] == [("early_stop", False)]


def test_one_stray_peak_is_no_evidence_and_punctuation_hides_no_skip():
    assert run(decode([("a", 400), *WHOLE[1:]]), ALL, WHOLE)[1] == []
    assert run(decode([*BEFORE, (",", 200), (",", 270), *AFTER]), ALL, WHOLE)[1] == [("skip", False)]


@pytest.mark.parametrize(
    "in_gap",
    [
        pytest.param([], id="a breath"),
        pytest.param(said(["um", "uh", "um", "h"], 160, 40), id="fillers"),
        pytest.param(said("rst", 300, 12), id="the words after the gap, which γ placed late"),
    ],
)
def test_a_gap_that_lacks_no_words_is_no_fault_whatever_steering_would_write(in_gap):
    late = decode(BEFORE + said("rst", 350, 2) + AFTER[3:] if "r" in words(in_gap) else BEFORE + AFTER)
    assert run(late, ALL, BEFORE + in_gap, steered=WHOLE) == (words(BEFORE + AFTER), [])


def test_an_amount_in_figures_is_not_missing_its_words():
    text = decode([*WHOLE[:6], ("$89", 130), *said(LETTERS[11:], 230)])
    assert run(text, ALL, said(["eighty", "nine", "dollars"], 135, 25))[1] == []


def test_a_long_number_is_not_missing_for_being_spelt_another_way():
    text = decode([*WHOLE[:6], ("2,350", 130), *said(LETTERS[11:], 230)])
    assert run(text, ALL, said(["two", "thousand", "three", "hundred", "fifty"], 135, 16))[1] == []


def test_a_decoder_with_no_room_left_is_not_steered():
    assert run(SKIPPING, replace(ALL, room=len(BEFORE)), WHOLE, WHOLE)[1] == [("skip", False)]


def test_another_language_in_a_gap_does_not_cost_the_word_before_it():
    french = said(["le", "chat"] * 4, 160, 22)
    text, _ = run(SKIPPING, ALL, french + AFTER, WHOLE, foreign=("le", "chat"))
    assert text == words(BEFORE + french + AFTER)


def test_a_witness_that_hears_nothing_deletes_no_repeat():
    text = decode(list(zip("abcd" * 2, [10, 30, 50, 70] * 2, strict=True)))
    assert run(text, speech((0, 1.5)), [], steered=[]) == (list("abcd" * 2), [])


def test_an_early_stutter_is_not_where_a_runaway_begins():
    pairs = [*[("a", 10)] * 4, *WHOLE, *[("x", 470)] * 17]
    assert run(decode(pairs, ended=False), ALL, steered=[]) == ([*"aaaa", *LETTERS], [("loop", True)])


def test_a_witness_that_only_guesses_confirms_nothing():
    assert run(SKIPPING, ALL, WHOLE, steered=WHOLE, log_prob=-2.0) == (words(BEFORE + AFTER), [])


def test_a_confirmed_repair_changes_no_word_outside_its_gap():
    steered = [*BEFORE, *GAP, *AFTER[:2], ("hair", 400), ("dryer", 420)]
    assert run(SKIPPING, ALL, WHOLE, steered) == (words(WHOLE), [("skip", True)])


def test_a_repair_adds_only_words_that_the_witness_heard():
    steered = [*BEFORE, *GAP[:3], ("hair", 200), *GAP[3:6], ("dryer", 270), *GAP[7:], *AFTER]
    assert run(SKIPPING, ALL, WHOLE, steered) == (words(WHOLE), [("skip", True)])


def test_where_the_two_decodes_disagree_the_text_stays_and_the_fault_stands():
    steered = BEFORE + said(["hair", "dryer", "one", "nine"], 160, 40) + AFTER
    assert run(SKIPPING, ALL, WHOLE, steered) == (words(BEFORE + AFTER), [("skip", False)])


@pytest.mark.parametrize(
    "written", [[], said(["hair", "dryer", "one", "nine"], 160, 45)], ids=["skipped", "translated"]
)
def test_another_language_is_written_as_the_witness_heard_it(written):
    french = said(["le", "chat"] * 4, 160, 22)
    evidence = VoiceEvidence(ALL, foreign=[(145, 340)])
    result = run(decode(BEFORE + written + AFTER), evidence, french + AFTER, WHOLE, foreign=("le", "chat"))
    assert result == (words(BEFORE + french + AFTER), [("skip", True)])


def test_another_language_that_the_witness_cannot_write_stands_as_a_fault():
    french = said(["le", "chat"] * 4, 160, 22)
    result = run(SKIPPING, ALL, french, WHOLE, foreign=("le", "chat"), log_prob=-2.0)
    assert result == (words(BEFORE + AFTER), [("skip", False)])


@pytest.mark.parametrize(
    ("frames", "times_said", "faults"),
    [
        pytest.param([10, 30, 50, 70, 10, 30, 50, 70], 1, [("loop", True)], id="rewind"),
        pytest.param([10, 12, 10, 12, 10, 12, 10, 12], 1, [("loop", True)], id="stall"),
        pytest.param([10, 20, 30, 40, 50, 60, 70, 80], 2, [], id="true repeat"),
        pytest.param([10, 30, 50, 70, 10, 30, 50, 70], 2, [], id="true repeat that γ misses"),
    ],
)
def test_repeated_words_are_a_loop_unless_gamma_or_the_witness_finds_both(frames, times_said, faults):
    text, heard = decode(list(zip("abcd" * 2, frames, strict=True))), said("abcd" * times_said, 10, 2)
    assert run(text, speech((0, 1.5)), heard, steered=[]) == (words(heard), faults)


def test_a_runaway_is_cut_and_the_speech_after_it_recovered_or_reported():
    runaway = decode(WHOLE[:3] + [("c", 50)] * 40, ended=False)
    assert run(runaway, ALL, WHOLE, steered=WHOLE) == (words(WHOLE), [("loop", True), ("early_stop", True)])
    assert run(runaway, ALL, WHOLE, steered=WHOLE[:3]) == (
        list("abc"),
        [("loop", True), ("early_stop", False)],
    )


def test_the_detector_alone_removes_no_phrase():
    assert run(decode(WHOLE), speech(), steered=[]) == (words(WHOLE), [])
    assert run(decode(WHOLE, log_prob=-2.0), speech(), steered=[]) == ([], [("no_speech", True)])
    assert run(decode(said("ab")), speech(), steered=[]) == ([], [("no_speech", True)])


def test_bare_punctuation_for_a_brief_sound_is_no_speech():
    assert run(decode([(",", 110)]), speech((2, 2.5)), steered=[]) == ([], [("no_speech", True)])


def test_a_stock_phrase_on_one_frame_is_no_speech():
    assert run(decode(said("abcdef", step=0)), speech(), steered=[]) == ([], [("no_speech", True)])


@pytest.mark.parametrize(
    ("peak", "log_prob", "stays"), [(0.995, -3, True), (0.95, -0.2, True), (0.95, -3, False)]
)
def test_a_lone_word_goes_only_if_detector_and_model_both_doubt_it(peak, log_prob, stays):
    text, sound = decode([("a", 110)], log_prob), speech((2, 2.5), peak=peak)
    expected = (["a"], []) if stays else ([], [("no_speech", True)])
    assert run(text, sound, [("b", 110)], steered=[]) == expected


@pytest.mark.parametrize("scale", [0.3, 1])
def test_words_in_a_silence_are_invented_only_if_attention_is_diffuse_for_this_model(scale):
    pairs, voice = [*BEFORE, ("h", 400), ("i", 420)], speech((0, 3))
    assert run(decode(pairs, sharpness=0.3 * scale), voice, steered=[]) == (words(pairs), [])
    diffuse = decode(pairs, sharpness=[0.3 * scale] * 7 + [0.03 * scale] * 2)
    assert run(diffuse, voice, steered=[]) == (words(BEFORE), [("no_speech", True)])


@pytest.mark.parametrize(
    ("frames", "last_sound", "times", "faults"),
    [
        ([10, 50, 130, 170], "one", 5, [("skip", True)]),
        ([10, 50, 90, 110, 130, 170], "one", 5, [("loop", True)]),
        ([10, 50, 90, 130], "beep", 4, []),
    ],
)
def test_a_repeated_word_is_counted_by_the_bursts_in_which_it_is_heard(frames, last_sound, times, faults):
    heard = said(["one"] * 4 + [last_sound], 10, 40)
    voice = speech(*((start / 50, (start + 15) / 50) for _, start in heard))
    for _, start in heard:
        voice.voice.samples[320 * start : 320 * (start + 15) : 2] = 0.5
    assert run(decode([("one", frame) for frame in frames]), voice, heard, []) == (["one"] * times, faults)


def spikes(pairs, voice=ALL):
    log_probs = torch.full((FRAMES, len(SYMBOLS)), -20.0).index_fill(1, torch.tensor(0), 0)
    for word, frame in pairs:
        log_probs[frame, 0], log_probs[frame, token(word)] = -20, 0
    return CtcEvidence(voice, log_probs, [token(word) for word, _ in pairs], [frame for _, frame in pairs])


def test_other_words_than_the_one_that_ctc_heard_are_a_skip_and_not_silence():
    assert run(decode([("a", 2), ("b", 3)]), spikes([("c", 20)], speech((0, 1))))[1] == [("skip", False)]


def test_a_ctc_head_that_hears_nothing_in_a_voice_does_not_call_it_silence():
    assert run(decode(BEFORE), spikes([]), steered=[]) == (words(BEFORE), [])
    assert run(decode(BEFORE), spikes([], speech()), steered=[]) == ([], [("no_speech", True)])


def test_one_spike_at_the_first_frame_blanks_nothing():
    assert run(decode(WHOLE), spikes([("a", 0)]), steered=[]) == (words(WHOLE), [])
    assert run(decode(said("ab")), spikes([("a", 0)], speech((0, 1))), steered=[])[0] == ["a"]


@pytest.mark.parametrize("ended", [True, False])
def test_a_runaway_under_a_blank_ctc_head_is_a_loop(ended):
    runaway = decode([("c", 50)] * 32, ended=ended)
    assert run(runaway, spikes([]))[1] == [("loop", False)]
    assert run(runaway, spikes([]), steered=[]) == (["c"], [("loop", True)])


@pytest.mark.parametrize(
    ("inserted", "kind"),
    [([("a", 80)], "no_speech"), ([("d", 80)], "loop"), ([("a", 10)], "loop"), (said("bc", 78, 5), "loop")],
)
def test_an_inserted_word_is_a_loop_only_if_it_copies(inserted, kind):
    assert run(decode(BEFORE[:4] + inserted + BEFORE[4:]), spikes(BEFORE, speech((0, 3))))[1] == [
        (kind, False)
    ]


def jointly(pairs, head):
    """The evidence where the two heads read `pairs` together, and CTC alone reads `head`."""
    tokens, frames = tuple(token(word) for word, _ in pairs), [frame for _, frame in pairs]
    return replace(spikes(head, speech((0, 4))), tokens=tokens, spikes=frames, joint=decode(pairs))


@pytest.mark.parametrize(
    ("written", "faults"),
    [("abcdefgh", []), ("abcdwfgh", []), ("abdefgh", []), ("abfgh", [("skip", True)])],
)
def test_where_ctc_misspells_the_joint_reading_settles_the_text_with_no_steering(written, faults):
    evidence = jointly(said("abcdefgh"), head=said("abcdefgx"))
    assert run(decode(said(written)), evidence, steered=[]) == (list("abcdefgh"), faults)
    assert run(decode(said(written)), evidence)[0] == list(written)


def test_where_ctc_spells_right_a_fault_stands_if_steering_fails():
    evidence, skipping = jointly(said("abcd"), head=said("abcd")), [("a", 10), ("d", 70)]
    assert run(decode(skipping), evidence, steered=skipping) == (["a", "d"], [("skip", False)])


def test_a_deaf_head_settles_nothing():
    assert run(decode(BEFORE), jointly([], head=[]), steered=[]) == (words(BEFORE), [])


def test_with_a_ctc_head_a_word_is_timed_by_its_spike():
    text = decode([("a", 10), ("b", 20), ("d", 25), ("c", 30)])
    assert spikes([("a", 12), ("b", 400), ("c", 450)]).path(text)[:4] == [12, 400, 400, 450]
