"""`frames.csv`: a row per pot and time, naming its colour crop and optionally its depth crop, species and stage."""

from plantbench.errors import InputError
from plantbench.formats.listing import SIDES, located, rows_of, spelled
from plantbench.formats.stage_labels import POT, STAGE, TIME, stage_names, with_labels
from plantbench.formats.tree import Tree, stem
from plantbench.tables.dataset import Dataset, Fault, Reading
from plantbench.tables.sheets import SHEETS, Sheet

REQUIRED = {**POT, **TIME, "color": ["colour", "rgb"]}
OPTIONAL = {"depth": [], "species": [], "split": [], **STAGE, **SIDES}


def _file(tree: Tree) -> str | None:
    return next((name for name in tree.ending(*SHEETS) if stem(name).lower() == "frames" and "/" not in name), None)


def recognises(tree: Tree) -> bool:
    if tree.entry and tree.entry.lower().endswith(SHEETS) and not _file(tree):
        try:
            tree.sheet(tree.entry, POT | TIME)
        except InputError:
            return False
        return True
    return bool(_file(tree))


def read(tree: Tree, settings: Reading) -> Dataset:
    file = tree.entry or _file(tree) or "frames.csv"
    sheet = tree.sheet(file, spelled(REQUIRED, settings), spelled(OPTIONAL, settings))
    return from_sheet(tree, sheet, settings)


def from_sheet(tree: Tree, sheet: Sheet, settings: Reading) -> Dataset:
    faults: list[Fault] = []
    frames = rows_of(sheet, {"color", "stage"}).assign(
        pot=sheet.names("pot"), time=sheet.times("time"), image=located(tree, sheet, "color", faults)
    )
    if settings.depth and "depth" in sheet and (sheet.cells["depth"] != "").any():
        frames["depth"] = located(tree, sheet, "depth", faults)
    if "stage" in sheet and not settings.labels:
        frames["label"] = stage_names(sheet, settings.stages)
    frames = frames.dropna(subset=[column for column in ("image", "depth") if column in frames])
    dataset = Dataset(tree.root, "frames", frames, None, faults)
    return dataset if "label" in frames else with_labels(dataset, tree, settings)
