"""The text half of the screen: the verdict, both transcripts as a diff, and the faults."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.tabs.inspect import verdict
from app.tabs.inspect.comparison import Comparison
from app.tabs.inspect.markup import render
from app.wording import model_label
from engine.analysis.scoring import Alignment, Score, align
from engine.correction.faults import Fault
from engine.models.names import BUNDLED_MODEL
from engine.text.words import join_words
from engine.transcript import Transcript


@dataclass(frozen=True)
class MarkedWord:
    kind: str
    text: str  # with the space before it, in scripts that have one
    at_s: float


@dataclass(frozen=True)
class Column:
    id: str
    title: str
    words: Sequence[MarkedWord]
    score: Score | None  # against the reference, if there is one
    num_words: int  # as scored, to agree with the verdict


def summarise(comparison: Comparison, reference: str, normalizer: str) -> dict[str, str]:
    """HTML for each slot of the screen."""
    before, after, treatment = comparison.before, comparison.after, comparison.treatment
    comparison.turn.report("Scoring")
    words_before, words_after = ([word.text for word in each.words] for each in (before, after))
    language = before.language
    if scored := bool(reference.strip()):
        left, right = (align(reference, words, normalizer, language) for words in (words_before, words_after))
        judged = verdict.against_reference(treatment, left.score, right.score)
    else:
        right = align(words_before, words_after, normalizer, language)
        left = right.reversed()
        judged = verdict.without_reference(treatment, right.score, before, after)

    title = treatment.removeprefix("The ") or "no correction"
    columns = [
        _column("before", "Uncorrected", before, left, scored),
        _column("after", title[0].upper() + title[1:], after, right, scored),
    ]
    if not comparison.recognizer.num_layers:
        columns = [_column("after", "Transcript", after, right, scored)]
    return {
        "title": render("title", transcript=after, model=model_label(comparison.order.model)),
        "verdict": render("verdict", verdict=judged),
        "transcripts": render(
            "transcripts",
            columns=columns,
            faults=_faults(comparison),
            notes=_notes(comparison),
            scored=scored,
        ),
    }


def _column(name: str, title: str, transcript: Transcript, alignment: Alignment, scored: bool) -> Column:
    words, marked, at_s, previous = transcript.words, [], 0.0, ""
    # Many corpora are in capitals, which would shout beside a model's ordinary case.
    shouting = alignment.reference.text.isupper() and not alignment.hypothesis.text.isupper()
    for each in alignment.diff():
        missing = each.kind == "delete"
        if missing and not scored:
            continue  # The other column shows it.
        text = join_words([previous, each.text])[len(previous) :]
        previous = each.text
        if missing:
            marked.append(MarkedWord(each.kind, text.lower() if shouting else text, at_s))
        else:
            marked.append(MarkedWord(each.kind, text, words[each.index].start_s))
            at_s = words[each.index].end_s
    return Column(name, title, marked, alignment.score if scored else None, len(alignment.hypothesis.units))


def _faults(comparison: Comparison) -> dict[str, Sequence[Fault]]:
    """Under a heading for each decode, where one list cannot tell the whole story."""
    options, before, after = comparison.order.options, comparison.before.faults, comparison.after.faults
    if options.search != "attention":  # Faults are read from the attention search's γ.
        return {"Uncorrected": before} if comparison.treatment else {}
    return {"Uncorrected": before, "With the rule": after} if options.correction == "paper" else {"": after}


def _notes(comparison: Comparison) -> list[str]:
    notes = list(comparison.after.notes)
    if comparison.order.model == BUNDLED_MODEL:
        notes.append(f"{BUNDLED_MODEL} knows only the English digits, and writes digits whatever it hears.")
    if comparison.order.options.search != "attention":
        notes.append("Only the attention search is corrected and checked for faults.")
    elif comparison.treatment and not comparison.order.options.layers:
        notes.append("No layer is chosen, so no attention is edited.")
    return notes
