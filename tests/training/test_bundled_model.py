from engine import Recognizer
from engine.analysis.scoring import Score, score
from engine.corpus import read_corpus


def test_the_bundled_model_hears_real_digit_strings(data):
    utterances = read_corpus(data / "zipformer/digits/manifest.jsonl").utterances
    recognizer = Recognizer.load("zipformer-digits", "cpu")
    heard = recognizer.transcribe([utterance.audio for utterance in utterances])
    scores = (score(said.text, each.text, "none") for said, each in zip(utterances, heard, strict=True))
    assert sum(scores, Score("none")).rate <= 0.05
    assert recognizer.num_layers == 6
