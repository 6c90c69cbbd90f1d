"""The LightningModule of each task: its loss, and what it adds to validation."""

from collections.abc import Callable
from typing import Any

import torch
from torchmetrics.classification import MulticlassAccuracy

from plantbench.datamodules.examples import UNLABELLED
from plantbench.datamodules.inputs import as_input
from plantbench.errors import InputError
from plantbench.metrics.detection import counting_threshold
from plantbench.scoring import score_part
from plantbench.tasks.predictors import Part, Predictor
from plantbench.tasks.training import Plan, TaskModule


class ClassificationModule(TaskModule):
    """Species and stages."""

    def __init__(self, predictor: Predictor, plan: Plan, task: str, loss: Callable[..., torch.Tensor]) -> None:
        super().__init__(predictor, plan, task)
        self.criterion = loss
        classes = max(2, len(predictor.known))
        self.curves.add_metrics(
            {"accuracy": MulticlassAccuracy(classes, average="micro", ignore_index=UNLABELLED, validate_args=False)}
        )

    def loss(self, batch: Any) -> torch.Tensor:
        planes, labels = batch
        logits = self.network(planes["features"] if "features" in planes else as_input(planes)).float()
        if logits.shape != (wanted := (len(labels), len(self.predictor.known))):
            raise InputError(f"The model gave logits of shape {tuple(logits.shape)}, not {wanted}. See docs/models.md.")
        self.curves.update(logits.argmax(dim=1), labels)
        labelled = labels != UNLABELLED
        return (self.criterion(logits, labels.clamp(min=0)) * labelled).sum() / labelled.sum().clamp(min=1)


class DetectionModule(TaskModule):
    def loss(self, batch: Any) -> torch.Tensor:
        images, targets = batch
        losses = self.network([as_input({"image": image[None]})[0] for image in images], targets)
        if not isinstance(losses, dict):
            raise InputError("While training, a detector must return a dict of losses. See docs/models.md.")
        return torch.stack(list(losses.values())).sum()

    def validate(self, part: Part) -> dict[str, Any]:
        predictions = part.predict(self.predictor)
        threshold = counting_threshold(part.truth, predictions)
        return score_part(part.truth, predictions.assign(counted=predictions["score"] >= threshold)) | {
            "threshold": threshold
        }
