"""The LightningModule for plant detection."""

import inspect
from typing import Any, cast

import pandas as pd
import torch
from lightning.pytorch.utilities import move_data_to_device
from torch import nn

from plantbench.batches import DetectionBatch
from plantbench.datamodules import DetectionDataModule
from plantbench.errors import InputError
from plantbench.metrics.thresholds import counting_thresholds, is_counted
from plantbench.specs import SPECS
from plantbench.tables.truth import Truth
from plantbench.tasks.base import PlantTask

_IMAGES_FOR_THRESHOLD = 20
_EXAMPLES_FOR_LOSS = 512


class DetectionTask(PlantTask):
    """Trains a detector on a `DetectionDataModule`.

    It monitors `val/ap`, and also logs each of the detector's losses as `train/loss_NAME`. Each validation chooses the
    score from which a detection is counted, and keeps it as `calibration["threshold"]`, and each class's own as
    `calibration["threshold/NAME"]`. `val/loss` costs a further pass, so it is logged only if a callback monitors it.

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

    def on_validation_epoch_start(self) -> None:
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        is_monitored = any(getattr(callback, "monitor", None) == "val/loss" for callback in callbacks)
        if is_monitored and not self.trainer.sanity_checking:
            self.log_exactly({"val/loss": self._validation_loss()})

    def _validation_loss(self) -> float:
        """Detectors give losses only in training mode. Batch norm and dropout stay out of it, and so learn nothing."""
        for module in self.network.modules():
            has_children = next(module.children(), None) is not None
            module.training = module is self.network or (has_children and not hasattr(module, "running_mean"))
        losses = []
        with torch.random.fork_rng([]), self.data.hardware.autocast(), self.uncompiled():
            torch.default_generator.manual_seed(0)  # Some detectors sample their anchors.
            for batch in cast(DetectionDataModule, self.data).validation_batches(_EXAMPLES_FOR_LOSS):
                losses.append(self.training_values(move_data_to_device(batch, self.device))["loss"])
        self.network.eval()
        return float(torch.stack(losses).mean())

    def predictor_settings(self) -> dict[str, Any]:
        by_class = {key.partition("/")[2]: value for key, value in self.calibration.items() if "/" in key}
        return {"threshold": self.calibration["threshold"], "thresholds": by_class}

    def calibrated(self, truth: Truth, predictions: pd.DataFrame) -> pd.DataFrame:
        self._calibrate(truth, predictions)
        self.log_exactly({"val/threshold": self.calibration["threshold"]})
        return predictions.assign(counted=is_counted(predictions, **self.predictor_settings()))

    def _calibrate(self, truth: Truth, predictions: pd.DataFrame) -> None:
        self._set_thresholds(*counting_thresholds(truth, predictions))

    def calibrate_as(self, predictor: Any) -> None:
        self._set_thresholds(predictor.threshold, predictor.thresholds)

    def _set_thresholds(self, common: float, by_class: dict[str, float]) -> None:
        self.calibration = {"threshold": common} | {f"threshold/{name}": value for name, value in by_class.items()}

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
        self._calibrate(training.only(samples["id"]), predictor.table(samples, outputs))
