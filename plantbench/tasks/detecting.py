"""Finding the plants of a whole scene: level by level, and tile by tile where a level is large."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch
from torchvision.ops import box_iou, nms

from plantbench.datamodules.inputs import as_input
from plantbench.datamodules.pyramid import STEP, Pyramid
from plantbench.datamodules.sources import Item
from plantbench.formats.images import resized
from plantbench.metrics.detection import MAX_BOXES
from plantbench.phenotyping.boxes import centres, sides
from plantbench.tables.dataset import BOX
from plantbench.tasks.predictors import Predictor, in_batches

TILE = 1280
_GROUP_PIXELS = 2**24
_SLACK = 1.25
_SAME_PLANT = 0.55  # IoU


def tiles(length: int, margin: int) -> list[tuple[int, int, float, float]]:
    """Along one axis: each tile's start and end, and the core whose plants it answers for.

    The cores part the axis. A plant centred in a core lies wholly in its tile; a cut one is centred outside it.
    """
    count = max(1, math.ceil((length - 2 * margin) / (max(TILE, 4 * margin) - 2 * margin)))
    seams = [32 * round((margin + n * (length - 2 * margin) / count) / 32) for n in range(1, count)]
    cores = zip([-math.inf, *seams], [*seams, math.inf], strict=True)
    return [(int(max(low - margin, 0)), int(min(high + margin, length)), low, high) for low, high in cores]


def without_doubles(found: np.ndarray) -> np.ndarray:
    """Rows of xmin, ymin, xmax, ymax, score, class."""
    rows = torch.from_numpy(found)
    return found[nms(rows[:, :4], rows[:, 4], _SAME_PLANT).numpy()]


def _grouped(scenes: Iterable[Item]) -> Iterator[list[Item]]:
    """Groups of about `_GROUP_PIXELS`, so that the small levels of many small scenes can share a call."""
    group, size = [], 0
    for scene in scenes:
        group.append(scene)
        if (size := size + math.prod(scene.pixels.shape[:2])) >= _GROUP_PIXELS:
            yield group
            group, size = [], 0
    if group:
        yield group


@dataclass
class DetectionPredictor(Predictor):
    """Without a `crop` the network sees each scene whole, once. Outputs are in pixels of the original image."""

    crop: int | None = None
    levels: int = 1
    threshold: float = 0.5

    @property
    def pyramid(self) -> Pyramid | None:
        return Pyramid(self.crop, self.levels) if self.crop else None

    @property
    def _pixels(self) -> int:
        """What suits the device in one call."""
        return 2 ** (21 if self.hardware.device.type == "cpu" else 24)

    def settings(self) -> dict[str, Any]:
        return {"crop": self.crop, "levels": self.levels, "threshold": self.threshold}

    def _detect(self, views: list[np.ndarray]) -> list[np.ndarray]:
        """Views of one shape share a call."""
        found: dict[int, np.ndarray] = {}
        for shape in dict.fromkeys(view.shape for view in views):
            same = [n for n, view in enumerate(views) if view.shape == shape]
            for numbers in in_batches(same, max(1, self._pixels // (shape[0] * shape[1]))):
                images = as_input({"image": np.stack([views[n] for n in numbers])}, self.hardware.device)
                for n, plants in zip(numbers, self.call(list(images)), strict=True):
                    columns = [plants[name].float() for name in ("boxes", "scores", "labels")]
                    found[n] = torch.column_stack(columns).cpu().numpy().astype(float)
        return [found[n] for n in range(len(views))]

    def _views(self, pixels: np.ndarray) -> Iterator[tuple[np.ndarray, int, np.ndarray, np.ndarray, np.ndarray]]:
        """Each tile's pixels, level, zoom, corner, and core as a box."""
        size = np.array(pixels.shape[1::-1])
        for level in range(self.levels):
            pixels = resized(pixels, *np.maximum(size / STEP**level, 1).round().astype(int).tolist())
            margin = 32 * math.ceil(self.crop / 64) if self.crop else max(size)
            for across, down in product(*(tiles(length, margin) for length in pixels.shape[1::-1])):
                view = pixels[down[0] : down[1], across[0] : across[1]]
                core = np.array([across[2], down[2], across[3], down[3]])
                yield view, level, pixels.shape[1::-1] / size, np.array([across[0], down[0]]), core

    def outputs(self, items: Iterable[Item]) -> Iterator[np.ndarray]:
        for scenes in _grouped(items):
            views = [list(self._views(scene.pixels)) for scene in scenes]
            detections = iter(self._detect([view[0] for own in views for view in own]))
            for scene, own in zip(scenes, views, strict=True):
                kept = []
                for (_, level, zoom, corner, core), found in zip(own, detections, strict=False):
                    found[:, :4] += np.tile(corner, 2)
                    low, high = self.pyramid.span(level, _SLACK) if self.pyramid else (0, np.inf)
                    longer, centre = sides(found).max(axis=1), centres(found)
                    # Cores overlap a little, or two tiles could each place a plant on the other's side.
                    in_core = ((centre >= core[:2] - 8) & (centre < core[2:] + 8)).all(axis=1)
                    found[:, :4] /= np.tile(zoom, 2)
                    kept.append(found[in_core & (longer >= low) & (longer <= high)])
                found = without_doubles(np.concatenate(kept)) if len(kept) > 1 else kept[0]
                found[:, :4] = (found[:, :4] + np.tile(scene.offset, 2)) / np.tile(scene.scale, 2)
                found[:, 5] = np.array([self.classes.index(name) for name in self.known])[found[:, 5].astype(int)]
                yield found[np.argsort(-found[:, 4], kind="stable")[:MAX_BOXES]]

    def average(self, outputs: list[np.ndarray]) -> np.ndarray:
        """Each plant's box and score are means over the models; one that missed it gives it 0."""
        plants = without_doubles(np.concatenate(outputs))
        weights, boxes = np.zeros(len(plants)), np.zeros((len(plants), 4))
        for found in filter(len, outputs):
            overlap, nearest = box_iou(torch.from_numpy(plants[:, :4]), torch.from_numpy(found[:, :4])).max(dim=1)
            same = found[nearest.numpy()]
            weight = same[:, 4] * (overlap.numpy() > _SAME_PLANT)
            weights, boxes = weights + weight, boxes + weight[:, None] * same[:, :4]
        return np.c_[boxes / np.maximum(weights, 1e-12)[:, None], weights / len(outputs), plants[:, 5]]

    def table(self, samples: pd.DataFrame, outputs: list[np.ndarray]) -> pd.DataFrame:
        """An image without plants keeps one row, with an empty box: "none found" is not "not run"."""
        blocks = []
        for found, size in zip(outputs, samples[["width", "height"]].to_numpy(), strict=True):
            found = np.c_[found[:, :4].clip(0, np.tile(size, 2)).round(2), found[:, 4].round(6), found[:, 5]]
            found = found[(sides(found) > 0).all(axis=1)]
            blocks.append(found if len(found) else np.array([[*[np.nan] * 5, -1]]))
        rows = np.concatenate(blocks)
        table = samples[["id", "image"]].iloc[np.repeat(np.arange(len(blocks)), list(map(len, blocks)))]
        labels = pd.Series(self.classes, dtype="string").reindex(rows[:, 5].astype(int)).array
        table = table.reset_index(drop=True).assign(label=labels, **dict(zip([*BOX, "score"], rows.T, strict=False)))
        return table.assign(counted=table["score"] >= self.threshold)
