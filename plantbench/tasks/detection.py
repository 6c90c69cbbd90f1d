"""The LightningModule for plant detection."""

import inspect
from typing import Any

import pandas as pd
import torch
from torch import nn

from plantbench.batches import DetectionBatch
from plantbench.errors import InputError
from plantbench.metrics.detection import counting_threshold
from plantbench.specs import SPECS
from plantbench.tables.truth import Truth
from plantbench.tasks.base import PlantTask

_IMAGES_FOR_THRESHOLD = 20


class DetectionTask(PlantTask):
    """Trains a detector on a `DetectionDataModule`.

    It monitors `val/ap`, and also logs each of the detector's losses as `train/loss_NAME`. Each validation chooses the
    score from which a detection is counted, and keeps it as `calibration["threshold"]`.

    Args:
        network: Follows torchvision's detectors, but with labels from 0 and no background class. Given images and
            targets it returns a dict of losses; given images alone, a dict of `boxes`, `scores` and `labels` for each.
        **settings: Those of `PlantTask`, such as `optimizer` and `scheduler`.
    """

    spec = SPECS["detection"]

    def __init__(self, network: nn.Module, **settings: Any) -> None:
        try:
            inspect.signature(network.forward).bind("images", "targets")
        except TypeError as error:
            raise InputError(
                f"{type(network).__name__} is not a detector: its forward must take images and targets. "
                "See docs/models.md."
            ) from error
        super().__init__(network, **settings)
        self.calibration = {"threshold": 0.5}

    def part_to_compile(self) -> nn.Module:
        """Only the backbone. The rest of a detector changes its shapes with the number of plants."""
        backbones = [module for name, module in self.network.named_modules() if name.split(".")[-1] == "backbone"]
        return backbones[0] if backbones else self.network

    def training_values(self, batch: DetectionBatch) -> dict[str, torch.Tensor]:
        losses = self.network(batch.inputs(), batch.targets)
        if not isinstance(losses, dict):
            raise InputError("While training, a detector must return a dict of losses. See docs/models.md.")
        named = {f"loss_{name.removeprefix('loss_')}": value for name, value in losses.items()}
        return {"loss": torch.stack(list(losses.values())).sum(), **named}

    def calibrated(self, truth: Truth, predictions: pd.DataFrame) -> pd.DataFrame:
        threshold = counting_threshold(truth, predictions)
        self.calibration = {"threshold": threshold}
        self.log_exactly({"val/threshold": threshold})
        return predictions.assign(counted=predictions["score"] >= threshold)

    def on_train_end(self) -> None:
        if self.data.splits["val"].table.empty or self.trainer.limit_val_batches == 0:
            self._calibrate_on_training_images()

    @torch.no_grad()
    def _calibrate_on_training_images(self) -> None:
        """Without a validation split, a few training images have to set the counting threshold."""
        training, examples = self.data.splits["train"], self.data.evaluation_dataset("train")
        rows = list(range(0, len(examples), 1 + len(examples) // _IMAGES_FOR_THRESHOLD))
        predictor = self.predictor(self.data)
        self.network.eval()
        with self.data.hardware.autocast(), self.uncompiled():
            outputs = predictor.predict_batch(examples.collate([examples[row] for row in rows]))
        self.network.train()
        samples = training.samples.iloc[rows]
        threshold = counting_threshold(training.only(samples["id"]), predictor.table(samples, outputs))
        self.calibration = {"threshold": threshold}
