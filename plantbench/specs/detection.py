"""Plant detection: a sample is a photograph, and its label is a box for each plant."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.metrics import detection
from plantbench.metrics.baselines import mean_count
from plantbench.metrics.measures import Measure
from plantbench.samples.groups import with_groups
from plantbench.specs.base import Sampling, TaskSpec
from plantbench.specs.cells import class_names, fractions
from plantbench.tables.dataset import BOX, Dataset
from plantbench.tables.sheets import Sheet
from plantbench.tables.truth import ONE_CLASS, Truth

AS_ONE_CLASS = "These species are taken as one class:"


class DetectionSpec(TaskSpec):
    name = "detection"
    metrics = ("ap", "ap50", "ap75", "ar1", "ar10", "ar100", "ap_dense", "count_mae")
    main_metrics = ("ap", "ap50", "count_mae")
    headline = "ap"
    baseline_metric = "count_mae"
    monitor = "ap"
    settings = ("data.classes", "data.sides", "data.plant_px", "data.enlarge", "data.paste")
    report_sections = ("boxes",)
    counted_unit = "Plants"
    predicts_boxes = True

    def samples(
        self, dataset: Dataset, settings: Sampling, notes: list[str], cache: Path | None
    ) -> tuple[pd.DataFrame, list[str]]:
        if dataset.boxes is None or dataset.boxes.empty:
            raise InputError(f"{dataset.root}: read as {dataset.format}, it has no boxes to train a detector on.")
        if settings.classes not in ("one", "all"):
            raise InputError(f"data.classes={settings.classes}: use one or all.")
        images = with_groups(dataset.root, dataset.images, settings.group, notes)
        boxes = dataset.boxes.drop(columns="plant", errors="ignore")
        if settings.classes == "one":
            if len(species := sorted(boxes["label"].unique())) > 1:
                notes.append(f"{AS_ONE_CLASS} {listed(species)}. To count each, train with data.classes=all.")
            boxes["label"] = ONE_CLASS
        table = images.merge(boxes, on="image", how="left")
        return table.assign(crowd=table["crowd"].eq(True)), sorted(boxes["label"].unique())

    def measures(self, truth: Truth, predictions: pd.DataFrame, reference: bool = False) -> dict[str, Measure]:
        return detection.measures(truth, predictions, reference)

    def baselines(self, training: Truth, test: Truth) -> dict[str, dict[str, float | None]]:
        return {"mean_count": mean_count(training, test)}

    def tallies(self, truth: Truth, predictions: pd.DataFrame, reference: bool = False) -> dict[str, pd.DataFrame]:
        return detection.count_tables(truth, predictions, reference)

    def detailed_metrics(self, truth: Truth) -> list[str]:
        names = [f"recall50/{size}" for size in detection.SIZES]
        if len(truth.classes) > 1:
            names += [f"ap/{name}" for name in truth.classes]
        return names

    def precision_curves(self, truth: Truth, predictions: pd.DataFrame) -> dict[str, np.ndarray]:
        """At an IoU of 0.5, with no cap on the detections."""
        by_class = detection.Matching(truth, predictions).precision[0, :, :, -1].T
        return {name: curve for name, curve in zip(truth.classes, by_class, strict=True) if curve[0] > -1}

    def submission_limits(self, tests: int, classes: int) -> tuple[int, int]:
        return 100_000 + 1000 * tests, 250

    def submission_columns(self, classes: list[str]) -> tuple[list[str], list[str]]:
        return [*BOX, "score"], ["label", "counted"]

    def read_submission(self, sheet: Sheet, placed: pd.DataFrame, truth: Truth) -> pd.DataFrame:
        boxes = pd.DataFrame({side: sheet.numbers(side, blank=True) for side in BOX})
        boxes["score"] = fractions(sheet, "score", blank=True)
        full, empty = boxes.notna().all(axis=1), boxes.isna().all(axis=1)
        sheet.refuse(~full & ~empty, "id", "has only part of a box. Give all four sides and the score, or none.")
        sheet.refuse(
            empty & placed.duplicated(keep=False), "id", "has an empty row, which means no plants, and other rows too."
        )
        sizes = truth.samples.set_index("id")[["width", "height"]].reindex(placed["id"]).set_axis(placed.index)
        _check_positions(sheet, boxes, sizes)

        if "label" in sheet:
            boxes["label"] = class_names(sheet, "label", truth.classes, needed=full)
        elif len(truth.classes) == 1:
            boxes["label"] = pd.Series(truth.classes[0], boxes.index).where(full)
        else:
            raise InputError(f"{sheet.name}: no column is named label, and this benchmark has several classes.")
        counted = sheet.booleans("counted", blank=~full) if "counted" in sheet else boxes["score"] >= 0.5
        return boxes.assign(counted=counted & full)

    def sample_prediction(self, classes: list[str]) -> dict[str, Any]:
        return {"label": classes[0], "xmin": 1, "ymin": 1, "xmax": 20, "ymax": 20, "score": 0.5}


def _check_positions(sheet: Sheet, boxes: pd.DataFrame, sizes: pd.DataFrame) -> None:
    for low, high, side in (("xmin", "xmax", "width"), ("ymin", "ymax", "height")):
        sheet.refuse(boxes[high] <= boxes[low], high, f"is not greater than {low}. Boxes are xmin, ymin, xmax, ymax.")
        misses_the_image = (boxes[low] >= sizes[side]) | (boxes[high] <= 0)
        reaches_far_out = (boxes[low] < -sizes[side]) | (boxes[high] > 2 * sizes[side])
        sheet.refuse(
            misses_the_image | reaches_far_out,
            low,
            "puts the box outside its image. Boxes are in pixels of the original image.",
        )
    if boxes[BOX].max(axis=None) <= 1:
        raise InputError(f"{sheet.name}: the boxes are fractions of the image. Give them in pixels.")
