"""Stage labels in three forms: a file per pot, one table of frames, or a sheet of the time each stage began."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats.frame_times import time_in_name
from plantbench.formats.onset_sheet import UNUSABLE, OnsetSheet
from plantbench.formats.tree import Tree, folded, stem
from plantbench.tables.columns import POT, STAGE, TIME, plain
from plantbench.tables.dataset import PAPER_STAGES, Dataset, Fault, Reading
from plantbench.tables.sheets import SHEETS, Sheet

NO_LABELS = "none"
_FRAME = {"frame": ["image", "file", "filename", "name"]}


def stage_names(sheet: Sheet, stages: list[str], column: str = "stage") -> pd.Series:
    """The column as names, from names or from positions counted from 0. Empty cells are unlabelled."""
    if not stages:  # `inspect` takes the names as they come
        return sheet.cells[column].mask(sheet.cells[column] == "")
    known = {str(n): name for n, name in enumerate(stages)} | {f"{n}.0": name for n, name in enumerate(stages)}
    known |= {plain(name): name for name in stages}
    cells = sheet.cells[column]
    names = cells.map({cell: known.get(plain(cell)) for cell in cells.unique()})
    found = listed(cells[cells != ""].unique(), 12)
    sheet.refuse(
        names.isna() & (cells != ""),
        column,
        f"is not one of {listed(stages, 12)}. The file has {found}: "
        "give them in order as data.stages=[first,second,...] (--stages for inspect and kinetics).",
    )
    return names


def with_labels(dataset: Dataset, tree: Tree, settings: Reading) -> Dataset:
    """Add the `label` column. Frames that the labels do not cover stay unlabelled."""
    if settings.labels == NO_LABELS:
        return dataset
    source = tree
    if settings.labels:
        beside = tree.root / settings.labels
        source = Tree(beside if beside.exists() else Path(settings.labels))
        source.conventions = tree.conventions
        files = source.label_files(*SHEETS)
        if not files:
            raise InputError(f"data.labels={settings.labels}: there is no sheet of labels there.")
    else:
        files = [name for name in tree.ending(*SHEETS) if any(map(_holds_labels, name.split("/")))]
    if tables := [_labels(source, file, dataset, settings) for file in files]:
        labels = pd.concat(tables).dropna(subset="label").drop_duplicates(["pot", "time", "label"])
        twice = labels.duplicated(["pot", "time"])
        labels = dataset.reject(labels, twice, "pot {pot} has two different stages at {time}. Keep one.")
        frames = dataset.images.drop(columns="label", errors="ignore")
        dataset.images = frames.merge(labels[["pot", "time", "label"]], how="left", on=["pot", "time"])
    if not settings.labels:
        _find_stray_labels(dataset, tree, settings)
    return dataset


def _holds_labels(name: str) -> bool:
    is_zip_of_labels = name.lower().endswith(".zip") and "label" in name.lower()
    return is_zip_of_labels or stem(name).lower() in ("labels", "onsets")


def _find_stray_labels(dataset: Dataset, tree: Tree, settings: Reading) -> None:
    """A sheet under another name is a fault if it has stages for pots that would otherwise go without."""
    frames = dataset.images
    unlabelled = frames[frames["label"].isna()] if "label" in frames else frames
    sheets = [name for name in tree.ending("") if not set(SHEETS).isdisjoint(Path(name.lower()).suffixes)]
    for file in [] if unlabelled.empty else [name for name in sheets if name not in tree.claimed]:
        try:
            labels = _labels(tree, file, replace(dataset, faults=[], stages=None, left_out_pots={}), settings)
            is_missed = not labels.dropna(subset="label").merge(unlabelled, on=["pot", "time"]).empty
        except InputError:  # A file for one pot that is no longer named after it cannot be read, but is still labels.
            is_missed = _is_of_one_pot(tree, file)
        if is_missed:
            message = (
                "it has stages that no other file has, and was not read. Move it into a folder called labels, "
                "with a pot column or its pot's name, or say with data.labels which labels count."
            )
            dataset.faults.append(Fault(file, message))
        else:
            tree.claimed.discard(file)


def _is_of_one_pot(tree: Tree, file: str) -> bool:
    try:
        sheet = tree.sheet(file, STAGE, {**POT, **TIME, **_FRAME})
    except InputError:
        return False
    return "pot" not in sheet and ("time" in sheet or "frame" in sheet)


def _labels(tree: Tree, file: str, dataset: Dataset, settings: Reading) -> pd.DataFrame:
    frames, stages = dataset.images, settings.stages or PAPER_STAGES
    pots = {folded(pot): pot for pot in frames["pot"].unique()}
    own_pot = pots.get(folded(stem(file))) or _pot_by_place(file, frames)
    columns = {**POT, **TIME, **STAGE, **_FRAME, **{name: [] for name in stages}}
    sheet = tree.sheet(file, STAGE if own_pot else POT, columns)
    if own_pot:
        pot = pd.Series(own_pot, index=sheet.cells.index)
    else:
        pot = sheet.text("pot").map(folded).map(pots)
        sheet.refuse(pot.isna(), "pot", f"is not one of the pots ({listed(pots.values(), 4)}).")
    if "stage" not in sheet:
        noted = OnsetSheet.of(sheet, None if stages == PAPER_STAGES else stages)
        dataset.note_unused_columns(sheet, {*columns, *noted.columns})
        _take_stages(dataset, noted.stages, sheet.name)
        dataset.left_out_pots |= dict(zip(pot[noted.status != ""], noted.status[noted.status != ""], strict=True))
        return _from_onsets(noted, pot, frames)
    dataset.note_unused_columns(sheet, columns)
    if settings.stages:
        _take_stages(dataset, stages, sheet.name)
    rows = pd.DataFrame({"pot": pot, "label": stage_names(sheet, settings.stages)})
    rows = rows.assign(stated=_stated_times(sheet, pot, frames, settings), file=file)
    rows = rows.assign(place=[f"row {row}" for row in rows.index]).astype({"pot": str}).sort_values("stated")
    # Cameras are not in step, so each pot's labels go to that pot's own frames.
    times = frames.loc[frames["pot"].isin(pot.unique()), ["pot", "time"]].astype({"pot": str}).sort_values("time")
    near = pd.Timedelta(seconds=settings.pair_seconds)
    rows = pd.merge_asof(rows, times, by="pot", left_on="stated", right_on="time", direction="nearest", tolerance=near)
    return dataset.reject(rows, rows["time"].isna(), "no frame was taken at {stated}. Fix the time or remove the row.")


def _take_stages(dataset: Dataset, stages: list[str], file: str) -> None:
    if dataset.stages not in (None, stages):
        raise InputError(
            f"{file} has the stages {listed(stages)}, and another file of labels {listed(dataset.stages or [])}. "
            "Use the same in all."
        )
    dataset.stages = stages


def _pot_by_place(file: str, frames: pd.DataFrame) -> str | None:
    """The pot of a file like trial1_camera2.zip/A1.csv: the A1 of the camera whose path has most of those words."""
    if "camera" not in frames:
        return None
    cameras = frames.drop_duplicates("pot").set_index("pot")["camera"]
    cameras = cameras[[folded(pot).endswith(f"-{folded(stem(file))}") for pot in cameras.index]]
    words = _words(file.rpartition("/")[0])
    shared = pd.Series([len(words & _words(camera)) for camera in cameras], cameras.index, int)
    best = shared.index[(shared == shared.max()) & (shared > 0)]
    if len(best) > 1:
        raise InputError(f"{file}: this could be pot {listed(best, 4)}. Name the file after one of them.")
    return best[0] if len(best) else None


def _words(path: str) -> set[str]:
    """A number stays with the word before it: `Trial_01/camera2.zip` has trial1 and camera2."""
    return {f"{word}{int(number)}" for word, number in re.findall(r"([^\W\d_]+)[ _-]?(\d+)", folded(path))}


def _stated_times(sheet: Sheet, pot: pd.Series, frames: pd.DataFrame, settings: Reading) -> pd.Series:
    if "time" in sheet:
        times, whole_days = sheet.times("time"), sheet.whole_days("time")
        if whole_days.any():  # A date means the pot's one frame of that day.
            of_day = frames.groupby(["pot", frames["time"].dt.normalize()])["time"].agg(["first", "size"])
            found = of_day.reindex(pd.MultiIndex.from_arrays([pot, times])).set_axis(times.index)
            sheet.refuse(whole_days & (found["size"] > 1), "time", "is a day with several frames. Add the time of day.")
            times = times.mask(whole_days & found["first"].notna(), found["first"])
    elif "frame" in sheet:
        names = sheet.text("frame").map(lambda name: folded(name).rpartition("/")[2])
        own = frames[frames["pot"].isin(pot.unique())]
        files = own["image"].map(lambda name: folded(name).rpartition("/")[2])
        taken = {
            (each, key): time
            for each, file, time in zip(own["pot"], files, own["time"], strict=True)
            for key in (file, stem(file))
        }
        # A name that is no colour frame's, such as a depth frame's, may still hold the time.
        found_times = [
            taken.get(key) or time_in_name(name, settings.time_format)
            for key, name in zip(zip(pot, names, strict=True), sheet.cells["frame"], strict=True)
        ]
        times = pd.to_datetime(pd.Series(found_times, names.index))
        sheet.refuse(times.isna(), "frame", "is not one of this pot's frames, and has no time in its name.")
    else:
        raise InputError(f"{sheet.name}: no column is named time or frame. Name yours with +data.columns.time=NAME.")
    return times.astype("datetime64[us]")


def _from_onsets(noted: OnsetSheet, pot: pd.Series, frames: pd.DataFrame) -> pd.DataFrame:
    sheet, stages, pot = noted.sheet, noted.stages, pot[noted.status != UNUSABLE]
    onsets = noted.times.loc[pot.index]
    rows = frames.loc[frames["pot"].isin(pot), ["pot", "time"]]
    first = rows.groupby("pot")["time"].min().reindex(pot).set_axis(pot.index)
    last = rows.groupby("pot")["time"].max().reindex(pot).set_axis(pot.index)
    for stage in onsets:
        stray = (onsets[stage] < first - pd.Timedelta(days=30)) | (onsets[stage] > last + pd.Timedelta(days=30))
        sheet.refuse(stray, stage, "is over a month outside the time-lapse. Check the date.")
    times = rows["time"].to_numpy()[:, None]
    began = onsets.set_axis(pot).loc[rows["pot"]].to_numpy()
    whole_days = noted.whole_days.loc[pot.index].set_axis(pot).loc[rows["pot"]]
    # On a day that is given without a time, nobody knows which of several frames show the stage already.
    days = rows["time"].dt.normalize()
    is_that_day = (whole_days.to_numpy() & (began == days.to_numpy()[:, None])).any(axis=1)
    is_unsure = is_that_day & (rows.groupby(["pot", days])["time"].transform("size") > 1).to_numpy()
    codes = (began <= times).sum(axis=1)
    # After a person last looked, a pot may have gone on to a stage that they could not note.
    until = noted.until.loc[pot.index].set_axis(pot).loc[rows["pot"]].to_numpy()
    is_unsure |= (times[:, 0] > until) & (codes < len(stages) - 1)
    labels = pd.Series(np.array(stages)[codes], rows.index).mask(is_unsure)
    return rows.assign(label=labels, file=sheet.name, place="")
