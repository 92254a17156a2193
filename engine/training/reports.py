"""What a training run tells those who watch it."""

from dataclasses import dataclass

from engine.corpus import SetAside


@dataclass(frozen=True)
class CorpusCheck:
    """How much of one corpus can be used, and why the rest cannot."""

    num_kept: int
    kept_s: float
    longest_s: float
    set_aside: list[SetAside]

    def __str__(self) -> str:
        noun = "recording" if self.num_kept == 1 else "recordings"
        return f"{self.num_kept} {noun} ({self.kept_s / 60:.1f} min), {len(self.set_aside)} set aside"


@dataclass(frozen=True)
class DataCheck:
    train: CorpusCheck
    valid: CorpusCheck
    vocab_size: int
    num_validated: int | None = None  # how many of `valid` each validation hears; None for all
    digest: str | None = None  # of the data, in a run's folder; release 0.1.0 kept none

    def __str__(self) -> str:
        lines = []
        for name, check in [("Training", self.train), ("Validation", self.valid)]:
            lines += [f"{name}: {check}", *(f"  {row}" for row in check.set_aside)]
        if self.num_validated not in (None, self.valid.num_kept):
            lines.append(f"Each validation hears a sample of {self.num_validated} of those.")
        return "\n".join([*lines, f"Vocabulary: {self.vocab_size} tokens"])


@dataclass(frozen=True)
class TrainingProgress:
    """The updates since the last such record."""

    update: int
    epochs: float
    elapsed_s: float  # of training and validation, summed over every process that has run it
    progress: float  # the share of the budget spent
    remaining_s: float
    loss: float | None  # per token; None if every batch was skipped
    lr: float
    audio_s_per_s: float
    skipped_batches: int  # since the run began, for a loss or gradient that was not finite

    def __str__(self) -> str:
        loss = "not finite" if self.loss is None else f"{self.loss:.3f}"
        skipped = f", {self.skipped_batches} batches skipped" if self.skipped_batches else ""
        return (
            f"update {self.update} ({self.progress:.0%}): loss {loss}, rate {self.lr:.2g}, "
            f"{self.audio_s_per_s:.0f} s of audio per second, {self.remaining_s / 60:.1f} min left{skipped}"
        )


@dataclass(frozen=True)
class Validation:
    """The scores of one checkpoint. Searches are greedy and uncorrected; Chinese counts by character."""

    update: int
    elapsed_s: float
    loss: float  # per token
    wer: float  # of the attention search, or without a decoder the transducer's, or else CTC's
    deletions: int
    insertions: int
    reference_words: int
    ctc_wer: float | None
    monotonicity: float | None  # the share of steps at which γ moves forward, given the true text

    def __str__(self) -> str:
        ctc = "" if self.ctc_wer is None else f", CTC WER {self.ctc_wer:.1%}"
        gamma = "" if self.monotonicity is None else f", γ advances at {self.monotonicity:.0%} of steps"
        return (
            f"validation at update {self.update}: loss {self.loss:.3f}, WER {self.wer:.1%} ({self.deletions} "
            f"deleted and {self.insertions} inserted, of {self.reference_words}){ctc}{gamma}"
        )
