"""What the datamodules of species and stages share."""

import numpy as np

from plantbench.datamodules.base import PlantDataModule
from plantbench.datamodules.examples import CropExamples, Examples
from plantbench.metrics.measures import class_codes
from plantbench.predictors.classification import crops_per_batch
from plantbench.preprocessing.sources import fitted_size


class ClassificationDataModule(PlantDataModule):
    """Serves `CropBatch`es."""

    #: Whether frames that do not show the plant are left out of the training loss.
    skip_dark = False
    #: Whether all classes are drawn equally often.
    balance_classes = False
    #: The frames in an example.
    window = 1

    @property
    def input_size(self) -> int:
        """`size`, or if that is None, the side that suits the training samples."""
        return self.size or fitted_size(self.splits["train"].table)

    def describe_examples(self) -> str:
        return f"images of {self.source.size} px" + (" with depth" if self.in_channels == 4 else "")

    def labels(self, split: str) -> np.ndarray:
        """Each sample's position in `known_classes`, or `UNLABELLED` if its class is not among them."""
        return class_codes(self.splits[split].table["label"], self.known_classes).astype(np.int64)

    def balanced_class_weights(self) -> np.ndarray:
        """For each of `known_classes`, the weight that makes all classes of the training split count the same."""
        counts = np.bincount(self.labels("train"), minlength=self.num_classes)
        return counts.sum() / (np.count_nonzero(counts) * np.maximum(counts, 1))

    def sampling_weights(self) -> np.ndarray | None:
        return self.balanced_class_weights()[self.labels("train")] if self.balance_classes else None

    def train_dataset(self) -> Examples:
        return self.train_crops()

    def train_crops(self) -> CropExamples:
        rows = self.dataset.rows_of(self.splits["train"])
        return CropExamples(self.pixels, rows, self.labels("train"), self.augment, self.skip_dark)

    def evaluation_dataset(self, split: str) -> Examples:
        return self.evaluation_crops(split)

    def evaluation_crops(self, split: str) -> CropExamples:
        return CropExamples(self.pixels, self.dataset.rows_of(self.splits[split]), self.labels(split))

    def evaluation_batch_size(self) -> int:
        return max(1, crops_per_batch(self.source.size, self.hardware.device) // self.window)
