"""A sheet with a row per image or per box: `path`, `label`, and optionally `group`, `split` and other columns."""

import posixpath
from contextlib import suppress

import numpy as np
import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats.parts import part_named, part_of_file
from plantbench.formats.reading import Unreadable, read_bytes
from plantbench.formats.tree import Tree, stem
from plantbench.tables.columns import GROUPS, LABEL, PATH, SIDES, SPLIT, bare, is_one_of
from plantbench.tables.dataset import BOX, Dataset, Fault, Reading
from plantbench.tables.sheets import SHEETS, MissingColumns, Sheet, parse_sheet

REQUIRED = {**PATH, **LABEL}
OPTIONAL = {**GROUPS, **SPLIT, **SIDES, "width": ["image_width", "img_width"], "height": ["image_height", "img_height"]}
# Columns that plantbench makes itself. A user's of the same name are not carried along.
_OURS = {"id", "image", "file", "place", "label", "depth", "time", "given", "fold", "hidden", "tracked", "crowd", *BOX}
_OURS |= {"width", "height", "orientation", "turned", "digest", "bits", "color_bits", "depth_unit_mm", "source"}
_OTHER_BOXES = {"bbox", "bboxes", "boxes", "boxesstring", "xcenter", "centerx", "xcentre", "bboxx", "polygon", "points"}


def _is_labels(tree: Tree, name: str) -> bool:
    """Whether a sheet has the columns of labels and names at least one image that is here."""
    if bare(stem(name)) == "samplesubmission":  # Kaggle's, with made-up labels
        return False
    if stem(name).lower() == "labels" and "/" not in name:
        return True
    try:
        paths = parse_sheet(read_bytes(tree.root, name), name, REQUIRED, None, tree.conventions).cells["path"]
    except InputError:
        return False
    for path in paths:
        with suppress(Unreadable):
            return bool(tree.image_for(path, name))
    return "/" not in name and bool(paths.str.contains(r"\.\w{3,4}$").any())


def _label_files(tree: Tree) -> list[str]:
    return [name for name in tree.label_files(*SHEETS) if name == tree.given_labels or _is_labels(tree, name)]


def recognises(tree: Tree) -> bool:
    return bool(_label_files(tree))


def has_boxes(tree: Tree) -> bool:
    return any("xmax" in tree.sheet(name, REQUIRED, SIDES) for name in _label_files(tree))


def read(tree: Tree, settings: Reading) -> Dataset:
    files = _label_files(tree) or tree.label_files(*SHEETS)[:1]  # Reading one says what is wrong with it.
    if not files:
        raise MissingColumns(f"{tree.path}: there is no sheet with the columns path and label.")
    are_parts = all(map(part_of_file, files)) or len({posixpath.basename(name) for name in files}) == 1
    if len(files) > 1 and not are_parts:
        raise InputError(f"{tree.path}: {listed(files)} all list images. Give one as the dataset.")
    return from_sheets(tree, [tree.sheet(name, REQUIRED, OPTIONAL) for name in files])


def from_sheets(tree: Tree, sheets: list[Sheet]) -> Dataset:
    dataset = Dataset(tree.root, "csv", pd.DataFrame())
    tables = []
    for sheet in sheets:
        _refuse_other_boxes(sheet)
        is_bare = _is_without_plants(sheet)
        column = _label_column(sheet, tree, dataset)
        sizes = _stated_sizes(sheet.only(~is_bare))
        rows = rows_of(sheet, {"path", "label", *(["width", "height"] if sizes else [])}, dataset, is_bare).assign(
            image=located(tree, sheet, "path", dataset.faults), label=sheet.only(~is_bare).names(column), **sizes
        )
        if column != "label":
            rows = rows.drop(columns=column)
        if len(sheets) > 1 and "given" not in rows:
            rows["given"] = part_of_file(sheet.name)
        tables.append(rows)
    if len({"xmin" in rows for rows in tables}) > 1:
        raise InputError(f"{tree.path}: only some of {listed(sheet.name for sheet in sheets)} have boxes. Give one.")
    rows = pd.concat(tables, ignore_index=True).dropna(subset="image").dropna(axis=1, how="all")
    rows = rows.reindex(columns=list(dict.fromkeys([*rows, "image", "file", "label"])))
    if "xmin" not in rows:
        dataset.images = rows
        return dataset
    dataset.images = rows.drop(columns=["label", "plant", *BOX], errors="ignore").drop_duplicates("image")
    dataset.images = dataset.images.fillna({"stated_width": 0, "stated_height": 0})
    boxes = rows.dropna(subset="label").filter(["image", "file", "place", "label", "plant", *BOX])
    dataset.boxes = boxes.assign(crowd=False)
    return dataset


def rows_of(sheet: Sheet, used: set[str], dataset: Dataset, without_box: pd.Series | None = None) -> pd.DataFrame:
    """Where each row stands, its box if it has one, and the columns that are the user's own."""
    own = sheet.cells[[column for column in sheet.cells if column not in used | _OURS]]
    for column in {"species", "lot", *GROUPS} & set(own):
        sheet.names(column, blank=True)
    rows = own.mask(own == "").assign(file=sheet.name, place=[f"row {row}" for row in sheet.cells.index])
    if any(side in sheet for side in BOX):
        if absent := [side for side in BOX if side not in sheet]:
            raise InputError(f"{sheet.name}: no column is named {listed(absent)}. A box needs {listed(BOX)}.")
        boxed = sheet if without_box is None else sheet.only(~without_box)
        rows = rows.assign(**{side: boxed.numbers(side) for side in BOX})
    if "split" in sheet:
        parts = sheet.cells["split"].map(part_named)
        sheet.refuse(parts.isna(), "split", "is not train, valid or test.")
        rows = rows.drop(columns="split").assign(given=parts)
    dataset.note_unused_columns(sheet, {*own, *used, *BOX})
    return rows


def _label_column(sheet: Sheet, tree: Tree, dataset: Dataset) -> str:
    """Where `label` only numbers the names in another column, the names are the classes."""
    if "label" in tree.conventions.columns.names or not sheet.is_numeric("label"):
        return "label"
    for column in sheet.cells:
        if is_one_of(column, LABEL["label"]) and not sheet.is_numeric(column):
            pairs = sheet.cells[["label", column]].drop_duplicates()
            if pairs["label"].is_unique and pairs[column].is_unique:
                dataset.note(
                    f"the classes are named by {column}, which {sheet.spellings['label']} numbers.", sheet.name
                )
                return column
    return "label"


def _refuse_other_boxes(sheet: Sheet) -> None:
    """x and y may be a box's corner or its centre, in pixels or in fractions."""
    names = {bare(column) for column in sheet.cells}
    has_size = {"w", "h"} <= names or {"width", "height"} <= names
    if "xmax" not in sheet and (names & _OTHER_BOXES or (has_size and ({"x", "y"} <= names or {"cx", "cy"} <= names))):
        raise InputError(
            f"{sheet.name}: it seems to hold boxes in a form that is not read ({listed(sheet.cells, 12)}). "
            "Give each box a row with xmin, ymin, xmax and ymax in pixels."
        )


def _stated_sizes(sheet: Sheet) -> dict[str, pd.Series]:
    """`width` and `height` beside boxes, unless they are those of the box or of something else."""
    if not all(name in sheet and sheet.is_numeric(name) for name in ("width", "height", *BOX)) or sheet.cells.empty:
        return {}
    xmin, ymin, xmax, ymax, width, height = (sheet.numbers(name, blank=True) for name in (*BOX, "width", "height"))
    is_of_box = np.allclose(width, xmax - xmin, atol=1.5) and np.allclose(height, ymax - ymin, atol=1.5)
    varies = (sheet.cells.groupby("path")[["width", "height"]].nunique() > 1).any(axis=None)
    if is_of_box or varies or not ((width > xmin) & (height > ymin) & (width % 1 == 0)).mean() > 0.9:
        return {}
    return {"stated_width": width, "stated_height": height}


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
