"""Learning-rate schedules that advance at every optimiser step, and begin with an optional linear warm-up."""

import math
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler


class ConstantSchedule(LRScheduler):
    """Keeps the learning rate constant after the warm-up.

    Args:
        optimizer: The optimiser whose learning rates are scheduled.
        warmup_steps: The steps over which the learning rate rises from nearly 0.
    """

    def __init__(self, optimizer: Optimizer, warmup_steps: int = 0) -> None:
        self.warmup_steps = warmup_steps
        super().__init__(optimizer)

    def multiplier(self, step: int) -> float:
        """The factor on the learning rate after `step` steps, apart from the warm-up."""
        return 1.0

    def get_lr(self) -> list[Any]:
        step = self.last_epoch  # torch's name for the number of calls to `step`
        warmup = min(1.0, (step + 1) / max(self.warmup_steps, 1))
        return [base * (warmup * self.multiplier(step)) for base in self.base_lrs]

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._update_optimizer()

    def _update_optimizer(self) -> None:
        """Let a change between two steps count for the next one."""
        self._last_lr = self.get_lr()
        for group, learning_rate in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = learning_rate


class StepSchedule(ConstantSchedule):
    """Multiplies the learning rate by `factor` after every `every_steps` steps."""

    def __init__(self, optimizer: Optimizer, every_steps: int, factor: float = 0.5, warmup_steps: int = 0) -> None:
        self.every_steps, self.factor = every_steps, factor
        super().__init__(optimizer, warmup_steps)

    def multiplier(self, step: int) -> float:
        return self.factor ** (step // self.every_steps)


class PlateauSchedule(ConstantSchedule):
    """Multiplies the learning rate by `factor` whenever `patience` validations in a row bring no improvement."""

    def __init__(self, optimizer: Optimizer, patience: int = 10, factor: float = 0.5, warmup_steps: int = 0) -> None:
        self.patience, self.factor = patience, factor
        self.lowest_error = math.inf
        self.validations_without_gain = 0
        self.reductions = 0
        super().__init__(optimizer, warmup_steps)

    def multiplier(self, step: int) -> float:
        return self.factor**self.reductions

    def validated(self, error: float) -> None:
        """Take note of a validation, given as a value for which lower is better."""
        if error < self.lowest_error:
            self.lowest_error, self.validations_without_gain = error, 0
            return
        self.validations_without_gain += 1
        if self.validations_without_gain % self.patience == 0:
            self.reductions += 1
            self._update_optimizer()


class CosineSchedule(ConstantSchedule):
    """Holds the learning rate, then lets it fall to 0 along a cosine.

    Args:
        optimizer: The optimiser whose learning rates are scheduled.
        total_steps: The step at which 0 is reached. While it is None, the learning rate is held.
        hold: The fraction of `total_steps` before the fall begins.
        warmup_steps: The steps over which the learning rate rises from nearly 0.
    """

    def __init__(self, optimizer: Optimizer, total_steps: int | None, hold: float = 0.0, warmup_steps: int = 0) -> None:
        self.total_steps, self.hold = total_steps, hold
        super().__init__(optimizer, warmup_steps)

    def fall_begins(self, total_steps: int) -> int:
        """The last step at the full learning rate, in a schedule of this length."""
        return max(self.warmup_steps, int(self.hold * total_steps))

    def multiplier(self, step: int) -> float:
        if not self.total_steps:
            return 1.0
        start = self.fall_begins(self.total_steps)
        progress = min(1, max(step - start, 0) / max(self.total_steps - start, 1))
        return (1 + math.cos(math.pi * progress)) / 2

    def end_at(self, total_steps: int) -> None:
        self.total_steps = total_steps
        self._update_optimizer()
