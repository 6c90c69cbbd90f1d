"""Training examples for detectors: whole images, or crops from a pyramid."""

from collections.abc import Sequence
from typing import Any

import albumentations as A
import numpy as np
import pandas as pd
import torch

from plantbench.datamodules.cache import Pixels
from plantbench.datamodules.examples import Examples, Key, seeded
from plantbench.datamodules.pyramid import STEP, Pyramid
from plantbench.formats.images import resized, window
from plantbench.metrics.measures import class_codes
from plantbench.phenotyping.boxes import centres, sides
from plantbench.tables.dataset import BOX
from plantbench.tables.truth import Truth

_IGNORED = -1  # a box that is neither a plant to find nor background
_ZOOM = 0.35  # natural logarithm of the largest random change of scale
_ON_A_PLANT = 0.8


class SceneExamples(Examples):
    def __init__(
        self,
        pixels: Pixels,
        rows: np.ndarray,
        truth: Truth,
        classes: list[str],
        augment: Sequence[Any],
        pyramid: Pyramid | None,
    ) -> None:
        self.pixels, self.rows, self.pyramid = pixels, rows, pyramid
        plants = truth.table.dropna(subset="label")
        self.boxes = plants[BOX].to_numpy(float)
        self.labels = np.where(plants["crowd"], _IGNORED, class_codes(plants["label"], classes))
        self.starts = np.searchsorted(pd.Index(truth.samples["id"]).get_indexer(plants["id"]), np.arange(len(rows) + 1))
        self.augment = A.Compose(list(augment), A.BboxParams("pascal_voc", label_fields=["labels"], clip=True))
        counts = plants["label"].map(plants["label"].value_counts()).to_numpy(float)
        self.rarity = counts.max(initial=1) / counts
        # An epoch has as many crops of an image as would cover it, and more if it holds a rare class.
        area = truth.samples[["width", "height"]].prod(axis=1).to_numpy() * getattr(pixels.source, "scale", 1) ** 2
        rarest = np.array([own.max(initial=1) for own in np.split(self.rarity, self.starts[1:-1])])
        crops = np.ceil(area / pyramid.crop**2 * rarest**0.25).astype(int) if pyramid else 1
        self.scene_of = np.repeat(np.arange(len(rows)), crops)

    def __len__(self) -> int:
        return len(self.scene_of)

    def __getitem__(self, key: Key) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
        scene = self.scene_of[key[2]]
        item, own = self.pixels[self.rows[scene]], slice(*self.starts[scene : scene + 2])
        pixels, labels = item.pixels, self.labels[own]
        boxes = self.boxes[own] * np.tile(item.scale, 2) - np.tile(item.offset, 2)
        generator = seeded(self.augment, key)
        if self.pyramid:
            pixels, boxes, labels = _crop(pixels, boxes, labels, self.rarity[own], self.pyramid, generator)
        boxes = boxes.clip(0, pixels.shape[1::-1] * 2)
        seen = sides(boxes).min(axis=1) >= 1
        changed = self.augment(image=pixels, bboxes=boxes[seen].astype(np.float32), labels=labels[seen])
        boxes, labels = np.float32(changed["bboxes"]).reshape(-1, 4), np.array(changed["labels"]).astype(np.int64)
        wanted = labels != _IGNORED
        target = {"boxes": boxes[wanted], "labels": labels[wanted], "ignore": boxes[~wanted]}
        return torch.from_numpy(np.array(changed["image"])), {name: torch.from_numpy(v) for name, v in target.items()}

    @staticmethod
    def collate(examples: list[Any]) -> Any:
        return [image for image, _ in examples], [target for _, target in examples]


def _crop(
    pixels: np.ndarray,
    boxes: np.ndarray,
    labels: np.ndarray,
    rarity: np.ndarray,
    pyramid: Pyramid,
    generator: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size, longer = np.array(pixels.shape[1::-1]), sides(boxes).max(axis=1)
    if len(boxes) and generator.random() < _ON_A_PLANT:
        # Large plants and weeds among a crop are few; without these weights they would hardly be seen.
        levels = pyramid.level_of(longer)
        chances = np.bincount(levels)[levels] ** -0.5 * rarity**0.75
        plant = generator.choice(len(boxes), p=chances / chances.sum())
        level, centre = levels[plant], centres(boxes)[plant]
    else:
        chances = float(STEP) ** -np.arange(pyramid.levels)
        level, centre = generator.choice(pyramid.levels, p=chances / chances.sum()), generator.random(2) * size
    side = round(pyramid.crop * STEP**level * np.exp(generator.uniform(-_ZOOM, _ZOOM)))
    corner = centre - side * generator.uniform(0.2, 0.8, 2)
    corner = corner.clip(np.minimum(size - side, 0), np.maximum(size - side, 0)).round().astype(int)
    zoom = pyramid.crop / side
    crop = resized(window(pixels, corner[0], corner[1], side, side), pyramid.crop, pyramid.crop)

    boxes, longer = (boxes - np.tile(corner, 2)) * zoom, longer * zoom
    visible = sides(boxes.clip(0, pyramid.crop)).prod(axis=1) / sides(boxes).prod(axis=1)
    labels = np.where((visible < 0.3) | (longer < 5), _IGNORED, labels)
    # A plant too large for this level is background here, so that its leaves are not taken for plants.
    own = longer <= pyramid.span(level, 1.5)[1]
    return crop, boxes[own], labels[own]
