"""How long a fold trains, and how often it is validated."""

import math
from dataclasses import dataclass
from typing import Any

from plantbench.errors import InputError
from plantbench.experiment.settings import Settings


@dataclass(frozen=True)
class Length:
    """A step is one of the optimiser, which may span several batches.

    Attributes:
        max_epochs: As Lightning takes it, with -1 for no limit.
        max_steps: Likewise.
    """

    batches_per_epoch: int
    batches_per_step: int
    max_epochs: int
    max_steps: int

    @classmethod
    def of(cls, settings: Settings, batches: int) -> Length:
        """`batches` is the length of the training loader."""
        trainer, accumulate = settings.trainer, settings.trainer.get("accumulate_grad_batches", 1)
        if trainer.get("fast_dev_run"):
            return cls(min(batches, int(trainer["fast_dev_run"])), accumulate, 1, int(trainer["fast_dev_run"]))
        limit = trainer.get("overfit_batches") or trainer.get("limit_train_batches")
        if limit is not None:  # As in Lightning, a whole number counts batches and a float is a fraction of them.
            batches = min(batches, int(limit)) if isinstance(limit, int) or limit > 1 else int(batches * limit)

        max_epochs, max_steps = trainer.get("max_epochs"), trainer.get("max_steps")
        if max_epochs is None and max_steps in (None, -1) and not settings.minutes:
            if not (settings.default_epochs or settings.default_steps):
                raise InputError("Nothing ends training. Set minutes, trainer.max_epochs or trainer.max_steps.")
            steps_per_epoch = math.ceil(batches / accumulate)
            max_steps = max(settings.default_epochs * steps_per_epoch, settings.default_steps)
        if settings.optim.total_steps and (max_steps in (None, -1) or max_steps > settings.optim.total_steps):
            max_steps = settings.optim.total_steps
        return cls(
            batches, accumulate, -1 if max_epochs is None else max_epochs, -1 if max_steps is None else max_steps
        )

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.batches_per_epoch / self.batches_per_step)

    @property
    def total_steps(self) -> int | None:
        """None if only the time or a callback ends training."""
        limits = [self.max_steps] if self.max_steps >= 0 else []
        if self.max_epochs >= 0:
            limits.append(self.max_epochs * self.steps_per_epoch)
        return min(limits, default=None)

    def trainer_arguments(self, trainer: dict[str, Any], watch_validation: bool) -> dict[str, Any]:
        """Lightning's arguments for when to stop and when to validate, given the `trainer.*` settings."""
        interval, epochs = trainer.get("val_check_interval"), trainer.get("check_val_every_n_epoch")
        if interval is None and epochs is None and not watch_validation:
            # Validation then only draws curves, and should cost little.
            steps = math.ceil(self.total_steps / 5) if self.total_steps else max(2 * self.steps_per_epoch, 200)
            interval = steps * self.batches_per_step
        if epochs is None and (interval is None or isinstance(interval, float)):
            epochs = 1
        return {
            "max_epochs": self.max_epochs,
            "max_steps": self.max_steps,
            "val_check_interval": interval,
            "check_val_every_n_epoch": epochs,
        }
