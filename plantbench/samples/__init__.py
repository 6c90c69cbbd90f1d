"""A dataset → the truth of one task: its samples, their labels, and the groups that must not cross folds."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats.oppd import NOT_SPECIES
from plantbench.samples.groups import with_groups
from plantbench.samples.plants import tracked_plants
from plantbench.tables.dataset import BOX, Dataset, Reading
from plantbench.tables.truth import ONE_CLASS, Truth


@dataclass
class Sampling(Reading):
    """The `data.*` settings that decide what the samples are."""

    group: str | None = None
    classes: str = "one"
    skip_faulty: bool = False


def truth_of(dataset: Dataset, task: str, settings: Sampling, cache: Path | None = None) -> Truth:
    if not settings.skip_faulty:
        dataset.refuse_errors()
    notes = [str(fault) for fault in dataset.faults[:5]]
    if len(dataset.faults) > 5:
        notes.append(f"{len(dataset.faults) - 5:,} more faults; `plantbench inspect` lists all.")
    if task == "detection":
        table, classes = _detection(dataset, settings, notes)
    elif task == "species":
        table, classes = _species(dataset, settings, notes, cache)
    else:
        table, classes = _stages(dataset, settings, notes)
    return Truth(task, table.sort_values("id", kind="stable", ignore_index=True), classes, notes)


def _detection(dataset: Dataset, settings: Sampling, notes: list[str]) -> tuple[pd.DataFrame, list[str]]:
    if dataset.boxes is None or dataset.boxes.empty:
        raise InputError(f"{dataset.root}: read as {dataset.format}, it has no boxes to train a detector on.")
    if settings.classes not in ("one", "all"):
        raise InputError(f"data.classes={settings.classes}: use one or all.")
    images = with_groups(dataset.root, dataset.images, settings.group, notes)
    boxes = dataset.boxes.drop(columns="plant", errors="ignore")
    if settings.classes == "one":
        boxes["label"] = ONE_CLASS
    table = images.merge(boxes, on="image", how="left")
    return table.assign(crowd=table["crowd"].eq(True)), sorted(boxes["label"].unique())


def _species(
    dataset: Dataset, settings: Sampling, notes: list[str], cache: Path | None
) -> tuple[pd.DataFrame, list[str]]:
    table = dataset.images
    if dataset.boxes is not None:
        table = _plants(dataset, dataset.boxes, notes, cache)
    elif "label" not in table or dataset.format in ("frames", "timelapse"):
        raise InputError(f"{dataset.root}: read as {dataset.format}, it has no species labels. Try experiment=stages.")
    classes = sorted(table["label"].unique())
    if len(classes) < 2:
        raise InputError(f"{dataset.root}: classifying needs two species or more; found {listed(classes) or 'none'}.")
    return with_groups(dataset.root, table.assign(species=table["label"]), settings.group, notes), classes


def _plants(dataset: Dataset, boxes: pd.DataFrame, notes: list[str], cache: Path | None) -> pd.DataFrame:
    known = boxes.get("plant", pd.Series(None, boxes.index, object))
    if {"tray", "time"} <= set(dataset.images) and known.isna().any():
        tracked = tracked_plants(dataset, boxes, cache)
        boxes = boxes.assign(plant=known.fillna(tracked).astype(str), tracked=tracked)
        notes.append(f"Plant ids were missing, so boxes were tracked through time: {tracked.nunique():,} plants found.")
    single = ~boxes["crowd"] & ~boxes["label"].isin(NOT_SPECIES)
    if not single.all():
        left_out = listed(sorted(boxes["label"][~single].unique()))
        notes.append(f"{(~single).sum():,} boxes are crowds or name no species, and give no cut-out ({left_out}).")
    return cut_outs(dataset.images, boxes[single])


def cut_outs(images: pd.DataFrame, boxes: pd.DataFrame) -> pd.DataFrame:
    """A sample for each box."""
    table = boxes.drop(columns="crowd").merge(images, on="image")
    for side in BOX:
        table["id"] += "_" + table[side].round().astype(int).astype(str)
    table = table.sort_values(["id", "label"]).drop_duplicates(["id", "label"])
    return table.assign(id=table["id"].mask(table["id"].duplicated(keep=False), table["id"] + "_" + table["label"]))


def _stages(dataset: Dataset, settings: Sampling, notes: list[str]) -> tuple[pd.DataFrame, list[str]]:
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
    return with_groups(dataset.root, labelled, settings.group, notes), list(settings.stages)
