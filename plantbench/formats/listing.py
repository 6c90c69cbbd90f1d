"""A sheet with a row per image or per box: `path`, `label`, and optionally `group`, `split` and other columns."""

from dataclasses import replace

import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats.tree import Tree, Unreadable, part_named, stem
from plantbench.tables.dataset import BOX, Dataset, Fault, Reading
from plantbench.tables.sheets import SHEETS, MissingColumns, Names, Sheet

SIDES: Names = {side: [] for side in BOX}
REQUIRED = {"path": ["image", "file", "filename", "file_name", "filepath"], "label": ["species", "class"]}
OPTIONAL = {"group": [], "split": ["part", "set", "subset"], **SIDES}
# Columns that plantbench makes itself. A user's of the same name are not carried along.
_OURS = {"id", "image", "file", "place", "label", "depth", "time", "given", "fold", "hidden", "tracked", "crowd", *BOX}
_OURS |= {"width", "height", "orientation", "turned", "digest"}


def spelled(names: Names, settings: Reading) -> Names:
    """`names`, with the user's own spellings from `data.columns`."""
    return {ours: [settings.columns[ours]] if ours in settings.columns else others for ours, others in names.items()}


def sheets_with(tree: Tree, required: Names, optional: Names | None = None) -> list[Sheet]:
    """The sheets at the top of the dataset that have these columns."""
    found = []
    for name in [name for name in tree.ending(*SHEETS) if "/" not in name]:
        try:
            found.append(tree.sheet(name, required, optional))
        except MissingColumns:
            if tree.entry:
                raise
    return found


def rows_of(sheet: Sheet, used: set[str], without_box: pd.Series | None = None) -> pd.DataFrame:
    """Where each row stands, its box if it has one, and the columns that are the user's own."""
    own = sheet.cells[[column for column in sheet.cells if column not in used | _OURS]]
    for column in {"species", "tray", "lot", "group", "plant"} & set(own):
        sheet.names(column, blank=True)
    rows = own.mask(own == "").assign(file=sheet.name, place=[f"row {row}" for row in sheet.cells.index])
    if any(side in sheet for side in BOX):
        if absent := [side for side in BOX if side not in sheet]:
            raise InputError(f"{sheet.name}: no column is named {listed(absent)}. A box needs {listed(BOX)}.")
        boxed = sheet if without_box is None else replace(sheet, cells=sheet.cells[~without_box])
        rows = rows.assign(**{side: boxed.numbers(side) for side in BOX})
    if "split" in sheet:
        parts = sheet.cells["split"].map(part_named)
        sheet.refuse(parts.isna(), "split", "is not train, valid or test.")
        rows = rows.drop(columns="split").assign(given=parts)
    return rows


def _is_without_plants(sheet: Sheet) -> pd.Series:
    """In a sheet of boxes, a row with neither a box nor a label stands for an image without plants."""
    if not all(side in sheet for side in BOX):
        return pd.Series(False, sheet.cells.index)
    return (sheet.cells[["label", *BOX]] == "").all(axis=1)


def located(tree: Tree, sheet: Sheet, column: str, faults: list[Fault]) -> pd.Series:
    """The image that each cell names; empty, with a fault recorded, where there is none."""
    images = {}
    for row, mention in sheet.text(column).items():
        try:
            images[row] = tree.image_for(mention, sheet.name)
        except Unreadable as error:
            faults.append(Fault(sheet.name, error.cause, f"row {row}"))
    return pd.Series(images, index=sheet.cells.index, dtype=object)


def recognises(tree: Tree) -> bool:
    named = any(stem(name).lower() == "labels" for name in tree.ending(*SHEETS) if "/" not in name)
    return named or bool(sheets_with(tree, REQUIRED))


def read(tree: Tree, settings: Reading) -> Dataset:
    required, optional = spelled(REQUIRED, settings), spelled(OPTIONAL, settings)
    sheets = sheets_with(tree, required, optional)
    if not sheets:
        raise InputError(f"{tree.path}: no sheet has the columns path and label. Give the sheet itself as the dataset.")
    return from_sheets(tree, sheets)


def from_sheets(tree: Tree, sheets: list[Sheet]) -> Dataset:
    parts = [part_named(stem(sheet.name)) for sheet in sheets]
    if len(sheets) > 1 and not all(parts):
        raise InputError(f"{tree.path}: {listed(s.name for s in sheets)} all list images. Give one as the dataset.")
    faults: list[Fault] = []
    tables = []
    for sheet, part in zip(sheets, parts, strict=True):
        is_bare = _is_without_plants(sheet)
        labels = replace(sheet, cells=sheet.cells[~is_bare]).names("label")
        rows = rows_of(sheet, {"path"}, is_bare).assign(image=located(tree, sheet, "path", faults), label=labels)
        if "group" in sheet:
            rows["group"] = sheet.text("group")
        tables.append(rows.assign(given=part) if len(sheets) > 1 else rows)
    rows = pd.concat(tables, ignore_index=True).dropna(subset="image")
    if "xmin" not in rows:
        return Dataset(tree.root, "csv", rows, None, faults)
    images = rows.drop(columns=["label", "plant", *BOX], errors="ignore").drop_duplicates("image")
    boxes = rows.dropna(subset="label").filter(["image", "file", "place", "label", "plant", *BOX]).assign(crowd=False)
    return Dataset(tree.root, "csv", images, boxes, faults)
