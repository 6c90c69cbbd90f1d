"""Datasets of classified crops. An augmented example depends on its key alone, whichever worker loads it."""

import random
from collections.abc import Sequence
from typing import Any

import albumentations as A
import cv2
import numpy as np
import torch

from plantbench.batches import UNLABELLED, CropBatch, CropExample, FeatureBatch
from plantbench.datamodules.sampler import ExampleKey
from plantbench.preprocessing.cache import Pixels
from plantbench.preprocessing.sources import Crop, CutOuts, PotCrops


class Examples(torch.utils.data.Dataset[Any]):
    """The examples of one split. Index them with an `ExampleKey`, or with a row for a random augmentation."""

    #: Whether an example takes so long to make that loader processes help.
    worth_workers = True

    def __len__(self) -> int:
        raise NotImplementedError

    def collate(self, examples: Any) -> Any:
        """The `collate_fn` that makes a batch of these examples."""
        raise NotImplementedError


def row_of(key: ExampleKey | int) -> int:
    return key.row if isinstance(key, ExampleKey) else key


def generator_of(key: ExampleKey | int) -> np.random.Generator:
    return np.random.default_rng(key if isinstance(key, ExampleKey) else int(torch.randint(2**62, ())))


def seed_augmentation(augment: A.Compose, key: ExampleKey | int) -> np.random.Generator:
    """Give `augment` fresh generators. With its own `seed=`, all transforms would make the same random decisions."""
    generator = generator_of(key)
    augment.set_random_state(generator, random.Random(int(generator.integers(2**63))))
    return generator


class CropExamples(Examples):
    """Cut-outs or pots, each with a class.

    Args:
        pixels: The pixels of all samples of the dataset.
        rows: The split's samples among them.
        labels: The class of each of those.
        augment: albumentations transforms.
        skip_unusable: Whether frames that do not show the plant lose their label.
    """

    def __init__(
        self,
        pixels: Pixels,
        rows: np.ndarray,
        labels: np.ndarray,
        augment: Sequence[Any] = (),
        skip_unusable: bool = False,
    ) -> None:
        assert isinstance(pixels.source, CutOuts | PotCrops)
        self.pixels, self.source, self.rows, self.labels = pixels, pixels.source, rows, labels
        self.augment = A.Compose(list(augment), mask_interpolation=cv2.INTER_LINEAR, is_check_shapes=False)
        self.skip_unusable = skip_unusable

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: ExampleKey | int) -> CropExample:
        return self._example(row_of(key), key)

    def augmented_alike(self, rows: list[int], generator: np.random.Generator) -> list[CropExample]:
        """Examples that are all turned, zoomed and lit in the same way."""
        key = ExampleKey(int(generator.integers(2**62)), epoch=0, row=0)
        return [self._example(row, key) for row in rows]

    def _example(self, row: int, key: ExampleKey | int) -> CropExample:
        crop = self.source.unpack(self.pixels[self.rows[row]])
        if self.augment.transforms:
            seed_augmentation(self.augment, key)
            crop = self._augmented(crop)
        if self.skip_unusable and not crop.usable:
            return CropExample(crop, UNLABELLED, row)
        return CropExample(crop, int(self.labels[row]), row)

    def _augmented(self, crop: Crop) -> Crop:
        if crop.depth is None:
            return crop._replace(color=self.augment(image=crop.color)["image"])
        # albumentations moves a mask with its image, and never changes its values as it does the colours.
        changed = self.augment(image=crop.color, mask=crop.depth)
        return crop._replace(color=changed["image"], depth=changed["mask"])

    def collate(self, examples: Sequence[CropExample]) -> CropBatch:
        return CropBatch.collate(examples)


class FeatureExamples(Examples):
    """A frozen backbone's features, each with a class. An example is only a row, and `collate` looks them up."""

    worth_workers = False

    def __init__(self, features: np.ndarray, labels: np.ndarray) -> None:
        self.features, self.labels = features, labels

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, key: ExampleKey | int) -> int:
        return row_of(key)

    def collate(self, examples: Sequence[int]) -> FeatureBatch:
        rows = np.array(examples)
        return FeatureBatch(torch.from_numpy(self.features[rows]), torch.from_numpy(self.labels[rows]), rows)
