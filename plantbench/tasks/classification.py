"""What the tasks of species and stages share: one label and one row of logits for each example."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torchmetrics.functional.classification import multiclass_accuracy

from plantbench.batches import UNLABELLED, ClassificationBatch
from plantbench.errors import InputError
from plantbench.losses import CrossEntropy
from plantbench.tasks.base import PlantTask

#: From (B, classes) logits and (B,) labels to one value, or to one for each example.
Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class ClassificationTask(PlantTask):
    """Also logs `train/accuracy`."""

    def __init__(self, network: nn.Module, loss: Loss | None = None, **settings: Any) -> None:
        super().__init__(network, **settings)
        self.loss = CrossEntropy() if loss is None else loss

    def training_values(self, batch: ClassificationBatch) -> dict[str, torch.Tensor]:
        logits, labels = self._logits(batch.inputs()), batch.labels
        if getattr(self.data, "skip_dark", False):
            labelled = labels != UNLABELLED
            logits, labels = logits[labelled], labels[labelled]
            if not len(labels):
                return {"loss": logits.sum()}  # This is 0, and still gives every parameter a gradient, as DDP needs.
        accuracy = multiclass_accuracy(logits.argmax(dim=1), labels, average="micro", validate_args=False)
        return {"loss": self.loss(logits, labels).mean(), "accuracy": accuracy}

    def _logits(self, inputs: torch.Tensor) -> torch.Tensor:
        logits, wanted = self.network(inputs), (len(inputs), self.data.num_classes)
        got = tuple(logits.shape) if isinstance(logits, torch.Tensor) else type(logits).__name__
        if got != wanted:
            raise InputError(f"The model must return logits of shape {wanted}, but gave {got}. See docs/models.md.")
        return logits.float()
