"""Ending a training that has diverged, instead of storing a useless model."""

from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer

from plantbench.callbacks.ranks import highest_on_any_rank
from plantbench.errors import PlantbenchError

_BATCHES_BETWEEN_CHECKS = 50  # Reading the loss makes a GPU wait. A NaN stays in the sum until it is looked at.


class StopOnNaN(Callback):
    """Raises `PlantbenchError` if a training loss is NaN or infinite."""

    def __init__(self) -> None:
        self._sum = torch.zeros(())

    def on_train_batch_end(
        self, trainer: Trainer, task: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._sum = self._sum + outputs["loss"]
        if task.device.type == "cpu" or trainer.fit_loop.total_batch_idx % _BATCHES_BETWEEN_CHECKS == 0:
            self._check(trainer)

    def on_validation_start(self, trainer: Trainer, task: LightningModule) -> None:
        self._check(trainer)

    def on_train_end(self, trainer: Trainer, task: LightningModule) -> None:
        self._check(trainer)

    def _check(self, trainer: Trainer) -> None:
        (diverged,) = highest_on_any_rank(trainer, not self._sum.isfinite())
        self._sum = torch.zeros(())
        if diverged:
            raise PlantbenchError(
                f"{trainer.default_root_dir}: the loss became NaN by step {trainer.global_step}. "
                "Lower optim.lr, or set optim.clip=1 or trainer.precision=32."
            )
