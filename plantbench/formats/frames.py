"""`frames.csv`: a row per pot and time, naming its colour crop and optionally its depth crop, species and stage."""

import pandas as pd

from plantbench.errors import InputError
from plantbench.formats.listing import located, rows_of
from plantbench.formats.stage_labels import NO_LABELS, stage_names, with_labels
from plantbench.formats.tree import Tree, stem
from plantbench.tables.columns import GROUPS, POT, SIDES, SPLIT, STAGE, TIME
from plantbench.tables.dataset import Dataset, Reading
from plantbench.tables.sheets import SHEETS, Sheet

REQUIRED = {**POT, **TIME, "color": ["colour", "rgb"]}
OPTIONAL = {"depth": [], "species": [], "lot": [], "group": GROUPS["group"], "tray": GROUPS["tray"]}
OPTIONAL |= {**SPLIT, **STAGE, **SIDES}


def _file(tree: Tree) -> str | None:
    at_top = [name for name in tree.label_files(*SHEETS) if "/" not in name]
    return next((name for name in at_top if stem(name).lower() == "frames"), None)


def recognises(tree: Tree) -> bool:
    if tree.given_labels and tree.label_files(*SHEETS) and not _file(tree):
        try:
            tree.sheet(tree.given_labels, {**POT, **TIME, "color": REQUIRED["color"]})
        except InputError:
            return False
        return True
    return bool(_file(tree))


def read(tree: Tree, settings: Reading) -> Dataset:
    return from_sheet(tree, tree.sheet(tree.given_labels or _file(tree) or "frames.csv", REQUIRED, OPTIONAL), settings)


def from_sheet(tree: Tree, sheet: Sheet, settings: Reading) -> Dataset:
    dataset = Dataset(tree.root, "frames", pd.DataFrame())
    frames = rows_of(sheet, {"color", "stage", "time", "depth"}, dataset).assign(
        pot=sheet.names("pot"), time=sheet.times("time"), image=located(tree, sheet, "color", dataset.faults)
    )
    if "depth" in sheet and (sheet.cells["depth"] != "").any():
        if settings.depth:
            frames["depth"] = located(tree, sheet, "depth", dataset.faults)
        else:
            tree.claimed.update(located(tree, sheet.only(sheet.cells["depth"] != ""), "depth", []).dropna())
    if "stage" in sheet and not settings.labels:
        frames["label"] = stage_names(sheet, settings.stages)
    dataset.images = frames.dropna(subset=[column for column in ("image", "depth") if column in frames])
    return dataset if "label" in frames or settings.labels == NO_LABELS else with_labels(dataset, tree, settings)
