"""Detection metrics. hotcoco does the matching; pycocotools, the reference, can stand in for it."""

import io
from contextlib import nullcontext, redirect_stdout
from functools import cached_property, partial
from typing import Any

import hotcoco
import numpy as np
import pandas as pd

from plantbench.files import in_threads
from plantbench.metrics.measures import Measure, class_codes, group_codes, mean_of, mean_of_known
from plantbench.metrics.resampled_ap import ClassMatches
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
        self._weights: np.ndarray | None = None
        self._resampled: dict[tuple[int, bool], np.ndarray] = {}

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
    def found_by_class(self) -> np.ndarray:
        """(class) how many plants have a detection at IoU 0.5."""
        recall = np.asarray(self._evaluate([(0, 10**5)], [0.5]).eval["recall"])[0, :, 0, 0]
        return (recall.clip(0) * np.bincount(self.plant_class[self.single], minlength=len(recall))).round().astype(int)

    @cached_property
    def _by_image(self) -> list[dict[str, Any]]:
        """COCO's record of each image and class that has detections."""
        return [image for image in self._whole.evalImgs if image and len(image["dtIds"])]

    @cached_property
    def outcomes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each detection: (IoU, N) whether it hit a plant, (IoU, N) whether a crowd excuses it, (N) its rank."""
        hit, excused = np.zeros((2, 10, len(self.found)), bool)
        rank = np.zeros(len(self.found), int)
        for image in self._by_image:
            rows = np.array(image["dtIds"], int) - 1
            rank[rows] = np.arange(len(rows))
            if len(image["gtIds"]):
                hit[:, rows] = np.array(image["dtMatches"], bool)
                excused[:, rows] = image["dtIgnore"] if any(image["gtIgnore"]) else False
        return hit & ~excused, excused, rank

    @cached_property
    def is_found(self) -> np.ndarray:
        """For each plant, whether a detection matches it at IoU 0.5."""
        matched = [number for image in self._by_image for number in image["dtMatches"][0] if number]
        return np.isin(np.arange(1, len(self.plants) + 1), matched)

    def by_class(self, cap: int) -> list[ClassMatches]:
        hit, excused, rank = self.outcomes
        by_score = np.argsort(-self.found["score"].to_numpy(), kind="stable")
        by_score = by_score[rank[by_score] < cap]
        classes = []
        for kind in range(len(self.truth.classes)):
            rows = by_score[self.found_class[by_score] == kind]
            plants = self.plant_image[self.single & (self.plant_class == kind)]
            groups = self.groups[plants], self.groups[self.found_image[rows]]
            classes.append(ClassMatches(*groups, hit[:, rows], excused[:, rows]))
        return classes

    def resampled(self, weights: np.ndarray, cap: int, recall: bool) -> np.ndarray:
        """(resamplings, IoU, class) average precision or recall. Metrics that are given the same weights share it."""
        if weights is not self._weights:
            self._weights, self._resampled = weights, {}
        key = min(cap, self.outcomes[2].max(initial=0) + 1), recall
        if key not in self._resampled:
            method = ClassMatches.recall if recall else ClassMatches.average_precision
            each = in_threads(lambda matches: method(matches, np.atleast_2d(weights)), self.by_class(cap))
            self._resampled[key] = np.stack(list(each), axis=-1)
        return self._resampled[key]


def _mean_present(values: np.ndarray) -> float:
    return float(values[values > -1].mean()) if (values > -1).any() else np.nan


def _coco_measure(
    matching: Matching, cap: int, overlaps: slice = _EVERY, kinds: slice = _EVERY, recall: bool = False
) -> Measure:
    def measure(weights: np.ndarray | None) -> Any:
        if weights is None:
            values = matching.recall if recall else matching.precision
            return _mean_present(values[overlaps, ..., kinds, CAPS.index(cap)])
        values = matching.resampled(weights, cap, recall)[:, overlaps, kinds]
        return mean_of_known(values, axis=(1, 2)).reshape(weights.shape[:-1])

    return measure


def measures(truth: Truth, predictions: pd.DataFrame, reference: bool = False) -> dict[str, Measure]:
    matching = Matching(truth, predictions, reference)
    coco, images = partial(_coco_measure, matching), len(matching.groups)
    counted = matching.found["counted"].to_numpy(bool)

    def surplus(plants: np.ndarray, found: np.ndarray) -> np.ndarray:
        said = np.bincount(matching.found_image[counted & found], minlength=images)
        return said - np.bincount(matching.plant_image[matching.single & plants], minlength=images)

    def by_size(size: int, weights: np.ndarray | None) -> Any:
        return _mean_present(matching.recall_by_size[:, size]) if weights is None else np.full(len(weights), np.nan)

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


def counts_by_image(matching: Matching) -> pd.DataFrame:
    """Each image's `group`, `true` plants and `counted` detections. `matching` has only the counted detections."""
    images = {"true": matching.plant_image[matching.single], "counted": matching.found_image}
    counts = {name: np.bincount(numbers, minlength=len(matching.groups)) for name, numbers in images.items()}
    return matching.truth.samples[["group"]].assign(**counts)


def count_tables(truth: Truth, predictions: pd.DataFrame, reference: bool = False) -> dict[str, pd.DataFrame]:
    """What is behind the count errors. The tables of several splits can be added up."""
    matching = Matching(truth, predictions[predictions["counted"]], reference)
    classes = {"true": matching.plant_class[matching.single], "counted": matching.found_class}
    by_class = pd.DataFrame(
        {name: np.bincount(codes, minlength=len(truth.classes)) for name, codes in classes.items()}, truth.classes
    ).assign(found=matching.found_by_class)
    by_group = counts_by_image(matching).assign(images=1).groupby("group")[["images", "true", "counted"]].sum()
    return {"counts": by_class.assign(false=by_class["counted"] - by_class["found"]), "counts_by_group": by_group}
