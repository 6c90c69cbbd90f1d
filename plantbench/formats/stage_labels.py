"""Stage labels in three forms: a file per pot, one table of frames, or a sheet of the time each stage began."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats.listing import spelled
from plantbench.formats.tree import Tree, folded, stem
from plantbench.tables.dataset import PAPER_STAGES, Dataset, Fault, Reading
from plantbench.tables.sheets import SHEETS, Sheet, plain
from plantbench.tables.times import time_in_name

NO_LABELS = "none"
POT = {"pot": ["pot_id", "plant", "plant_id"]}
TIME = {"time": ["date", "datetime", "timestamp", "date_time"]}
STAGE = {"stage": ["label", "class"]}
_FRAME = {"frame": ["image", "file", "filename", "name"]}
_NEVER = ["never", "-", "–", "na", "n/a", "none"]


def stage_names(sheet: Sheet, stages: list[str]) -> pd.Series:
    """The `stage` column as names, from names or from positions counted from 0. Empty cells are unlabelled."""
    if not stages:  # `inspect` takes the names as they come
        return sheet.cells["stage"].mask(sheet.cells["stage"] == "")
    known = {str(n): name for n, name in enumerate(stages)} | {f"{n}.0": name for n, name in enumerate(stages)}
    known |= {plain(name): name for name in stages}
    cells = sheet.cells["stage"]
    names = cells.map({cell: known.get(plain(cell)) for cell in cells.unique()})
    found = listed(cells[cells != ""].unique(), 12)
    sheet.refuse(
        names.isna() & (cells != ""),
        "stage",
        f"is not one of {listed(stages, 12)}. The file has {found}: "
        "give them in order as data.stages=[first,second,...] (--stages for inspect and kinetics).",
    )
    return names


def with_labels(dataset: Dataset, tree: Tree, settings: Reading) -> Dataset:
    """Add the `label` column. Frames that the labels do not cover stay unlabelled."""
    if settings.labels == NO_LABELS:
        return dataset
    if settings.labels:
        beside = tree.root / settings.labels
        tree = Tree(beside if beside.exists() else Path(settings.labels))
        files = tree.ending(*SHEETS)
    else:
        files = [name for name in tree.ending(*SHEETS) if any(map(_holds_labels, name.split("/")))]
    frames = dataset.images
    pots = {folded(pot): pot for pot in frames["pot"].unique()}
    tables = [_labels(tree, file, frames, pots, settings, dataset.faults) for file in files]
    if tables:
        labels = pd.concat(tables).dropna(subset="label").drop_duplicates(["pot", "time", "label"])
        twice = labels.duplicated(["pot", "time"])
        labels = dataset.reject(labels, twice, "pot {pot} has two different stages at {time}. Keep one.")
        merged = frames.drop(columns="label", errors="ignore")
        dataset.images = merged.merge(labels[["pot", "time", "label"]], how="left", on=["pot", "time"])
    return dataset


def _holds_labels(name: str) -> bool:
    return stem(name).lower() in ("labels", "onsets")


def _labels(
    tree: Tree, file: str, frames: pd.DataFrame, pots: dict[str, str], settings: Reading, faults: list[Fault]
) -> pd.DataFrame:
    columns = spelled({**POT, **TIME, **STAGE, **_FRAME}, settings)
    own_pot = pots.get(folded(stem(file)))
    key = "stage" if own_pot else "pot"
    sheet = tree.sheet(file, {key: columns[key]}, {**columns, **{name: [] for name in settings.stages or PAPER_STAGES}})
    if own_pot:
        pot = pd.Series(own_pot, index=sheet.cells.index)
    else:
        pot = sheet.text("pot").map(folded).map(pots)
        sheet.refuse(pot.isna(), "pot", f"is not one of the pots ({listed(pots.values(), 4)}).")
    if "stage" not in sheet:
        return _from_onsets(sheet, pot, frames, settings.stages or PAPER_STAGES)
    if "time" in sheet:
        time = sheet.times("time")
    elif "frame" in sheet:
        time = sheet.text("frame").map(lambda name: time_in_name(name, settings.time_format))
        sheet.refuse(time.isna(), "frame", "has no time in its name. Set data.time_format.")
    else:
        raise InputError(f"{file}: no column is named time or frame. Name yours with +data.columns.time=NAME.")
    rows = pd.DataFrame(
        {"pot": pot, "stated": time.astype("datetime64[us]"), "label": stage_names(sheet, settings.stages)}
    )
    rows = rows.assign(file=file, place=[f"row {row}" for row in rows.index]).sort_values("stated")
    times = pd.DataFrame({"time": frames["time"][frames["pot"].isin(pot.unique())].unique()}).sort_values("time")
    near = pd.Timedelta(seconds=settings.pair_seconds)
    rows = pd.merge_asof(rows, times, left_on="stated", right_on="time", direction="nearest", tolerance=near)
    for row in rows[rows["time"].isna()].itertuples():
        faults.append(Fault(file, f"no frame was taken at {row.stated}. Fix the time or remove the row.", row.place))
    return rows.dropna(subset="time")


def onset_times(sheet: Sheet, stages: list[str]) -> pd.DataFrame:
    """When each stage but the first began, from a sheet with a row per pot. NaT where it never did."""
    later = stages[1:]
    if absent := [stage for stage in later if stage not in sheet]:
        raise InputError(
            f"{sheet.name}: there is no stage column, nor onset columns named {listed(absent)}; found "
            f"{listed(sheet.cells.columns)}. Rename the columns, or set data.stages=[first,second,...]."
        )
    sheet.refuse(sheet.text("pot").map(folded).duplicated(), "pot", "is listed twice. Keep one row.")
    for stage in later:
        sheet.cells[stage] = sheet.cells[stage].mask(sheet.cells[stage].str.casefold().isin(_NEVER), "")
    onsets = sheet.all_times(later, blank=True)
    for before, stage in pairwise(later):
        sheet.refuse(onsets[stage] < onsets[before], stage, f"is earlier than {before}. Onsets must be in order.")
        sheet.refuse(onsets[stage].notna() & onsets[before].isna(), stage, f"is given, but {before} is not.")
    return onsets


def _from_onsets(sheet: Sheet, pot: pd.Series, frames: pd.DataFrame, stages: list[str]) -> pd.DataFrame:
    onsets = onset_times(sheet, stages)
    rows = frames.loc[frames["pot"].isin(pot), ["pot", "time"]]
    first = rows.groupby("pot")["time"].min().reindex(pot).set_axis(pot.index)
    last = rows.groupby("pot")["time"].max().reindex(pot).set_axis(pot.index)
    for stage in onsets:
        stray = (onsets[stage] < first - pd.Timedelta(days=30)) | (onsets[stage] > last + pd.Timedelta(days=30))
        sheet.refuse(stray, stage, "is over a month outside the time-lapse. Check the date.")
    begun = onsets.set_axis(pot).loc[rows["pot"]].to_numpy() <= rows["time"].to_numpy()[:, None]
    return rows.assign(label=np.array(stages)[begun.sum(axis=1)], file=sheet.name, place="")
