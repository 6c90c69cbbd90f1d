"""Full frames with times in their names, in `color` and `depth` folders or zips, and a `pots.csv` of pot boxes."""

import re
from pathlib import Path

import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats.listing import SIDES, rows_of, spelled
from plantbench.formats.stage_labels import POT, with_labels
from plantbench.formats.tree import Tree, stem
from plantbench.tables.dataset import Dataset, Fault, Reading
from plantbench.tables.sheets import SHEETS, Sheet, read_sheet
from plantbench.tables.times import time_in_name

_CHANNEL = re.compile(r"(colou?r|rgb|depth)(\.zip)?", re.IGNORECASE)


def _pots_file(tree: Tree) -> str | None:
    found = [name for name in tree.files if stem(name).lower() == "pots" and name.lower().endswith(SHEETS)]
    if len(found) > 1:
        raise InputError(
            f"{tree.path}: {listed(found)} all list pots. Join them with a camera column, or set data.pots."
        )
    return found[0] if found else None


def recognises(tree: Tree) -> bool:
    in_channels = any(_CHANNEL.fullmatch(folder) for name in tree.images for folder in name.split("/")[:-1])
    return in_channels or bool(_pots_file(tree))


def list_frames(tree: Tree, settings: Reading, faults: list[Fault]) -> pd.DataFrame:
    """`camera, time, image` and perhaps `depth`. A camera is the folder that holds `color`, or else the frames."""
    rows = []
    for name in tree.images:
        folders = name.split("/")[:-1]
        channel = next((n for n, folder in enumerate(folders) if _CHANNEL.fullmatch(folder)), None)
        is_depth = channel is not None and folders[channel].lower().startswith("depth")
        if is_depth and not settings.depth:
            continue
        if time := time_in_name(stem(name), settings.time_format):
            rows.append(("/".join(folders[:channel]), time, name, is_depth))
        else:
            example = "data.time_format='%d.%m.%Y_%H-%M'"
            faults.append(Fault(name, f"the name holds no time like 2022-04-03_14-30. Rename it, or set {example}."))
    files = pd.DataFrame(rows, columns=["camera", "time", "image", "is_depth"])
    files = files.astype({"time": "datetime64[us]", "is_depth": bool}).sort_values(["time", "image"])
    color, depth = (files[files["is_depth"] == kind].drop(columns="is_depth") for kind in (False, True))
    if depth.empty:
        return color
    depth = depth.assign(taken=depth["time"]).rename(columns={"image": "depth"})
    near = pd.Timedelta(seconds=settings.pair_seconds)
    pairs = pd.merge_asof(color, depth, on="time", by="camera", direction="nearest", tolerance=near)
    # A depth frame belongs to the nearest colour frame only.
    pairs = pairs.assign(apart=(pairs["time"] - pairs["taken"]).abs()).sort_values("apart", kind="stable")
    pairs = pairs.dropna(subset="depth").drop_duplicates("depth").sort_values("time")
    for table, column, other in ((color, "image", "depth"), (depth, "depth", "colour")):
        message = (
            f"no {other} frame was taken within {settings.pair_seconds:g} s. Remove it, or raise data.pair_seconds."
        )
        faults += [Fault(name, message) for name in sorted(set(table[column]) - set(pairs[column]))]
    return pairs.drop(columns=["taken", "apart"])


def _pots_sheet(tree: Tree, settings: Reading) -> Sheet | None:
    required = spelled({**POT, **SIDES}, settings)
    optional = spelled({"camera": [], "species": [], "tray": [], "lot": [], "split": []}, settings)
    if settings.pots:
        beside = tree.root / settings.pots
        return read_sheet(beside if beside.is_file() else Path(settings.pots), required, optional)
    file = _pots_file(tree)
    return tree.sheet(file, required, optional) if file else None


def read(tree: Tree, settings: Reading) -> Dataset:
    faults: list[Fault] = []
    frames = list_frames(tree, settings, faults)
    sheet = _pots_sheet(tree, settings)
    if sheet is None:
        faults.append(Fault("pots.csv", "the file is missing. Write it with `plantbench pots`, or set data.pots."))
        return Dataset(tree.root, "timelapse", frames.assign(file=frames["image"]), None, faults)
    pots = rows_of(sheet, {"camera"}).assign(pot=sheet.names("pot"))
    cameras = sorted(frames["camera"].unique())
    if "camera" in sheet and (sheet.cells["camera"] != "").any():
        pots["camera"] = sheet.cells["camera"].str.replace("\\", "/").str.strip("/")
        sheet.refuse(
            ~pots["camera"].isin(cameras), "camera", f"is not one of the folders of frames: {listed(cameras)}."
        )
    elif len(cameras) > 1:
        raise InputError(f"{sheet.name}: frames lie in several folders ({listed(cameras)}). Add a camera column.")
    else:
        pots["camera"] = cameras[0] if cameras else ""
    sheet.refuse(pots.duplicated(["camera", "pot"]), "pot", "is listed twice. Give each pot its own name.")
    # One pot may go on in another folder, at the same place; the same name at the same time is caught by `checks`.
    for camera in sorted(set(cameras) - set(pots["camera"])):
        faults.append(
            Fault(camera or ".", f"{sheet.name} has no pots for these frames; they are left out.", "", "note")
        )
    return with_labels(Dataset(tree.root, "timelapse", pots.merge(frames, on="camera"), None, faults), tree, settings)
