import numpy as np
import pytest

from engine.evaluation import bootstrap
from engine.evaluation.bootstrap import compare

TRUE_DIFFERENCE = -0.02


def simulate(rng, num_speakers, files_each=12):
    """Two systems whose gap differs from speaker to speaker, around `TRUE_DIFFERENCE`."""
    speakers = np.repeat(np.arange(num_speakers), files_each)
    lengths = rng.integers(5, 40, len(speakers))
    gaps = rng.normal(TRUE_DIFFERENCE, 0.03, num_speakers)[speakers]
    return rng.binomial(lengths, 0.2 + gaps) - rng.binomial(lengths, 0.2), lengths, speakers


def coverage(num_speakers, by_speaker, trials=400):
    rng, covered = np.random.default_rng(0), 0
    for trial in range(trials):
        extra, lengths, speakers = simulate(rng, num_speakers)
        change = compare(extra, lengths, speakers if by_speaker else np.arange(len(extra)), trial)
        covered += change.low <= TRUE_DIFFERENCE <= change.high
    return covered / trials


@pytest.mark.parametrize("num_speakers", [5, 10, 40])
def test_the_interval_covers_the_truth_95_times_in_100(num_speakers, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 500)
    assert coverage(num_speakers, by_speaker=True) == pytest.approx(0.95, abs=0.03)


def test_ignoring_speakers_would_not(monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 500)
    assert coverage(10, by_speaker=False) < 0.9


@pytest.mark.parametrize(
    ("extra", "finding"),
    [
        ([-2] * 10, "better"),
        ([2] * 10, "worse"),
        ([0] * 40, "same"),
        ([0] * 10, "unclear"),
        ([-9] * 4, "unclear"),
        ([-9] * 4 + [0] * 2, "unclear"),
        ([3, -3] * 20, "unclear"),
    ],
)
def test_findings(extra, finding):
    change = compare(np.array(extra), np.full(len(extra), 20), np.arange(len(extra)))
    assert (change.finding, change.difference) == (finding, sum(extra) / (20 * len(extra)))
    assert (change.fixed, change.broken) == (sum(e < 0 for e in extra), sum(e > 0 for e in extra))
