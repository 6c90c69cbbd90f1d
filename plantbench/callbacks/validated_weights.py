"""Making sure that the weights which are stored and tested are ones that were validated."""

import math
from typing import Any

import torch
from lightning import Callback, Trainer

from plantbench.callbacks.ranks import highest_on_any_rank
from plantbench.tasks import PlantTask

Weights = dict[str, torch.Tensor]


class ValidatedWeights(Callback):
    """Keeps a copy of the best or the last validated weights, and can stop training early.

    The copy is taken while validation is under way. A callback that swaps in averaged weights for validation, such
    as `EMAWeightAveraging`, therefore has those kept.

    Args:
        keep: `best` or `last`.
        patience: Stop training after this many validations in a row without improvement.

    Attributes:
        scores: The validation scores of the weights that are kept.
    """

    def __init__(self, keep: str = "best", patience: int | None = None) -> None:
        self.keep, self.patience = keep, patience
        self.weights: Weights | None = None
        self.scores: dict[str, float | None] = {}
        self.calibration: dict[str, float] = {}
        self.lowest_error = math.inf
        self.validations_without_gain = 0
        self._latest: Weights | None = None

    def on_train_batch_end(self, trainer: Trainer, task: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        is_last_epoch = trainer.current_epoch + 1 == trainer.max_epochs
        if trainer.global_step == trainer.max_steps or (is_last_epoch and trainer.is_last_batch):
            trainer.should_stop = True  # Lightning then logs and validates this step, wherever it falls.

    def on_validation_batch_end(
        self, trainer: Trainer, task: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if batch_idx == 0 and not trainer.sanity_checking:
            self._latest = {name: value.to("cpu", copy=True) for name, value in task.network.state_dict().items()}

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        if trainer.sanity_checking:
            return
        improved = task.validation_error < self.lowest_error
        if improved:
            self.lowest_error, self.validations_without_gain = task.validation_error, 0
        else:
            self.validations_without_gain += 1
        if improved or self.keep == "last":
            self.weights, self.scores, self.calibration = self._latest, task.scores, task.calibration
        if self.patience and self.validations_without_gain >= self.patience:
            trainer.should_stop = True

    def has_seen(self, trainer: Trainer, task: PlantTask) -> bool:
        """Whether the task's present weights are those of the latest validation."""
        present = task.network.state_dict()
        same = self._latest and all(present[name].cpu().equal(value) for name, value in self._latest.items())
        (differs,) = highest_on_any_rank(trainer, not same)
        return not differs

    def restore(self, task: PlantTask) -> None:
        """Put the kept weights, and the calibration that goes with them, into the task."""
        if self.weights:
            task.network.load_state_dict(self.weights)
            task.calibration = self.calibration

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {
            "lowest_error": self.lowest_error,
            "validations_without_gain": self.validations_without_gain,
        }
        if self.keep == "best":  # Otherwise a later validation replaces these anyway.
            state |= {"weights": self.weights, "scores": self.scores, "calibration": self.calibration}
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
