"""Datasets for detectors: augmented crops or images to train on, and whole scenes to predict."""

from collections.abc import Sequence
from typing import Any

import albumentations as A
import numpy as np
import pandas as pd
import torch

from plantbench.batches import DetectionBatch, DetectionExample, SceneBatch, SceneExample
from plantbench.datamodules.crops import IGNORED, View, random_crop
from plantbench.datamodules.examples import Examples, row_of, seed_augmentation
from plantbench.datamodules.sampler import ExampleKey
from plantbench.datamodules.transplants import Transplants
from plantbench.metrics.measures import class_codes
from plantbench.phenotyping.boxes import sides
from plantbench.preprocessing.cache import Pixels
from plantbench.preprocessing.pyramid import Pyramid
from plantbench.tables.dataset import BOX
from plantbench.tables.truth import Truth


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
        paste: The fraction of crops into which plants from other images are pasted.
    """

    def __init__(
        self,
        pixels: Pixels,
        rows: np.ndarray,
        truth: Truth,
        classes: list[str],
        augment: Sequence[Any],
        pyramid: Pyramid | None,
        paste: float = 0.0,
    ) -> None:
        self.pixels, self.rows, self.pyramid, self.paste = pixels, rows, pyramid, paste
        self.augment = A.Compose(list(augment), A.BboxParams("pascal_voc", label_fields=["labels"], clip=True))
        plants = truth.table.dropna(subset="label")
        self.boxes = plants[BOX].to_numpy(float)
        self.labels = np.where(plants["crowd"], IGNORED, class_codes(plants["label"], classes))
        class_sizes = plants["label"].map(plants["label"].value_counts()).to_numpy(float)
        self.rarity = class_sizes.max(initial=1) / class_sizes
        # The boxes of image n are those from first_box[n] up to first_box[n + 1].
        image_of_box = pd.Index(truth.samples["id"]).get_indexer(plants["id"])
        self.first_box = np.searchsorted(image_of_box, np.arange(len(rows) + 1))

        self.transplants = None
        if pyramid and paste:
            self.transplants = Transplants(pixels, rows[image_of_box], self.boxes, self.labels, pyramid.reach)

        self.image_of_example = np.arange(len(rows))
        if pyramid:  # An epoch has as many crops of an image as would cover it, and more if it holds a rare class.
            areas = truth.samples[["width", "height"]].prod(axis=1).to_numpy() * getattr(pixels.source, "scale", 1) ** 2
            rarest = np.array([own.max(initial=1) for own in np.split(self.rarity, self.first_box[1:-1])])
            crops = np.ceil(areas / pyramid.crop**2 * rarest**0.25).astype(int)
            self.image_of_example = np.repeat(self.image_of_example, crops)

    def __len__(self) -> int:
        return len(self.image_of_example)

    def __getitem__(self, key: ExampleKey | int) -> DetectionExample:
        generator = seed_augmentation(self.augment, key)
        view = self._scene(row_of(key))
        if self.pyramid:
            view = random_crop(view, lambda: self._scene(generator.integers(len(self))), self.pyramid, generator)
        pixels, boxes, labels = view.pixels, view.boxes, view.labels
        if self.transplants and generator.random() < self.paste:
            pixels, boxes, labels = self.transplants.pasted_into(pixels, boxes, labels, generator)
        height, width = pixels.shape[:2]
        boxes = boxes.clip(0, [width, height, width, height])
        visible = sides(boxes).min(axis=1) >= 1

        changed = self.augment(image=pixels, bboxes=boxes[visible].astype(np.float32), labels=labels[visible])
        new_boxes = torch.from_numpy(np.array(changed["bboxes"], np.float32).reshape(-1, 4))
        new_labels = torch.from_numpy(np.array(changed["labels"]).astype(np.int64))
        wanted = new_labels != IGNORED
        target = {"boxes": new_boxes[wanted], "labels": new_labels[wanted], "ignore": new_boxes[~wanted]}
        return DetectionExample(torch.from_numpy(np.array(changed["image"])), target)

    def _scene(self, example: Any) -> View:
        image = self.image_of_example[example]
        scene, own = self.pixels[self.rows[image]], slice(self.first_box[image], self.first_box[image + 1])
        boxes = self.boxes[own] * (*scene.scale, *scene.scale) - (*scene.offset, *scene.offset)
        return View(scene.pixels, boxes, self.labels[own], self.rarity[own])

    def collate(self, examples: Sequence[DetectionExample]) -> DetectionBatch:
        return DetectionBatch.collate(examples)
