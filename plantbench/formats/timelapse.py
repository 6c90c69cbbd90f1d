"""Full frames with times in their names, in `color` and `depth` folders or zips, and a `pots.csv` of pot boxes."""

import re
from pathlib import Path

import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats.frame_times import NO_TIME, frame_times
from plantbench.formats.listing import rows_of
from plantbench.formats.stage_labels import with_labels
from plantbench.formats.tree import Tree, folded, stem
from plantbench.tables.columns import GROUPS, POT, SIDES, SPLIT
from plantbench.tables.dataset import Dataset, Fault, Reading
from plantbench.tables.sheets import SHEETS, Sheet, read_sheet

_CHANNEL = re.compile(r"(colou?r|rgb|depth)(\.zip)?", re.IGNORECASE)


def pots_file(tree: Tree) -> str | None:
    found = [name for name in tree.label_files(*SHEETS) if stem(name).lower() == "pots"]
    if len(found) > 1:
        raise InputError(
            f"{tree.path}: {listed(found)} all list pots. Join them with a camera column, or set data.pots."
        )
    return found[0] if found else None


def recognises(tree: Tree) -> bool:
    in_channels = any(_CHANNEL.fullmatch(folder) for name in tree.images for folder in name.split("/")[:-1])
    return (in_channels and not tree.given_labels) or bool(pots_file(tree))


def list_frames(tree: Tree, settings: Reading, faults: list[Fault]) -> pd.DataFrame:
    """`camera, time, image` and perhaps `depth`. A camera is the folder that holds `color`, or else the frames."""
    paths, cameras, depths = {}, {}, set()
    for name in tree.images:
        *folders, file = name.split("/")
        channel = next((n for n, folder in enumerate(folders) if _CHANNEL.fullmatch(folder)), None)
        if channel is not None and folders.pop(channel).lower().startswith("depth"):
            depths.add(name)
        if settings.depth or name not in depths:
            paths[name], cameras[name] = "/".join([*folders, file]), folders[:channel]
    tree.claimed.update(tree.images)
    rows, times = [], frame_times(tree, paths, settings)
    for name in paths:
        if taken := times.get(name):
            # A folder that holds the date is part of the time, and not another camera.
            camera = "/".join(cameras[name][: taken.series.count("/")])
            rows.append((camera, taken.time, name, name in depths))
        else:
            faults.append(Fault(name, NO_TIME))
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
    required = {**POT, **SIDES}
    optional = {"camera": [], "species": [], "lot": [], "group": GROUPS["group"], "tray": GROUPS["tray"], **SPLIT}
    if settings.pots:
        beside = tree.root / settings.pots
        tree.claimed.add(settings.pots)
        return read_sheet(beside if beside.is_file() else Path(settings.pots), required, optional, tree.conventions)
    file = pots_file(tree)
    return tree.sheet(file, required, optional) if file else None


def read(tree: Tree, settings: Reading) -> Dataset:
    dataset = Dataset(tree.root, "timelapse", pd.DataFrame())
    frames = list_frames(tree, settings, dataset.faults)
    sheet = _pots_sheet(tree, settings)
    if sheet is None:
        dataset.faults.append(
            Fault("pots.csv", "the file is missing. Write it with `plantbench pots`, or set data.pots.")
        )
    if sheet is None or frames.empty:
        dataset.images = frames.assign(file=frames["image"])
        return dataset
    pots = rows_of(sheet, {"camera"}, dataset).assign(pot=sheet.names("pot"))
    cameras = sorted(frames["camera"].unique())
    if "camera" in sheet and (sheet.cells["camera"] != "").any():
        known = {folded(camera).strip(): camera for camera in cameras}
        pots["camera"] = sheet.cells["camera"].map(lambda cell: known.get(folded(cell).strip("/"), cell))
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
        dataset.note(f"{sheet.name} has no pots for these frames; they are left out.", camera or ".")
    dataset.images = pots.merge(frames, on="camera")
    return with_labels(dataset, tree, settings)
