"""Detection metrics. hotcoco does the matching; pycocotools, the reference, can stand in for it."""

import io
from contextlib import nullcontext, redirect_stdout
from functools import cached_property, partial
from typing import Any

import hotcoco
import numpy as np
import pandas as pd

from plantbench.metrics.measures import RECALLS, Measure, class_codes, group_codes, mean_of
from plantbench.tables.dataset import BOX
from plantbench.tables.truth import Truth

MAX_BOXES = 10_000  # for one image; OPPD's fullest has 975 plants
CAPS = [1, 10, 100, MAX_BOXES]
SIZES = {"small": (0, 32), "middling": (32, 512), "huge": (512, 10**5)}  # square root of the area, px
_EVERY = slice(None)


def ranked(predictions: pd.DataFrame) -> pd.DataFrame:
    """The rows that hold a box, in an order that settles tied scores whatever order they came in."""
    boxes = predictions.dropna(subset="score")
    return boxes.sort_values(["id", "score", *BOX, "label"], ascending=[True, False, *[True] * 5], ignore_index=True)


def _xywh(table: pd.DataFrame) -> np.ndarray:
    corners = table[BOX].to_numpy(float)
    return np.c_[corners[:, :2], corners[:, 2:] - corners[:, :2]]


class Matching:
    """One fold's detections matched to its plants."""

    def __init__(self, truth: Truth, predictions: pd.DataFrame, reference: bool = False) -> None:
        self.truth, self.reference = truth, reference
        self.plants, self.found = truth.table.dropna(subset="label"), ranked(predictions)
        ids = pd.Index(truth.samples["id"])
        self.plant_image, self.found_image = ids.get_indexer(self.plants["id"]), ids.get_indexer(self.found["id"])
        self.plant_class, self.found_class = (class_codes(t["label"], truth.classes) for t in (self.plants, self.found))
        self.single = ~self.plants["crowd"].to_numpy(bool)
        self.groups = group_codes(truth.samples)

    @cached_property
    def _coco(self) -> tuple[Any, Any]:
        images = [{"id": n + 1} for n in range(len(self.groups))]
        categories = [{"id": n + 1, "name": name} for n, name in enumerate(self.truth.classes)]
        columns = self.plant_image + 1, self.plant_class + 1, _xywh(self.plants)
        results = np.c_[
            self.found_image + 1, _xywh(self.found), self.found["score"].to_numpy(float), self.found_class + 1
        ]
        if not self.reference:
            plants = hotcoco.COCO.from_arrays(images, categories, *columns, iscrowd=~self.single)
            return plants, plants.load_res(results)
        from pycocotools.coco import COCO

        rows = zip(*(column.tolist() for column in (*columns, ~self.single)), strict=True)
        annotations = [  # ids start at 1: pycocotools takes 0 for "unmatched"
            {"id": n, "image_id": image, "category_id": kind, "bbox": box, "area": box[2] * box[3], "iscrowd": crowd}
            for n, (image, kind, box, crowd) in enumerate(rows, 1)
        ]
        original = COCO()
        original.dataset = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
        original.createIndex()
        return original, original.loadRes(results) if len(results) else COCO()

    def _evaluate(self, sizes: list[tuple[int, int]], overlaps: list[float] | None = None) -> Any:
        from pycocotools.cocoeval import COCOeval

        with redirect_stdout(io.StringIO()) if self.reference else nullcontext():
            evaluation = (COCOeval if self.reference else hotcoco.COCOeval)(*self._coco, "bbox")
            evaluation.params.maxDets = CAPS[-1:] if overlaps else CAPS
            evaluation.params.areaRng = [[float(low**2), float(high**2)] for low, high in sizes]
            evaluation.params.areaRngLbl = [str(size) for size in sizes]
            if overlaps:
                evaluation.params.iouThrs = overlaps
            evaluation.evaluate()
            evaluation.accumulate()
        return evaluation

    @cached_property
    def _whole(self) -> Any:
        return self._evaluate([(0, 10**5)])

    @cached_property
    def precision(self) -> np.ndarray:
        """(IoU, recall, class, cap); −1 for a class without plants."""
        return np.asarray(self._whole.eval["precision"])[:, :, :, 0]

    @cached_property
    def recall(self) -> np.ndarray:
        """(IoU, class, cap)."""
        return np.asarray(self._whole.eval["recall"])[:, :, 0]

    @cached_property
    def recall_by_size(self) -> np.ndarray:
        """(class, size) at IoU 0.5."""
        return np.asarray(self._evaluate(list(SIZES.values()), [0.5]).eval["recall"])[0, :, :, 0]

    @cached_property
    def outcomes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each detection: (IoU, N) whether it hit a plant, (IoU, N) whether a crowd excuses it, (N) its rank."""
        hit, excused = np.zeros((2, 10, len(self.found)), bool)
        rank = np.zeros(len(self.found), int)
        for image in self._whole.evalImgs:
            if image and (rows := np.array(image["dtIds"], int) - 1).size:
                excused[:, rows] = image["dtIgnore"] if any(image["gtIgnore"]) else False
                hit[:, rows] = np.array(image["dtMatches"], bool)
                rank[rows] = np.arange(len(rows))
        return hit & ~excused, excused, rank


class _Resampled:
    """COCO's precision and recall with each group counted a given number of times."""

    def __init__(self, matching: Matching, cap: int, overlaps: slice, kinds: slice) -> None:
        hit, excused, rank = matching.outcomes
        by_score = np.argsort(-matching.found["score"].to_numpy(), kind="stable")
        self.classes = []
        for kind in range(len(matching.truth.classes))[kinds]:
            rows = by_score[(matching.found_class[by_score] == kind) & (rank[by_score] < cap)]
            groups = matching.groups[matching.found_image[rows]]
            plants = matching.groups[matching.plant_image[matching.single & (matching.plant_class == kind)]]
            curves = [
                (np.flatnonzero(hits), groups[hits], spared if spared.any() else None)
                for hits, spared in zip(hit[overlaps][:, rows], excused[overlaps][:, rows], strict=True)
            ]
            self.classes.append((groups, plants, curves))

    def __call__(self, weights: np.ndarray, want_recall: bool) -> float:
        values = []
        for groups, plants, curves in self.classes:
            if not (present := weights[plants].sum()):
                continue
            every = weights[groups].cumsum()
            for rows, hit_groups, spared in curves:
                right = weights[hit_groups].cumsum()
                if want_recall or not len(right):
                    values.append(right[-1] / present if len(right) else 0.0)
                    continue
                made = every if spared is None else (weights[groups] * ~spared).cumsum()
                precision = np.append(right / np.maximum(made[rows], 1e-12), 0)
                best = np.maximum.reduceat(precision, np.searchsorted(right / present, RECALLS))
                values.append(np.maximum.accumulate(best[::-1]).mean())
        return float(np.mean(values)) if values else np.nan


def _mean_present(values: np.ndarray) -> float:
    return float(values[values > -1].mean()) if (values > -1).any() else np.nan


def _coco_measure(
    matching: Matching, cap: int, overlaps: slice = _EVERY, kinds: slice = _EVERY, recall: bool = False
) -> Measure:
    resampled: list[_Resampled] = []

    def measure(weights: np.ndarray | None) -> float:
        if weights is None:
            values = matching.recall if recall else matching.precision
            return _mean_present(values[overlaps, ..., kinds, CAPS.index(cap)])
        if not resampled:
            resampled.append(_Resampled(matching, cap, overlaps, kinds))
        return resampled[0](weights, recall)

    return measure


def measures(truth: Truth, predictions: pd.DataFrame, reference: bool = False) -> dict[str, Measure]:
    matching = Matching(truth, predictions, reference)
    coco, images = partial(_coco_measure, matching), len(matching.groups)
    counted = matching.found["counted"].to_numpy(bool)

    def surplus(plants: np.ndarray, found: np.ndarray) -> np.ndarray:
        said = np.bincount(matching.found_image[counted & found], minlength=images)
        return said - np.bincount(matching.plant_image[matching.single & plants], minlength=images)

    def by_size(size: int, weights: np.ndarray | None) -> float:
        return _mean_present(matching.recall_by_size[:, size]) if weights is None else np.nan

    error = surplus(matching.single, counted)
    found = {"ap": coco(100), "ap50": coco(100, slice(0, 1)), "ap75": coco(100, slice(5, 6))}
    found |= {f"ar{cap}": coco(cap, recall=True) for cap in CAPS[:3]}
    found["ap_dense"] = coco(MAX_BOXES)
    found |= {"count_mae": mean_of(np.abs(error), matching.groups), "count_bias": mean_of(error, matching.groups)}
    found |= {f"recall50/{name}": partial(by_size, size) for size, name in enumerate(SIZES)}
    for kind, name in enumerate(truth.classes if len(truth.classes) > 1 else []):
        found[f"ap/{name}"] = coco(100, kinds=slice(kind, kind + 1))
        error = surplus(matching.plant_class == kind, matching.found_class == kind)
        found[f"count_bias/{name}"] = mean_of(error, matching.groups)
    return found


def counting_threshold(truth: Truth, predictions: pd.DataFrame) -> float:
    """The score above which detections give the smallest mean count error. For validation splits only."""
    matching, options = Matching(truth, predictions), np.arange(5, 96) / 100
    true = np.bincount(matching.plant_image[matching.single], minlength=len(matching.groups))
    scores = matching.found["score"].to_numpy()
    errors = np.array(
        [np.abs(np.bincount(matching.found_image[scores >= at], minlength=len(true)) - true).mean() for at in options]
    )
    best = options[errors == errors.min()]
    return float(best[len(best) // 2])
