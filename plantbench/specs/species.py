"""Species classification: a sample is a whole image, or the square cut-out of a labelled box."""

from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats.images import cut_out
from plantbench.formats.oppd import NOT_SPECIES
from plantbench.metrics import species
from plantbench.metrics.measures import Measure
from plantbench.samples.cut_outs import cut_outs
from plantbench.samples.groups import with_groups
from plantbench.samples.plants import tracked_plants
from plantbench.specs.base import Sampling
from plantbench.specs.classification import ClassificationSpec
from plantbench.tables.dataset import Dataset, longer_sides
from plantbench.tables.truth import Truth


class SpeciesSpec(ClassificationSpec):
    name = "species"
    metrics = ("accuracy", "top5_recall", "balanced_accuracy", "macro_f1", "loss")
    main_metrics = ("accuracy", "balanced_accuracy", "macro_f1")
    report_sections = ("confusions",)
    counted_unit = "Samples"

    def samples(
        self, dataset: Dataset, settings: Sampling, notes: list[str], cache: Path | None
    ) -> tuple[pd.DataFrame, list[str]]:
        table = dataset.images
        if dataset.boxes is not None:
            table = _single_plants(dataset, dataset.boxes, notes, cache)
        elif "label" not in table or dataset.format in ("frames", "timelapse"):
            raise InputError(
                f"{dataset.root}: read as {dataset.format}, it has no species labels. Try experiment=stages."
            )
        classes = sorted(table["label"].unique())
        return with_groups(dataset.root, table.assign(species=table["label"]), settings.group, notes), classes

    def check_trainable(self, truth: Truth, root: Path) -> None:
        if len(truth.classes) < 2:
            raise InputError(f"{root}: classifying needs two species or more; found {listed(truth.classes) or 'none'}.")

    def measures(self, truth: Truth, predictions: pd.DataFrame, reference: bool = False) -> dict[str, Measure]:
        return species.measures(truth, predictions)

    def detailed_metrics(self, truth: Truth) -> list[str]:
        return [f"recall/{name}" for name in truth.classes]

    def with_breakdown_columns(self, samples: pd.DataFrame) -> pd.DataFrame:
        names = ["to 32 px", "to 96 px", "to 256 px", "larger"]
        return samples.assign(plant_size=pd.cut(longer_sides(samples), [0, 32, 96, 256, np.inf], labels=names))

    def sample_pixels(self, pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
        return cut_out(pixels, box)


def _single_plants(dataset: Dataset, boxes: pd.DataFrame, notes: list[str], cache: Path | None) -> pd.DataFrame:
    """A cut-out for each box that shows one plant of a named species."""
    known = boxes.get("plant", pd.Series(None, boxes.index, object))
    if {"tray", "time"} <= set(dataset.images) and known.isna().any():
        tracked = tracked_plants(dataset, boxes, cache)
        boxes = boxes.assign(plant=known.fillna(tracked["plant"]).astype(str), tracked=tracked["cluster"])
        plants, clusters = tracked.nunique()
        notes.append(
            f"Plant ids were missing, so boxes were tracked through time: {plants:,} plants found. Those that cannot "
            f"be told apart stay together, which leaves {clusters:,} groups."
        )
    single = ~boxes["crowd"] & ~boxes["label"].isin(NOT_SPECIES)
    if not single.all():
        left_out = listed(sorted(boxes["label"][~single].unique()))
        notes.append(f"{(~single).sum():,} boxes are crowds or name no species, and give no cut-out ({left_out}).")
    return cut_outs(dataset.images, boxes[single])
