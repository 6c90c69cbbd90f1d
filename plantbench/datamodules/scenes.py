"""Datasets for detectors: augmented crops or images to train on, and whole scenes to predict."""

from collections.abc import Sequence
from typing import Any

import albumentations as A
import numpy as np
import pandas as pd
import torch

from plantbench.batches import DetectionBatch, DetectionExample, SceneBatch, SceneExample
from plantbench.datamodules.examples import Examples, row_of, seed_augmentation
from plantbench.datamodules.sampler import ExampleKey
from plantbench.formats.images import resized, window
from plantbench.metrics.measures import class_codes
from plantbench.phenotyping.boxes import centres, sides
from plantbench.preprocessing.cache import Pixels
from plantbench.preprocessing.pyramid import STEP, Pyramid
from plantbench.tables.dataset import BOX
from plantbench.tables.truth import Truth

_IGNORED = -1  # the label of a box that is neither a plant to find nor background
_ZOOM = 0.35  # the natural logarithm of the largest random change of scale
_ON_A_PLANT = 0.8  # the fraction of crops that are placed around a plant


class SceneExamples(Examples):
    """Whole images, straight from the cache."""

    worth_workers = False  # Sending an image between processes takes longer than reading it.

    def __init__(self, pixels: Pixels, rows: np.ndarray) -> None:
        self.pixels, self.rows = pixels, rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> SceneExample:
        return SceneExample(self.pixels[self.rows[row]], row)

    def collate(self, examples: Sequence[SceneExample]) -> SceneBatch:
        return SceneBatch.collate(examples)


class DetectionExamples(Examples):
    """Random crops from the levels of a pyramid or, without one, whole images.

    Args:
        pixels: The pixels of all images of the dataset.
        rows: The training images among them.
        truth: Their boxes.
        classes: The classes that labels are positions in.
        augment: albumentations transforms.
        pyramid: The side of a crop and the number of levels.
    """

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
        self.augment = A.Compose(list(augment), A.BboxParams("pascal_voc", label_fields=["labels"], clip=True))
        plants = truth.table.dropna(subset="label")
        self.boxes = plants[BOX].to_numpy(float)
        self.labels = np.where(plants["crowd"], _IGNORED, class_codes(plants["label"], classes))
        class_sizes = plants["label"].map(plants["label"].value_counts()).to_numpy(float)
        self.rarity = class_sizes.max(initial=1) / class_sizes
        # The boxes of image n are those from first_box[n] up to first_box[n + 1].
        image_of_box = pd.Index(truth.samples["id"]).get_indexer(plants["id"])
        self.first_box = np.searchsorted(image_of_box, np.arange(len(rows) + 1))

        self.image_of_example = np.arange(len(rows))
        if pyramid:  # An epoch has as many crops of an image as would cover it, and more if it holds a rare class.
            areas = truth.samples[["width", "height"]].prod(axis=1).to_numpy() * getattr(pixels.source, "scale", 1) ** 2
            rarest = np.array([own.max(initial=1) for own in np.split(self.rarity, self.first_box[1:-1])])
            crops = np.ceil(areas / pyramid.crop**2 * rarest**0.25).astype(int)
            self.image_of_example = np.repeat(self.image_of_example, crops)

    def __len__(self) -> int:
        return len(self.image_of_example)

    def __getitem__(self, key: ExampleKey | int) -> DetectionExample:
        image = self.image_of_example[row_of(key)]
        scene, own_boxes = self.pixels[self.rows[image]], slice(self.first_box[image], self.first_box[image + 1])
        pixels, labels = scene.pixels, self.labels[own_boxes]
        boxes = self.boxes[own_boxes] * np.tile(scene.scale, 2) - np.tile(scene.offset, 2)
        generator = seed_augmentation(self.augment, key)
        if self.pyramid:
            pixels, boxes, labels = _crop(pixels, boxes, labels, self.rarity[own_boxes], self.pyramid, generator)
        height, width = pixels.shape[:2]
        boxes = boxes.clip(0, [width, height, width, height])
        visible = sides(boxes).min(axis=1) >= 1

        changed = self.augment(image=pixels, bboxes=boxes[visible].astype(np.float32), labels=labels[visible])
        new_boxes = torch.from_numpy(np.array(changed["bboxes"], np.float32).reshape(-1, 4))
        new_labels = torch.from_numpy(np.array(changed["labels"]).astype(np.int64))
        wanted = new_labels != _IGNORED
        target = {"boxes": new_boxes[wanted], "labels": new_labels[wanted], "ignore": new_boxes[~wanted]}
        return DetectionExample(torch.from_numpy(np.array(changed["image"])), target)

    def collate(self, examples: Sequence[DetectionExample]) -> DetectionBatch:
        return DetectionBatch.collate(examples)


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
