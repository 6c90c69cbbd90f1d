"""Finding the plants of a whole scene, tile by tile."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torchvision.ops import nms

from plantbench.batches import SceneBatch, SceneExample, network_input
from plantbench.errors import InputError, listed
from plantbench.hardware import pixels_per_call
from plantbench.metrics.detection import MAX_BOXES
from plantbench.metrics.thresholds import is_counted
from plantbench.phenotyping.boxes import centres, iou, sides
from plantbench.predictors.base import Predictor
from plantbench.preprocessing.pyramid import Pyramid
from plantbench.preprocessing.sources import Item, Scenes
from plantbench.preprocessing.tiles import Tile, tiles_of
from plantbench.tables.dataset import BOX

Threshold = float | Mapping[str, float]

#: A batch has about this many pixels, so that the small levels of many small scenes can share a call of the network.
PIXELS_PER_BATCH = 2**24
_LEVEL_OVERLAP = 1.25  # A level also reports plants that are this much too large or too small for it.
_CORE_OVERLAP = 8  # px; without it, two tiles could each place a plant on the other's side of their seam.
_SAME_PLANT = 0.55  # IoU
_LOWEST_ALTERNATIVE = 0.01  # A plant has a row for each further class that scores at least this.


class Detections(NamedTuple):
    boxes: np.ndarray  # (N, 4) xmin, ymin, xmax, ymax
    class_scores: np.ndarray  # (N, classes)

    @property
    def scores(self) -> np.ndarray:
        """Each plant's score for its likeliest class."""
        return self.class_scores.max(axis=1)

    @classmethod
    def merge(cls, several: list[Detections]) -> Detections:
        """All of them, with only the best box of each plant."""
        merged = cls(*(np.concatenate(column) for column in zip(*several, strict=True)))
        return merged.select(nms(torch.from_numpy(merged.boxes), torch.from_numpy(merged.scores), _SAME_PLANT).numpy())

    def select(self, rows: Any) -> Detections:
        return Detections(self.boxes[rows], self.class_scores[rows])


@dataclass
class DetectionPredictor(Predictor):
    """A sample's output is its `Detections`, in pixels of the original image.

    Args:
        crop: The side of the crops that the network was trained on. Without one, it sees each scene whole.
        levels: The levels of the pyramid.
        threshold: The score from which a detection is counted.
        thresholds: The same for single classes, where they have their own.
        appearance: The range of each measure of `phenotyping.appearance` over the training images.
    """

    task = "detection"
    source: Scenes
    crop: int | None = None
    levels: int = 1
    threshold: float = 0.5
    thresholds: dict[str, float] = field(default_factory=dict)
    appearance: dict[str, list[float]] = field(default_factory=dict)

    @property
    def pyramid(self) -> Pyramid | None:
        return Pyramid(self.crop, self.levels) if self.crop else None

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("crop", "levels", "threshold", "thresholds", "appearance")}

    def recipe(self) -> dict[str, Any]:
        spans = (
            [self.pyramid.span(level, _LEVEL_OVERLAP) for level in range(self.levels)] if self.pyramid else [(0, 1e9)]
        )
        return {"plant_sides": [[shortest, min(longest, 1e9)] for shortest, longest in spans]}

    def for_ensemble(self, members: list[DetectionPredictor]) -> DetectionPredictor:
        thresholds = {
            name: float(np.mean([member.thresholds.get(name, member.threshold) for member in members]))
            for name in self.classes
        }
        return replace(self, threshold=float(np.mean([member.threshold for member in members])), thresholds=thresholds)

    def with_threshold(self, threshold: Threshold) -> DetectionPredictor:
        """The same predictor with the user's threshold for all classes, or with those for some by name."""
        by_class = dict(threshold) if isinstance(threshold, Mapping) else dict.fromkeys(self.classes, threshold)
        if unknown := [name for name in by_class if name not in self.classes]:
            raise InputError(f"--threshold: there is no {listed(unknown)}. The model has {listed(self.classes, 50)}.")
        if not all(0 <= value <= 1 for value in by_class.values()):
            raise InputError("--threshold must be a score from 0 to 1.")
        return replace(self, thresholds=self.thresholds | by_class)

    def batches(self, samples: pd.DataFrame, items: Iterable[tuple[int, Item]]) -> Iterator[SceneBatch]:
        examples, pixels = [], 0
        for row, scene in items:
            examples.append(SceneExample(scene, row))
            pixels += scene.pixels.shape[0] * scene.pixels.shape[1]
            if pixels >= PIXELS_PER_BATCH:
                yield SceneBatch.collate(examples)
                examples, pixels = [], 0
        if examples:
            yield SceneBatch.collate(examples)

    def predict_batch(self, batch: SceneBatch) -> list[Detections]:
        tiles_by_scene = [list(tiles_of(scene.pixels, self.pyramid)) for scene in batch.scenes]
        found_by_tile = iter(self._detect([tile.pixels for tiles in tiles_by_scene for tile in tiles]))
        outputs = []
        for scene, tiles in zip(batch.scenes, tiles_by_scene, strict=True):
            placed = [self._placed_in_scene(next(found_by_tile), tile) for tile in tiles]
            found = Detections.merge(placed) if len(placed) > 1 else placed[0]
            found = found.select(np.argsort(-found.scores, kind="stable")[:MAX_BOXES])
            boxes = (found.boxes + np.tile(scene.offset, 2)) / np.tile(scene.scale, 2)
            outputs.append(found._replace(boxes=boxes))
        return outputs

    def _detect(self, images: list[np.ndarray]) -> list[Detections]:
        """Run the network. Images of one shape share a call, up to a size that suits the device."""
        device = self.device
        pixels, least = pixels_per_call(device, on_cpu=2**21, on_gpu=2**24), getattr(self.network, "least_pixels", 1)
        found: dict[int, Detections] = {}
        for shape in dict.fromkeys(image.shape for image in images):
            same_shape = [number for number, image in enumerate(images) if image.shape == shape]
            for numbers in batched(same_shape, max(1, pixels // max(shape[0] * shape[1], least)), strict=False):
                inputs = network_input(torch.from_numpy(np.stack([images[n] for n in numbers])), device=device)
                for number, plants in zip(numbers, self.network(list(inputs)), strict=True):
                    found[number] = self._from_network(plants)
        return [found[number] for number in range(len(images))]

    def _from_network(self, plants: dict[str, torch.Tensor]) -> Detections:
        class_of_output = np.array([self.classes.index(name) for name in self.known])
        boxes = plants["boxes"].cpu().double().numpy()
        class_scores = np.zeros((len(boxes), len(self.classes)))
        if "class_scores" in plants:
            class_scores[:, class_of_output] = plants["class_scores"].cpu().double().numpy()
        else:
            labels = class_of_output[plants["labels"].cpu().long().numpy()]
            class_scores[np.arange(len(boxes)), labels] = plants["scores"].cpu().double().numpy()
        return Detections(boxes, class_scores)

    def _placed_in_scene(self, found: Detections, tile: Tile) -> Detections:
        """The plants that are centred in the tile's core and whose size belongs to its level."""
        boxes = found.boxes + np.tile(tile.corner, 2)
        centre, longer_side = centres(boxes), sides(boxes).max(axis=1)
        in_core = ((centre >= tile.core[:2] - _CORE_OVERLAP) & (centre < tile.core[2:] + _CORE_OVERLAP)).all(axis=1)
        shortest, longest = self.pyramid.span(tile.level, _LEVEL_OVERLAP) if self.pyramid else (0, np.inf)
        in_level = (longer_side >= shortest) & (longer_side <= longest)
        return found._replace(boxes=boxes / np.tile(tile.zoom, 2)).select(in_core & in_level)

    def average(self, outputs: list[Detections]) -> Detections:
        """Each plant's box and score are means over the models. A model that missed the plant gives it 0."""
        plants = Detections.merge(outputs)
        class_scores, boxes = np.zeros_like(plants.class_scores), np.zeros_like(plants.boxes)
        for found in outputs:
            if len(found.boxes):
                overlaps = iou(plants.boxes, found.boxes)
                nearest = found.select(overlaps.argmax(axis=1))
                own_scores = nearest.class_scores * (overlaps.max(axis=1, keepdims=True) > _SAME_PLANT)
                class_scores += own_scores
                boxes += own_scores.sum(axis=1, keepdims=True) * nearest.boxes
        weights = np.maximum(class_scores.sum(axis=1, keepdims=True), 1e-12)
        return Detections(boxes / weights, class_scores / len(outputs))

    def table(self, samples: pd.DataFrame, outputs: list[Detections]) -> pd.DataFrame:
        """An image without plants keeps one row with an empty box, to tell "none found" from "not run"."""
        by_image = [_rows(*image) for image in zip(outputs, samples[["width", "height"]].to_numpy(), strict=True)]
        boxes, scores, labels = (np.concatenate(column) for column in zip(*by_image, strict=True))
        image_of_row = np.repeat(np.arange(len(by_image)), [len(rows[0]) for rows in by_image])
        table = samples[["id", "image"]].iloc[image_of_row].reset_index(drop=True)
        table["label"] = pd.Series(self.classes, dtype="string").reindex(labels).array
        table[BOX] = boxes
        table["score"] = scores
        return table.assign(counted=is_counted(table, self.threshold, self.thresholds))


def _rows(found: Detections, size: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One image's boxes, scores and labels, best first. A plant of uncertain class has a row for each candidate."""
    found = Detections(found.boxes.clip(0, np.tile(size, 2)).round(2), found.class_scores.round(6))
    found = found.select((sides(found.boxes) > 0).all(axis=1) & (found.scores > 0))
    if not len(found.boxes):
        return np.full((1, 4), np.nan), np.full(1, np.nan), np.full(1, -1)
    plants, labels = np.nonzero(found.class_scores >= np.minimum(found.scores, _LOWEST_ALTERNATIVE)[:, None])
    best = np.argsort(-found.class_scores[plants, labels], kind="stable")[:MAX_BOXES]
    return found.boxes[plants[best]], found.class_scores[plants[best], labels[best]], labels[best]
