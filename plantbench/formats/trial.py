"""The layout of a weed trial, and the counts that a person made of some of its photographs."""

import posixpath
import re
from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats.tree import folded
from plantbench.tables.columns import FACTORS, LABEL, PATH, TIME, Names, is_one_of, plain, unit_of
from plantbench.tables.points import polygon
from plantbench.tables.sheets import Conventions, Sheet, read_sheet

_IMAGE: Names = {"image": ["path", "photograph", *PATH["path"]]}
_LAYOUT: Names = {
    "treatment": ["trt", "treat", "variant", "herbicide"],
    "plot": ["plot_id", "plot_no", "plot_number", "replicate", "rep", "block"],
    "area": ["area_m2", "area_m²", "m2", "m²", "quadrat_area"],
    "quadrat": ["region", "quadrat_corners", "corners"],
}
_COUNTS: Names = {"species": ["label", "weed", *LABEL["label"]], "count": ["plants", "n", "number", "hand_count"]}
_SQUARE_METRES = {"": 1, "m2": 1, "m²": 1, "m^2": 1, "cm2": 1e-4, "cm²": 1e-4, "ft2": 0.09290304, "ft²": 0.09290304}
_VISITS = ["time", *TIME["time"], "day", "week", "year", "site", "location", "trial", "assessment", "timing", "rate"]


def layout_from_folders(images: pd.Series, source: Path, notes: list[str]) -> pd.DataFrame:
    """`image, treatment, plot` from paths like `treatment/plot/photograph.jpg`."""
    folders = images.map(posixpath.dirname).str.split("/")
    depths = folders.map(len).where(images.str.contains("/"), 0)
    if depths.nunique() > 1 or depths.iloc[0] not in (1, 2):
        odd = images[depths.map(depths.value_counts()).idxmin()]
        raise InputError(
            f"{source}: the photographs are not all in folders like treatment/plot, as {odd} shows. "
            "Give --samples: a sheet of image, treatment and plot."
        )
    if depths.iloc[0] == 1:
        notes.append(_EACH_A_PLOT.format("There are no folders for plots"))
    plots = folders.str[1] if depths.iloc[0] == 2 else images.map(posixpath.basename)
    return pd.DataFrame({"image": images, "treatment": folders.str[0], "plot": plots})


_EACH_A_PLOT = "{}, so each photograph is taken as a plot. If several show one plot, the intervals are too narrow."


def read_layout(path: Path, images: pd.Series, conventions: Conventions, notes: list[str]) -> pd.DataFrame:
    """`image, treatment, plot`, and where the sheet gives them, `area` in square metres and a `quadrat`'s corners."""
    sheet = read_sheet(path, _IMAGE, _LAYOUT, conventions)
    named = _images_named(sheet, images)
    if "treatment" in sheet:
        layout = pd.DataFrame({"image": named, "treatment": sheet.names("treatment")})
        if "plot" not in sheet:
            notes.append(_EACH_A_PLOT.format(f"{path} has no column for the plot"))
        layout["plot"] = sheet.names("plot") if "plot" in sheet else named
    elif "plot" in sheet:
        raise InputError(f"{path}: no column is named treatment. Name yours with --column treatment=YOURS.")
    else:
        layout = layout_from_folders(named, path, notes)
    if "area" in sheet:
        layout["area"] = _areas(sheet)
    used = {"image", *_LAYOUT}
    if "quadrat" in sheet and sheet.cells["quadrat"].str.count(r"\d+").max() >= 4:
        layout["quadrat"] = [
            polygon(text, f"{path}, row {row}: the quadrat") if text else None
            for row, text in sheet.cells["quadrat"].items()
        ]
    else:  # Names of quadrats change nothing, since a plot's photographs are pooled.
        used.remove("quadrat")
    _refuse_repeats(sheet, named, "quadrat" in layout)
    _refuse_pooling(sheet, layout["treatment"], [name for name in sheet.cells if name not in used])
    notes += [f"{path}: {remark}" for remark in sheet.unused(used)]
    if len(absent := images[~images.isin(named)]):
        notes.append(f"Left out, since {path} does not list them: {len(absent):,} photographs, {listed(absent, 3)}.")
    return layout.reset_index(drop=True)


def _refuse_repeats(sheet: Sheet, named: pd.Series, has_quadrats: bool) -> None:
    remedy = "Give each quadrat a photograph of its own." if has_quadrats else "Keep one row for each photograph."
    sheet.refuse(named.duplicated(), "image", f"is listed twice. {remedy}")


def _refuse_pooling(sheet: Sheet, treatments: pd.Series, unused: list[str]) -> None:
    for column in unused:
        if is_one_of(column, [*FACTORS, *_VISITS]) and (sheet.cells[column].groupby(treatments).nunique() > 1).any():
            raise InputError(
                f"{sheet.name}: {column} differs within a treatment, and would be pooled. Make it a part of the "
                "treatment's name to keep its values apart, or remove the column to pool them."
            )


def _areas(sheet: Sheet) -> pd.Series:
    unit = unit_of(sheet.spellings["area"]).lower().replace(" ", "")
    if unit not in _SQUARE_METRES:
        raise InputError(f"{sheet.name}: the unit of '{sheet.spellings['area']}' is not known. Give the area in m².")
    areas = sheet.numbers("area", blank=True)
    sheet.refuse((areas <= 0) | np.isinf(areas), "area", "must be above 0.")
    return areas * _SQUARE_METRES[unit]


def _images_named(sheet: Sheet, images: pd.Series) -> pd.Series:
    """The photograph that each row means. People leave out the folders or the suffix, or give the whole path."""
    known: dict[str, set[str]] = {}
    for image in images:
        for ending in _endings(image):
            for spelling in (ending, posixpath.splitext(ending)[0]):
                known.setdefault(spelling, set()).add(image)
    exact = {folded(image): {image} for image in images}

    def candidates(text: str) -> set[str]:
        whole, *shorter = _endings(text)
        return exact.get(whole) or known.get(whole) or next((exact[each] for each in shorter if each in exact), set())

    found = sheet.text("image").astype(object).map(candidates)
    sheet.refuse(found.map(len) == 0, "image", "is not among the photographs that were predicted.")
    sheet.refuse(found.map(len) > 1, "image", "could be one of several photographs. Give its folders too.")
    return found.map(min).astype(str)


def _endings(path: str) -> list[str]:
    """From the whole path down to the file's name."""
    parts = re.split(r"[\\/]+", folded(path))
    return ["/".join(parts[first:]) for first in range(len(parts))]


def read_hand_counts(
    path: Path, images: pd.Series, species: list[str], conventions: Conventions, notes: list[str]
) -> pd.DataFrame:
    """A row for each photograph that was counted, and a column for each species that was."""
    sheet = read_sheet(path, _IMAGE, {**_COUNTS, **_LAYOUT}, conventions).without_summary_rows(notes)
    named, ours = _images_named(sheet, images), {plain(name): name for name in species}
    columns = [name for name in sheet.cells if plain(name) in ours]
    if "count" in sheet and ("species" in sheet or len(species) == 1):
        columns, used = ["count"], {"image", *_COUNTS}
        names = sheet.names("species") if "species" in sheet else pd.Series(species[0], named.index)
    elif columns:
        used = {"image", *columns}
    else:
        raise InputError(f"{path}: it needs the columns image, species and count, or a column for each species.")
    tables = []
    for column in columns:
        counts = sheet.numbers(column, blank=True)
        sheet.refuse((counts < 0) | np.isinf(counts) | (counts % 1 > 0), column, "is not a number of plants.")
        typed = names if column == "count" else pd.Series(column, named.index)
        table = pd.DataFrame({"image": named, "species": typed.map(lambda name: ours.get(plain(name), name))})
        sheet.refuse(table.duplicated(), "image", "is counted twice for one species. Keep one count.")
        tables.append(table.assign(count=counts, column=column))
    notes += [f"{path}: {remark}" for remark in sheet.unused({*used, *_LAYOUT})]
    return _complete(sheet, pd.concat(tables), notes)


def _complete(sheet: Sheet, rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Leaving out a photograph because it has none of a species would bias that species upwards."""
    filled = rows.dropna(subset="count")
    if filled.empty:
        raise InputError(f"{sheet.name}: no count is filled in.")
    is_gap = rows["count"].isna() & rows["image"].isin(filled["image"]) & rows["species"].isin(filled["species"])
    for column, gaps in is_gap.groupby(rows["column"].to_numpy()):
        sheet.refuse(gaps, column, "is empty, although this photograph has other counts. Write 0 if there are none.")
    if waiting := rows["image"].nunique() - filled["image"].nunique():
        notes.append(f"{sheet.name}: {waiting:,} photographs have no counts yet, and are taken as not checked.")
    counts = filled.pivot(index="image", columns="species", values="count")
    if missing := int(counts.isna().sum(axis=None)):
        notes.append(f"{sheet.name}: a species with no row for a checked photograph counts as 0 ({missing:,} times).")
    return counts.fillna(0)
