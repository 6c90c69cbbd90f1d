"""Training for a given time, in a way that a given number of steps can repeat exactly."""

import time
from typing import Any

from lightning import Callback, LightningModule, Trainer

from plantbench.callbacks.ranks import highest_on_any_rank
from plantbench.optim import CosineSchedule


class TimeBudget(Callback):
    """Times training across resumes, and ends it when the time is up.

    Args:
        seconds: The budget, or None to keep the time only.
        fit_schedule: Whether a `CosineSchedule` is shortened to end with the budget.

    Attributes:
        planned_steps: The length that the schedule was given, once that has been decided.
    """

    def __init__(self, seconds: float | None = None, fit_schedule: bool = True) -> None:
        self.seconds, self.fit_schedule = seconds, fit_schedule
        self.planned_steps: int | None = None
        self._earlier_seconds = 0.0
        self._started_at: float | None = None
        self._last_step = 0

    @property
    def elapsed(self) -> float:
        """The seconds of training and validation so far."""
        if self._started_at is None:
            return self._earlier_seconds
        return self._earlier_seconds + time.monotonic() - self._started_at

    def fraction_done(self, trainer: Trainer) -> float:
        """Of the steps or of the time, whichever runs out first."""
        steps = self.planned_steps or trainer.estimated_stepping_batches
        return max(trainer.global_step / steps, self.elapsed / self.seconds if self.seconds else 0)

    def on_train_start(self, trainer: Trainer, task: LightningModule) -> None:
        self._started_at, self._last_step = time.monotonic(), trainer.global_step

    def on_train_end(self, trainer: Trainer, task: LightningModule) -> None:
        self._earlier_seconds, self._started_at = self.elapsed, None

    def on_train_batch_end(
        self, trainer: Trainer, task: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if not self.seconds or trainer.global_step == self._last_step:  # The latter while gradients accumulate.
            return
        self._last_step = step = trainer.global_step
        (elapsed,) = highest_on_any_rank(trainer, self.elapsed)
        schedule = task.lr_schedulers()
        if self.fit_schedule and self.planned_steps is None and isinstance(schedule, CosineSchedule):
            self.planned_steps = plan_steps(schedule, step, fitting=int(step * self.seconds / elapsed))
        if elapsed >= self.seconds or step == self.planned_steps:
            trainer.should_stop = True

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        if self.seconds and not trainer.sanity_checking:
            (elapsed,) = highest_on_any_rank(trainer, self.elapsed)
            trainer.should_stop = trainer.should_stop or elapsed >= self.seconds

    def state_dict(self) -> dict[str, Any]:
        return {"elapsed": self.elapsed, "planned_steps": self.planned_steps}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._earlier_seconds, self.planned_steps = state_dict["elapsed"], state_dict["planned_steps"]


def plan_steps(schedule: CosineSchedule, step: int, fitting: int) -> int | None:
    """Fix the schedule's length at about the `fitting` steps that the time allows, or return None if that can wait.

    It is fixed as late as possible, when the speed is best known, but before the learning rate begins to fall. A
    replay that has this length from the start then sees the very same learning rates.
    """
    limit = schedule.total_steps
    total = min(fitting, limit or fitting)
    if step < max(schedule.fall_begins(total), 1):
        return None
    while schedule.hold and schedule.fall_begins(total) < step - 1:  # The fall must not begin in the past.
        total += 1
    total = max(min(total, limit or total), step)
    schedule.end_at(total)
    return total
