"""Training examples. Each is a function of (seed, epoch, index) alone, whatever the workers or a resume do."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import albumentations as A
import cv2
import numpy as np
import torch
from torch.utils.data import Dataset, default_collate

from plantbench.datamodules.cache import Pixels
from plantbench.datamodules.sources import CutOuts, PotCrops

Key = tuple[int, int, int]
UNLABELLED = -1


class Examples(Dataset[Any]):
    def __len__(self) -> int:
        raise NotImplementedError

    @staticmethod
    def collate(examples: list[Any]) -> Any:
        return default_collate(examples)


def seeded(augment: A.Compose, key: Key) -> np.random.Generator:
    """Give `augment` fresh generators. Its own `seed=` makes all transforms share one stream of decisions."""
    generator = np.random.default_rng(key)
    augment.set_random_state(generator, random.Random(int(generator.integers(2**63))))
    return generator


class Crops(Examples):
    """Cut-outs or pot crops, each with a class."""

    def __init__(
        self, pixels: Pixels, rows: np.ndarray, labels: np.ndarray, augment: Sequence[Any], skip_unusable: bool = False
    ) -> None:
        self.pixels, self.rows, self.labels, self.skip_unusable = pixels, rows, labels, skip_unusable
        self.augment = A.Compose(list(augment), mask_interpolation=cv2.INTER_LINEAR, is_check_shapes=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: Key) -> tuple[dict[str, np.ndarray], int]:
        source, item = self.pixels.source, self.pixels[self.rows[key[2]]]
        assert isinstance(source, CutOuts | PotCrops)
        seeded(self.augment, key)
        planes = {name: np.array(plane) for name, plane in self.augment(**source.unpack(item)).items()}
        blind = self.skip_unusable and isinstance(source, PotCrops) and not source.usable(item)
        return planes, UNLABELLED if blind else int(self.labels[key[2]])


@dataclass
class Features(Examples):
    """A frozen backbone's features, each with a class."""

    features: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitems__(self, keys: list[Key]) -> Any:
        rows = [key[2] for key in keys]
        return {"features": torch.from_numpy(self.features[rows])}, torch.from_numpy(self.labels[rows])

    @staticmethod
    def collate(examples: Any) -> Any:
        return examples
