"""Seedling growth stages: a sample is one pot in one frame of a time-lapse."""

from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.metrics import stages
from plantbench.metrics.baselines import usual_stage
from plantbench.metrics.measures import Measure
from plantbench.samples.groups import with_groups
from plantbench.specs.base import Sampling
from plantbench.specs.classification import ClassificationSpec
from plantbench.tables.dataset import Dataset
from plantbench.tables.truth import Truth


class StageSpec(ClassificationSpec):
    name = "stages"
    metrics = ("accuracy", "smoothed_accuracy", "raw_accuracy", "onset_mae_hours", "loss")
    main_metrics = ("accuracy", "raw_accuracy", "onset_mae_hours")
    settings = (
        *ClassificationSpec.settings,
        "decoder",
        "data.stages",
        "data.labels",
        "data.pots",
        "data.time_format",
        "data.start",
        "data.interval_minutes",
        "data.depth_unit_mm",
        "data.follow_trays",
        "data.pair_seconds",
        "data.depth",
        "data.depth_as",
        "data.skip_dark",
        "data.window",
        "data.spread",
        "data.overgrown",
    )
    report_sections = ("timelines", "confusions")
    counted_unit = "Pots at the end"
    anonymous_column = "pot"
    public_columns = ("pot", "time", "species")  # The species is sown, not predicted.

    def samples(
        self, dataset: Dataset, settings: Sampling, notes: list[str], cache: Path | None
    ) -> tuple[pd.DataFrame, list[str]]:
        frames = dataset.images
        if not {"pot", "time", "label"} <= set(frames) or frames["label"].isna().all():
            raise InputError(
                f"{dataset.root}: read as {dataset.format}, it has no stage labels. "
                "Add labels.csv, onsets.csv or a labels folder, or set data.labels."
            )
        if len(set(settings.stages)) != len(settings.stages) or len(settings.stages) < 2:
            raise InputError(f"data.stages needs two or more different names, not {listed(settings.stages)}.")
        labelled = frames.dropna(subset="label")
        if unlabelled := len(frames) - len(labelled):
            pots = frames["pot"].nunique() - labelled["pot"].nunique()
            notes.append(f"{unlabelled:,} frames, {pots:,} whole pots among them, are unlabelled and take no part.")
        return with_groups(dataset.root, labelled, settings.group, notes), list(dataset.stages or settings.stages)

    def samples_to_predict(self, dataset: Dataset, truth: Truth) -> pd.DataFrame:
        """A pot is decoded from all its frames, also the unlabelled ones."""
        return dataset.images[dataset.images["pot"].isin(truth.table["pot"].unique())]

    def strata(self, table: pd.DataFrame) -> pd.Series:
        """A pot passes through every stage, so only its species is worth spreading over the splits."""
        return table["species"] if "species" in table else pd.Series("", table.index)

    def measures(self, truth: Truth, predictions: pd.DataFrame, reference: bool = False) -> dict[str, Measure]:
        return stages.measures(truth, predictions)

    def blind_predictions(self, training: Truth, test: Truth) -> dict[str, pd.DataFrame]:
        return super().blind_predictions(training, test) | {"usual_stage": usual_stage(training, test)}

    def detailed_metrics(self, truth: Truth) -> list[str]:
        if "species" not in truth.table:
            return []
        return [f"smoothed_accuracy/{name}" for name in sorted(truth.table["species"].dropna().unique())]

    def anonymous_names(self, samples: pd.DataFrame, tokens: pd.Series) -> pd.DataFrame:
        return pd.DataFrame({"id": tokens + "@" + samples["time"].dt.strftime("%Y-%m-%dT%H:%M:%S"), "pot": tokens})

    def sample_pixels(self, pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
        xmin, ymin, xmax, ymax = map(round, box)
        return pixels[ymin:ymax, xmin:xmax]
