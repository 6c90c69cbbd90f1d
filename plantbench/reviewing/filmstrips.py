"""Cutting a time-lapse into a filmstrip for each pot. Each image file is decoded once, and few are held at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from plantbench.files import in_threads, progress
from plantbench.formats.images import color_of_row, depth_of_row, encode, is_dark, resized, window
from plantbench.phenotyping.boxes import centres, sides
from plantbench.phenotyping.depth import height_above_soil
from plantbench.phenotyping.sprouts import SIDE, green_patches
from plantbench.tables.dataset import BOX

COLUMNS = 8  # A strip is stored as sheets of COLUMNS × COLUMNS frames, so a page loads only the part that it shows.
MARGIN = 0.15  # of a pot's side, shown around it, so that a neighbour's leaf can be told from its own
_LARGEST_TILE = 160
_MOMENTS = 12  # in the overview of a pot's whole time


@dataclass
class Filmstrip:
    """One pot's lit frames."""

    number: int
    times: list[pd.Timestamp] = field(default_factory=list)
    patches: list[np.ndarray] = field(default_factory=list)  # from `green_patches`
    waiting: list[np.ndarray] = field(default_factory=list)  # the tiles of the sheet that is not yet full
    moments: dict[int, int] = field(default_factory=dict)  # for each part of the time, its last frame
    overview: dict[int, np.ndarray] = field(default_factory=dict)  # the tiles of those

    def add(self, time: pd.Timestamp, tile: np.ndarray, part: int) -> None:
        self.moments[part], self.overview[part] = len(self.times), tile
        self.times.append(time)
        self.waiting.append(tile)

    def overview_sheet(self) -> tuple[str, list[np.ndarray]]:
        tiles, self.overview = list(self.overview.values()), {}
        return f"strips/{self.number}-overview.jpg", tiles

    def sheet(self) -> tuple[str, list[np.ndarray]]:
        """The name and the tiles of the sheet that was being filled."""
        tiles, self.waiting = self.waiting, []
        return f"strips/{self.number}-{(len(self.times) - 1) // COLUMNS**2}.jpg", tiles


class _Cut(NamedTuple):
    rows: np.ndarray
    tiles: list[np.ndarray]
    patches: np.ndarray | None


def filmstrips(
    root: Path, frames: pd.DataFrame, write: Callable[[str, bytes], None], find_green: bool
) -> dict[str, Filmstrip]:
    """By pot. `write` is called with the name and contents of each sheet."""
    if "xmin" not in frames:  # Each file shows one pot.
        frames = frames.assign(xmin=0, ymin=0, xmax=frames["width"], ymax=frames["height"])
    # A camera at a time, so that few pots are unfinished. A pot's frames stay in order if it changes its camera.
    together = frames.groupby("pot")["camera"].transform("min") if "camera" in frames else frames["pot"]
    frames = frames.assign(together=together).sort_values(["together", "time"], kind="stable", ignore_index=True)
    boxes, pots, times = frames[BOX].to_numpy(float), frames["pot"].to_numpy(object), frames["time"].tolist()
    tile = int(min(8 * round(np.median(sides(boxes)) * (1 + 2 * MARGIN) / 8) or 8, _LARGEST_TILE))
    strips = {pot: Filmstrip(number) for number, pot in enumerate(frames["pot"].unique())}
    last_rows = set(frames.index[~frames["pot"].duplicated(keep="last")])
    by_pot = frames.groupby("pot")["time"]
    parts = (by_pot.cumcount() * _MOMENTS // by_pot.transform("size")).tolist()
    rows_of, files = frames.groupby("image").indices, frames.drop_duplicates("image")

    def cut(file: Any) -> _Cut:
        rows = rows_of[file.image]
        return _cut(root, file, rows, boxes[rows], tile, find_green)

    for rows, tiles, patches in progress(in_threads(cut, files.itertuples()), "Cutting filmstrips", len(files)):
        full = []
        for position, row in enumerate(rows):
            strip = strips[pots[row]]
            if tiles:
                strip.add(times[row], tiles[position], parts[row])
            if patches is not None:
                strip.patches.append(patches[position])
            if len(strip.waiting) == COLUMNS**2 or (strip.waiting and row in last_rows):
                full.append(strip.sheet())
            if strip.overview and row in last_rows:
                full.append(strip.overview_sheet())
        if full:
            list(in_threads(lambda sheet: write(sheet[0], _as_jpeg(sheet[1])), full))
    return strips


def _cut(root: Path, file: Any, rows: np.ndarray, boxes: np.ndarray, tile: int, find_green: bool) -> _Cut:
    """Nothing is cut from a dark frame."""
    needed = max(tile / (1 + 2 * MARGIN), SIDE) / sides(boxes).min()
    scale = next((each for each in (1 / 8, 1 / 4, 1 / 2) if each >= needed), 1)
    color = color_of_row(root, file, scale)
    if is_dark(color[::4, ::4]):
        return _Cut(rows, [], None)
    extents = (sides(boxes) * scale * (1 + 2 * MARGIN)).round().clip(min=1)
    windows = np.c_[centres(boxes) * scale - extents / 2, extents].round().astype(int).tolist()
    tiles = [resized(window(color, *each), tile, tile) for each in windows]
    if not find_green:
        return _Cut(rows, tiles, None)
    heights = None
    if hasattr(file, "depth"):
        depth = depth_of_row(root, file).astype(np.float32)
        depth[depth == 0] = np.nan
        heights = np.stack([_height(each) for each in _pots(depth, boxes)])
    return _Cut(rows, tiles, green_patches(np.stack(_pots(color, boxes * scale)), heights))


def _pots(pixels: np.ndarray, boxes: np.ndarray) -> list[np.ndarray]:
    corners = np.c_[np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])].astype(int).tolist()
    return [resized(pixels[top:bottom, left:right], SIDE, SIDE) for left, top, right, bottom in corners]


def _height(depth: np.ndarray) -> np.ndarray:
    """A hole, which is NaN, gets a height that says neither leaf nor soil."""
    is_hole = np.isnan(depth)
    return np.where(is_hole, np.float32(2), height_above_soil(np.where(is_hole, 0, depth)))


def _as_jpeg(tiles: list[np.ndarray]) -> bytes:
    side, rows = len(tiles[0]), math.ceil(len(tiles) / COLUMNS)
    grid = np.zeros((rows * COLUMNS, side, side, 3), np.uint8)
    grid[: len(tiles)] = tiles
    sheet = grid.reshape(rows, COLUMNS, side, side, 3).swapaxes(1, 2).reshape(rows * side, -1, 3)
    return encode(sheet, ".jpg", 88)
