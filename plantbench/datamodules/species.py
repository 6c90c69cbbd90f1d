"""The datamodule for species classification."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from plantbench.datamodules.classification import ClassificationDataModule
from plantbench.datamodules.examples import Examples, FeatureExamples
from plantbench.datamodules.features import cached_features
from plantbench.hardware import Hardware
from plantbench.models.classifiers import FrozenBackbone
from plantbench.preprocessing.sources import CutOuts
from plantbench.specs import SPECS


class SpeciesDataModule(ClassificationDataModule):
    """Square images of single plants: whole files, or cut-outs where the dataset has boxes.

    Its batches are `CropBatch`es. For a `FrozenBackbone` with `augment=[]` they are `FeatureBatch`es, whose features
    are computed only once.

    Args:
        root: The dataset's folder, in any format of docs/data.md.
        fold: Which fold's training, validation and test splits are served.
        size: The side of an image in pixels. With None it follows the samples, from 64 to 128.
        batch_size: The examples in a training batch, over all devices.
        balance_classes: Whether training examples are drawn so that all classes are equally frequent.
        **settings: Those of `PlantDataModule`, such as `cv`, `augment`, `group` or `seed`.
    """

    spec = SPECS["species"]

    def __init__(
        self,
        root: Path | str,
        fold: int = 0,
        size: int | None = 160,
        batch_size: int = 64,
        *,
        balance_classes: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(root, fold, size, batch_size, **settings)
        self.balance_classes = balance_classes

    @cached_property
    def source(self) -> CutOuts:
        return CutOuts(self.input_size)

    def fill_cache(self, network: nn.Module, hardware: Hardware) -> Path:
        self._features(network, hardware)
        return super().fill_cache(network, hardware)

    def train_dataset(self) -> Examples:
        return self._feature_examples("train") or super().train_dataset()

    def evaluation_dataset(self, split: str) -> Examples:
        return self._feature_examples(split) or super().evaluation_dataset(split)

    def _features(self, network: Any, hardware: Hardware) -> np.ndarray | None:
        if not isinstance(network, FrozenBackbone) or self.augment:
            return None
        return cached_features(self.pixels, self.source, network.frozen, hardware, self.dataset.cache.path)

    def _feature_examples(self, split: str) -> FeatureExamples | None:
        task = self.trainer.lightning_module if self.trainer else None
        if getattr(task, "mixes_images", False):
            return None
        features = self._features(getattr(task, "network", None), self.hardware)
        if features is None:
            return None
        return FeatureExamples(features[self.dataset.rows_of(self.splits[split])], self.labels(split))
