"""Keeping each pot's box on its pot when a tray is bumped, or put back the other way round."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plantbench.errors import listed
from plantbench.files import digest, in_threads, progress
from plantbench.formats.images import color_of_row, is_dark
from plantbench.formats.reading import Unreadable
from plantbench.formats.survey import remembered
from plantbench.phenotyping.boxes import sides
from plantbench.phenotyping.registration import POT_PX, Follower, View, moved
from plantbench.tables.dataset import BOX, Dataset, Fault

_RULES = 1  # Raise it when the same frames come to give other poses, since those are cached.
_MOST_UNSEEN = 2  # lit frames at the end, as under a hand, before a tray counts as lost
_LEAST_INSIDE = 0.6


def follow_trays(dataset: Dataset, frames: pd.DataFrame, cache: Path | None) -> pd.DataFrame:
    """The frames with their boxes moved. Those in which a pot's place is unknown are left out."""
    tray = frames["tray"].fillna("") if "tray" in frames else pd.Series("", frames.index)
    tables = []
    for _, of_camera in frames.groupby("camera"):
        shots = of_camera.drop_duplicates("image").sort_values("time")
        trays = dict(list(of_camera.groupby(tray)))
        boxes = {
            name: rows.drop_duplicates("pot").sort_values("pot")[BOX].to_numpy(float) for name, rows in trays.items()
        }
        key = digest([_RULES, shots["digest"].tolist(), {name: each.tolist() for name, each in boxes.items()}])
        store = cache / "trays" / f"{key}.json" if cache else None
        (found,) = remembered(store, {"": key}, partial(_measured, dataset.root, shots, boxes), "")
        tables += [_with_poses(dataset, rows, shots["image"].tolist(), found[name]) for name, rows in trays.items()]
    return pd.concat(tables) if tables else frames


def _measured(root: Path, shots: pd.DataFrame, boxes: dict[str, np.ndarray], _name: str) -> dict[str, dict[str, Any]]:
    """For each tray: the numbers of the `lit` frames, its `poses` in those, and whether it `is_steady`."""
    scale = min(1, POT_PX / np.median(sides(np.concatenate(list(boxes.values())))))
    followers, lit = {name: Follower(each * scale) for name, each in boxes.items()}, []

    def view(shot: Any) -> View | None:
        try:
            color = color_of_row(root, shot, scale)
        except Unreadable:  # It is named when its pots are cut out.
            return None
        return None if is_dark(color) else View(color)

    for number, seen in enumerate(progress(in_threads(view, shots.itertuples()), "Following trays", len(shots))):
        if seen:
            lit.append(number)
            for follower in followers.values():
                follower.add(seen)
    zoom = np.diag([scale, scale, 1])
    return {
        name: {
            "lit": lit,
            "poses": [
                None if pose is None else (np.linalg.inv(zoom) @ pose @ zoom).round(6).tolist()
                for pose in follower.poses
            ],
            "is_steady": follower.is_steady,
        }
        for name, follower in followers.items()
    }


def _with_poses(dataset: Dataset, rows: pd.DataFrame, images: list[str], found: dict[str, Any]) -> pd.DataFrame:
    pots = f"the tray of {listed(rows['pot'].unique(), 1)}"
    if not found["is_steady"]:
        if len(found["lit"]) > 1:
            dataset.note(f"no two frames of {pots} are alike enough to show whether it moves.", images[0])
        return rows
    known = {number: pose for number, pose in zip(found["lit"], found["poses"], strict=True) if pose}
    poses = list({str(pose): pose for pose in known.values()}.values())
    index = pd.Series({number: poses.index(pose) for number, pose in known.items()}).reindex(range(len(images)))
    # A dark or hidden frame has the pose of its neighbours, if they agree. The last night has only one neighbour.
    before, after = index.ffill().fillna(0), index.bfill()
    unseen = [number for number in found["lit"] if number > max(known)]
    after = after.fillna(before.where(before.index < (unseen[0] if unseen else len(images))))
    index = before.where(before == after)

    if len(unseen) > _MOST_UNSEEN:
        message = (
            f"{pots} cannot be found from this frame on. Put the later frames in a folder of their own, and mark their "
            "pots with `plantbench pots`. If it has not moved, set data.follow_trays=false (--no-follow-trays)."
        )
        dataset.faults.append(Fault(images[unseen[0]], message))
    if len(poses) > 1:
        moves = [images[number] for number in before.index[before.diff().fillna(0) != 0]]
        dataset.note(f"{pots} has moved, and is followed. It moves in {listed(moves, 3)}.", moves[0])
    rows = rows.assign(pose=rows["image"].map(dict(zip(images, index, strict=True))))
    placed = [_placed(own, np.array(poses[int(number)])) if number else own for number, own in rows.groupby("pose")]
    kept = pd.concat(placed).drop(columns="pose")
    if len(kept) < len(rows) and len(unseen) <= _MOST_UNSEEN:
        lost = rows.drop(kept.index)
        dataset.note(
            f"{len(lost):,} frame(s) of {listed(lost['pot'].unique(), 3)} are left out: the pot is out of the picture, "
            "or cannot be placed since its tray moved in the dark or was hidden.",
            lost["image"].iloc[0],
        )
    return kept


def _placed(rows: pd.DataFrame, pose: np.ndarray) -> pd.DataFrame:
    boxes = moved(rows[BOX].to_numpy(float), pose).round()
    inside = boxes.clip(0, rows[["width", "height", "width", "height"]].to_numpy(float))
    is_visible = sides(inside).prod(axis=1) >= _LEAST_INSIDE * sides(boxes).prod(axis=1)
    return rows.assign(**dict(zip(BOX, inside.T, strict=True)))[is_visible]
