"""The batches of a run. Each follows from the seed and its place in the run, which is all a resume needs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from engine.corpus.loading import read_ahead
from engine.runs.distributed import ProcessGroup
from engine.training.data_check import TrainingData
from engine.training.examples import Renderer, Speech
from engine.training.options import Recipe, TrainOptions
from engine.training.sampler import Example, plan_epoch

MIN_VALID_BATCH_S = 120.0  # Without gradients far more fits, and a search takes as many steps for any batch.
# Joined strings reach their full length once this much audio has been heard. A new model finds its alignment
# far sooner on short ones.
JOIN_RAMP_S = 10_000.0
SAMPLE_S = 300.0


@dataclass(frozen=True)
class TrainingStep:
    """One process's part of an update."""

    speech: Speech
    seed: int
    epoch_done: float  # the share of the epoch that is over after this update
    batches_done: int  # in this epoch, by all processes


class Feed:
    def __init__(
        self, data: TrainingData, options: TrainOptions, recipe: Recipe, group: ProcessGroup
    ) -> None:
        self.data, self.options, self.recipe, self.group = data, options, recipe, group
        noise = data.noise if data.noise.clips else None
        self.renderer = Renderer(data.train, options.perturb, noise)

    def epoch(self, epoch: int, batches_done: int) -> Iterator[TrainingStep]:
        """The rest of an epoch. If its batches do not divide among the processes, a few are used twice."""
        plan, group = self._plan(epoch), self.group

        def step(first: int) -> TrainingStep:
            rng = np.random.default_rng([self.options.seed, epoch, first + group.rank, 1])
            speech = self.renderer.render(plan[(first + group.rank) % len(plan)], rng)
            done = first + group.size
            return TrainingStep(speech, int(rng.integers(2**63)), min(1.0, done / len(plan)), done)

        return read_ahead(step, range(batches_done, len(plan), group.size))

    def longest_batch(self) -> Speech:
        """The batch that needs the most memory, which goes with the square of its length."""
        batch = max(self._plan(0), key=lambda batch: len(batch) * max(e.duration_s for e in batch) ** 2)
        return self.renderer.render(batch, np.random.default_rng(0))

    def sample(self) -> Iterator[Speech]:
        """A few minutes of examples from all over the corpus, the same in every process."""
        examples, rng = [each for batch in self._plan(0) for each in batch], np.random.default_rng(0)
        left_s = SAMPLE_S
        for index in rng.permutation(len(examples)):
            if left_s <= 0:
                return
            left_s -= examples[index].duration_s
            yield self.renderer.render([examples[index]], rng)

    def validation(self) -> Iterator[Speech]:
        """This process's share of the validation sample: joined as in training, but otherwise untouched."""
        store, join_s = self.data.valid, self.recipe.join_s
        durations_s = [clip.duration_s for clip in store.clips]
        batch_s = max(self.recipe.batch_s, MIN_VALID_BATCH_S)
        plan = plan_epoch(durations_s, batch_s, join_s, False, np.random.default_rng(0))
        for index in range(self.group.rank, len(plan), self.group.size):
            yield Renderer(store).render(plan[index], np.random.default_rng(index))

    def _plan(self, epoch: int) -> list[list[Example]]:
        durations_s = [clip.duration_s for clip in self.data.train.clips]
        batch_s = self.recipe.batch_s / (2 if self.options.cr_ctc else 1)  # CR-CTC doubles each batch.
        rng = np.random.default_rng([self.options.seed, epoch])
        join_s = self.recipe.join_s * min(1.0, (epoch + 1) * sum(durations_s) / JOIN_RAMP_S)
        return plan_epoch(durations_s, batch_s, join_s, self.options.perturb, rng)
