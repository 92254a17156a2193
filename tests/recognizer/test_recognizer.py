import pickle
import weakref

import numpy as np
import pytest

import engine.pipeline.decoding
from assets import ROOT
from engine import Audio, InputError, Options, Recognizer, read_audio
from engine.analysis.scoring import score
from engine.analysis.sinks import analyse_sinks
from engine.corpus import read_corpus
from engine.pipeline.batching import windows_per_batch
from engine.pipeline.recording import LONGEST_S, Recording

LOOP = ROOT / "examples/loop.mp3"


def paths_and_texts(manifest):
    utterances = read_corpus(manifest).utterances
    return [each.audio for each in utterances], [each.text for each in utterances]


@pytest.fixture(scope="module")
def strings():
    return paths_and_texts(ROOT / "starter/valid.jsonl")


@pytest.fixture(scope="module")
def real_strings(data):
    return paths_and_texts(data / "zipformer/digits/manifest.jsonl")


def wer(recognizer, strings, **options):
    paths, texts = strings
    transcripts = recognizer.transcribe(paths, Options(**options))
    return sum(score(text, each.text).errors for text, each in zip(texts, transcripts, strict=True)) / sum(
        len(text.split()) for text in texts
    )


def test_the_papers_rule_cuts_a_looping_decoders_errors(zipformer_digits, real_strings):
    off = wer(zipformer_digits, real_strings, correction="off")
    assert wer(zipformer_digits, real_strings, correction="paper", layers=(4, 5, 6)) < 0.7 * off


@pytest.mark.parametrize("beam", [1, 4])
def test_the_guard_steers_by_ctc_spikes(zipformer_digits, real_strings, beam):
    assert wer(zipformer_digits, real_strings, beam=beam) <= 0.03


def test_with_no_layer_chosen_the_guard_only_watches(bundled):
    off, watching = (
        bundled.transcribe(LOOP, options) for options in (Options(correction="off"), Options(layers=()))
    )
    assert (watching.text, watching.faults) == (off.text, off.faults)
    assert "loop" in {fault.kind for fault in off.faults}


def test_a_trace_marks_every_firing_of_the_decode(bundled):
    transcript = bundled.transcribe(LOOP, Options(correction="paper", layers=(6,)))
    trace = bundled.trace(LOOP, transcript)
    assert transcript.firings["rewind"] == sum(each.kind == "rewind" for each in trace.firings) > 0
    assert [raw is used for raw, used in zip(trace.raw, trace.used, strict=True)] == [True] * 5 + [False]


def test_a_prepared_recording_is_encoded_once(bundled, monkeypatch):
    recording = bundled.prepare(LOOP)
    first = bundled.transcribe(recording)
    monkeypatch.setattr(bundled.model, "encode", None)
    assert bundled.transcribe(recording, Options(correction="off")).text != first.text
    assert bundled.transcribe(recording) == first


def test_batched_equals_alone(whisper_tiny, spoken, monkeypatch):
    # This correction makes Whisper run on to its limit. A lower one still ends the rows at different steps.
    monkeypatch.setattr(whisper_tiny.model, "token_limit", lambda num_frames: num_frames // 4)
    recordings = [whisper_tiny.prepare(Audio(samples, "sentence")) for samples, _ in spoken]
    options = Options(correction="paper", layers=(1,), beam=2)
    together = whisper_tiny.transcribe(recordings, options)
    assert together == [whisper_tiny.transcribe(each, options) for each in recordings]
    assert pickle.loads(pickle.dumps(together)) == together


def test_raising_from_progress_cancels(bundled, strings):
    def cancel(done_s):
        if done_s:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        bundled.transcribe(strings[0], progress=cancel)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": (5,)}, "There is no layer 5: this decoder has layers 1 to 4"),
        ({"language": "tlh"}, "has no language 'tlh'"),
        ({"language": "english"}, "must be a code such as en"),
        ({"delta_ms": 0.1}, "looks like seconds"),
        ({"search": "ctc"}, "has no ctc search; use attention"),
        ({"beta": float("nan")}, "beta must be at least 0"),
        ({"beam": 2.5}, "beam must be a whole number"),
        ({"correction": "on"}, "correction must be one of off, paper, guard"),
    ],
)
def test_options_that_cannot_be_followed(whisper_tiny, options, message):
    with pytest.raises(InputError, match=message):
        whisper_tiny.transcribe([], Options(**options))


def test_a_language_code_in_any_spelling():
    assert [Options(language=code).language for code in ("EN", "zh-CN", "pt_BR")] == ["en", "zh", "pt"]


@pytest.mark.parametrize("gain", [1e-2, 1e-3])
def test_a_zipformer_hears_a_very_quiet_recording(bundled, strings, gain):
    quiet = Audio(read_audio(strings[0][0]).samples * gain, "quiet")
    assert bundled.transcribe(quiet).text == strings[1][0]


def test_a_zipformer_invents_nothing_in_a_leading_silence(bundled, strings):
    late = Audio(np.pad(read_audio(strings[0][1]).samples, (56_000, 0)), "late")
    assert bundled.transcribe(late).text == strings[1][1]


def test_bare_samples_are_refused_with_the_way_to_wrap_them(whisper_tiny):
    with pytest.raises(InputError, match=r"Audio\.from_array"):
        whisper_tiny.transcribe(np.zeros(16_000))


def test_a_wide_beam_gets_a_smaller_batch(whisper_base):
    greedy, usual, widest = (windows_per_batch(whisper_base.model, beam) for beam in (1, 5, 32))
    assert greedy > usual > widest >= 1


def test_a_blank_config_beside_a_zipformer_is_passed_over(tmp_path):
    (tmp_path / "config.json").touch()
    (tmp_path / "exp").symlink_to(ROOT / "models/zipformer-digits")
    assert Recognizer.load(tmp_path).num_layers == 6


@pytest.mark.parametrize("seed", range(6))
def test_windows_tile_the_recording_and_cut_in_its_pauses(seed):
    random = np.random.default_rng(seed)
    bursts = [random.normal(0, 0.1, random.integers(16_000, 150_000)) for _ in range(random.integers(3, 16))]
    samples = np.concatenate([part for burst in bursts for part in (burst, np.zeros(8000))]).astype("float32")
    windows = Recording.cut(Audio(samples, "bursts")).windows
    assert np.array_equal(np.concatenate([window.samples for window in windows]), samples)
    assert all(window.end_s - window.start_s <= LONGEST_S for window in windows)
    assert all(window.samples[0] == 0 for window in windows[1:])


@pytest.mark.parametrize(("num_samples", "num_windows"), [(480_000, 1), (480_001, 2)])
def test_thirty_seconds_is_one_window(num_samples, num_windows):
    assert len(Recording.cut(Audio(np.zeros(num_samples, "float32"), "silence")).windows) == num_windows


def test_whispers_low_layers_are_sinks_and_its_high_ones_follow(whisper_base, sentences):
    recording = whisper_base.prepare(sentences["116-288045-0000"][0])
    report = analyse_sinks(whisper_base.trace(recording, whisper_base.transcribe(recording, Options(beam=1))))
    assert np.median([head.sink_share for layer in report.heads[:2] for head in layer]) > 0.7
    assert {4, 5, 6} <= set(report.layers_worth_correcting) <= {3, 4, 5, 6}


def test_the_guard_cuts_a_runaway_short_and_gives_the_same_whether_or_not_off_ran_first(bundled, monkeypatch):
    model = bundled.model
    monkeypatch.setattr(model, "barred_tokens", (*model.barred_tokens, model.end_token))  # so it cannot stop
    first, second = ([bundled.prepare(LOOP)] for _ in range(2))
    guarded, off_later = (bundled.transcribe(first, Options(correction=c)) for c in ("guard", "off"))
    off, guarded_later = (bundled.transcribe(second, Options(correction=c)) for c in ("off", "guard"))
    assert (off, guarded) == (off_later, guarded_later)
    kept = [
        [value for key, value in each.windows[0].cache.items() if "joint" not in str(key)] for each in first
    ]
    runaways = [(cut, whole) for _, cut, whole in (each for each in kept if len(each) == 3)]
    assert runaways
    assert all(len(cut.tokens) < len(whole.tokens) for cut, whole in runaways)


def test_transcripts_keep_the_order_of_their_inputs_though_batches_are_sorted(bundled, strings):
    paths, options = strings[0] * 3, Options(search="ctc")
    together = bundled.transcribe(paths, options)
    assert [each.text for each in together[::7]] == [
        bundled.transcribe(path, options).text for path in paths[::7]
    ]


def test_a_stream_gives_what_came_before_a_bad_file(bundled, strings, tmp_path):
    stream = bundled.stream([*strings[0][:2], tmp_path / "absent.wav"])
    assert [next(stream).text, next(stream).text] == strings[1][:2]
    with pytest.raises(InputError, match="does not exist"):
        next(stream)


def test_encoder_output_is_held_for_one_batch_at_a_time(bundled, strings, monkeypatch):
    alive, most, encode = weakref.WeakValueDictionary(), [], engine.pipeline.decoding.encode_windows

    def watch(model, windows, on_step):
        encodings = encode(model, windows, on_step)
        alive.update({id(each): each for each in encodings})
        most.append(len(alive))
        return encodings

    monkeypatch.setattr(engine.pipeline.decoding, "encode_windows", watch)
    bundled.transcribe(strings[0], Options(search="ctc"))
    assert max(most) == windows_per_batch(bundled.model, 1) < sum(most) == len(strings[0])


@pytest.mark.parametrize("search", ["joint", "rescore"])
def test_a_slow_search_can_be_cancelled_within_a_batch(bundled, strings, search):
    recordings, calls = [bundled.prepare(path) for path in strings[0][:3]], []
    bundled.transcribe(recordings, Options(search="ctc"))
    bundled.transcribe(recordings, Options(search=search), calls.append)
    assert len(calls) > 3
