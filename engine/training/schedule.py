"""Eden, and the clocks that fit it and the model's schedules to a run of any length."""

from dataclasses import dataclass

# The recipe's constants suit about 50 epochs and tens of thousands of updates. A run outside that range reads
# them off the share of its budget spent, so that warm-up, decay and the heavy early dropping all still end.
MIN_UPDATES = 10_000
MAX_EPOCHS = 50
MIN_SCHEDULE_COUNT = 40_000
SECONDS_PER_SCHEDULE_COUNT = 600


@dataclass(frozen=True)
class Eden:
    """Zipformer's learning-rate schedule: a warm-up, then decay with both updates and epochs."""

    base_lr: float = 0.045
    decay_updates: float = 7500
    decay_epochs: float = 3.5
    warmup_updates: float = 500
    warmup_start: float = 0.1

    def __call__(self, update: float, epochs_done: float) -> float:
        """The learning rate of an update, counted from 1."""
        decay = (1 + (update / self.decay_updates) ** 2) * (1 + (epochs_done / self.decay_epochs) ** 2)
        warmup = min(1.0, self.warmup_start + (1 - self.warmup_start) * update / self.warmup_updates)
        return float(self.base_lr * decay**-0.25 * warmup)


@dataclass(frozen=True)
class Clock:
    """Where a run stands, as its schedules see it."""

    update: float
    epochs_done: float
    schedule_count: float

    @classmethod
    def fitted(cls, updates_done: int, epochs_done: int, progress: float, batch_s: float) -> "Clock":
        """`progress` is the share of the budget spent, and `batch_s` the batch size summed over devices."""
        return cls(
            update=max(updates_done + 1, progress * MIN_UPDATES),
            epochs_done=min(epochs_done, progress * MAX_EPOCHS),
            schedule_count=max(
                updates_done * batch_s / SECONDS_PER_SCHEDULE_COUNT, progress * MIN_SCHEDULE_COUNT
            ),
        )
