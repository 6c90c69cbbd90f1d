"""What the tasks of species and stages share: one label and one row of logits for each example."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from timm.data.mixup import cutmix_bbox_and_lam
from torch import nn
from torchmetrics import Metric
from torchmetrics.functional.classification import multiclass_accuracy

from plantbench.batches import UNLABELLED, ClassificationBatch, hours_of
from plantbench.losses import CrossEntropy
from plantbench.metrics.measures import class_codes
from plantbench.models.calling import check_window, logits_of
from plantbench.tables.truth import probability_columns
from plantbench.tasks.base import OwnMetric, PlantTask

#: From (B, classes) logits and (B,) labels to one value, or to one for each example.
Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class ClassificationTask(PlantTask):
    """Also logs `train/accuracy`, unless images are mixed. Its `metrics` may be torchmetrics' too.

    Args:
        network: Takes a batch of crops, and returns their logits.
        loss: Takes logits and labels. The default is cross-entropy.
        mixup: The alpha of mixup, which blends each image with another. 0 turns it off.
        cutmix: The alpha of cutmix, which pastes in a part of another image. With both, each batch gets one of them.
        **settings: Those of `PlantTask`.
    """

    def __init__(
        self, network: nn.Module, loss: Loss | None = None, *, mixup: float = 0.0, cutmix: float = 0.0, **settings: Any
    ) -> None:
        super().__init__(network, **settings)
        self.loss = CrossEntropy() if loss is None else loss
        self.mixup, self.cutmix = mixup, cutmix

    @property
    def mixes_images(self) -> bool:
        return self.mixup > 0 or self.cutmix > 0

    def setup(self, stage: str) -> None:
        super().setup(stage)
        check_window(self.network, getattr(self.data, "window", 1))

    def training_values(self, batch: ClassificationBatch) -> dict[str, torch.Tensor]:
        inputs, own_fraction = self._mixed(batch.inputs()) if self.mixes_images else (batch.inputs(), 1.0)
        logits, labels = logits_of(self.network, inputs, hours_of(batch), self.data.num_classes), batch.labels.flatten()
        if self.mixes_images:
            own, other = self._mean_loss(logits, labels), self._mean_loss(logits, batch.labels.flip(0).flatten())
            return {"loss": own_fraction * own + (1 - own_fraction) * other}
        accuracy = multiclass_accuracy(
            logits.argmax(dim=1), labels, average="micro", ignore_index=self._ignored_label, validate_args=False
        )
        return {"loss": self._mean_loss(logits, labels), "accuracy": accuracy}

    @property
    def _ignored_label(self) -> int | None:
        """Picking out the labelled examples makes a GPU wait, so it is done only where some may be unlabelled."""
        return UNLABELLED if getattr(self.data, "skip_dark", False) or getattr(self.data, "window", 1) > 1 else None

    def _mixed(self, images: torch.Tensor) -> tuple[torch.Tensor, float]:
        """Mix each image with its partner in the reversed batch. Also returns the fraction that is its own.

        timm's `Mixup` gives soft labels, which only some losses take. Weighting two losses works with all of them.
        """
        if self.cutmix and (not self.mixup or np.random.random() < 0.5):
            own_fraction = np.random.beta(self.cutmix, self.cutmix)
            (top, bottom, left, right), own_fraction = cutmix_bbox_and_lam(images.shape, own_fraction)
            images[..., top:bottom, left:right] = images.flip(0)[..., top:bottom, left:right]
            return images, float(own_fraction)
        own_fraction = np.random.beta(self.mixup, self.mixup)
        return images.flip(0).lerp(images, own_fraction), own_fraction

    def _mean_loss(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        if self._ignored_label is not None:
            labelled = labels != self._ignored_label
            logits, labels = logits[labelled], labels[labelled]
            if not len(labels):
                return logits.sum()  # This is 0, and still gives every parameter a gradient, as DDP needs.
        return self.loss(logits, labels).mean()

    def as_table_metric(self, metric: Any) -> OwnMetric:
        if not isinstance(metric, Metric):
            return metric
        classes = self.data.classes

        def of_tables(labels: pd.DataFrame, predictions: pd.DataFrame) -> Any:
            fresh = metric.clone()
            probabilities = torch.tensor(predictions[probability_columns(classes)].to_numpy(), dtype=torch.float32)
            fresh.update(probabilities, torch.tensor(class_codes(labels["label"], classes)))
            fresh._to_sync = False  # Every device already has the whole split.
            return fresh.compute()

        return of_tables
