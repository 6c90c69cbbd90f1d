"""From image files to the pixels that a network sees. Training and `predict` both come through here."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd

from plantbench.files import in_threads
from plantbench.formats.images import BLACK, color_of_row, cut_out, depth_of_row, is_dark, resized
from plantbench.formats.reading import Root, Unreadable
from plantbench.phenotyping.depth import fill_holes, height_above_soil
from plantbench.tables.dataset import BOX, longer_sides


class Item(NamedTuple):
    """`pixels` is (H, W, C) uint8. A point in it is at `(point + offset) / scale` in the original image."""

    pixels: np.ndarray
    offset: tuple[float, float] = (0, 0)
    scale: tuple[float, float] = (1, 1)


class Crop(NamedTuple):
    """One cut-out or pot, at the size that the network takes."""

    color: np.ndarray  # (S, S, 3) uint8
    depth: np.ndarray | None = None  # (S, S) float32
    dark: bool = False
    usable: bool = True  # whether the plant can be seen: by light, or by its height in the dark


class Photograph(NamedTuple):
    """One file to decode, and the samples that come from it."""

    rows: np.ndarray
    image: str
    depth: str | None
    size: tuple[int, int]
    boxes: np.ndarray | None
    color_bits: int | None = None
    depth_unit_mm: float | None = None
    zoom_x: float = 1.0  # These bring a new photograph to the scale of a detector's training images.
    zoom_y: float = 1.0


class Photographs:
    """A table of samples, by photograph. It holds arrays, which forked workers share instead of copying."""

    def __init__(self, samples: pd.DataFrame, source: Source) -> None:
        files = ["image", "depth"] if source.channels == 4 and "depth" in samples else ["image"]
        self.of_row = samples.groupby(files, sort=False).ngroup().to_numpy()
        self.order = np.argsort(self.of_row, kind="stable")
        self.starts = np.searchsorted(self.of_row[self.order], np.arange(self.of_row.max(initial=-1) + 2))
        first = samples.iloc[self.order[self.starts[:-1]]]
        self.names, self.sizes = first[files].to_numpy(), first[["width", "height"]].to_numpy(int)
        self.cameras = {name: first[name].to_numpy() for name in Photograph._field_defaults if name in first}
        self.boxes = samples[BOX].to_numpy(float) if source.cuts_boxes and "xmin" in samples else None

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, number: int) -> Photograph:
        rows = self.order[self.starts[number] : self.starts[number + 1]]
        image, *depths = self.names[number]
        depth = depths[0] if depths else None
        boxes = None if self.boxes is None else self.boxes[rows]
        camera = {name: values[number].item() for name, values in self.cameras.items()}
        return Photograph(rows, image, depth, tuple(self.sizes[number]), boxes, **camera)


@dataclass(frozen=True)
class CutOuts:
    """Square cut-outs, or whole images. Those smaller than `size` are kept small until they are used."""

    size: int
    channels = 3
    cuts_boxes = True

    def render(self, root: Root, photograph: Photograph) -> list[Item]:
        if photograph.boxes is None:
            fit = self.size / min(photograph.size)
            pixels = color_of_row(root, photograph, next((s for s in (1 / 8, 1 / 4, 1 / 2) if s >= fit), 1))
            return [Item(resized(pixels, self.size, self.size))]
        pixels = color_of_row(root, photograph)
        squares = (cut_out(pixels, box) for box in photograph.boxes)
        return [Item(resized(square, *[min(self.size, len(square))] * 2)) for square in squares]

    def unpack(self, item: Item) -> Crop:
        return Crop(resized(item.pixels, self.size, self.size))


@dataclass(frozen=True)
class PotCrops:
    """A pot's colour, and its hole-filled depth as two more bytes.

    `depth` is what the network gets: `height` above the soil in units of 20 mm, `raw` depth over 65,535, or None.
    """

    size: int
    depth: str | None
    cuts_boxes = True

    @property
    def channels(self) -> int:
        return 4 if self.depth else 3

    def render(self, root: Root, photograph: Photograph) -> list[Item]:
        width, height = photograph.size
        boxes = [[0, 0, width, height]] if photograph.boxes is None else photograph.boxes.round().astype(int).tolist()
        windows = [np.s_[ymin:ymax, xmin:xmax] for xmin, ymin, xmax, ymax in boxes]
        color = color_of_row(root, photograph)
        crops = np.stack([resized(color[window], self.size, self.size) for window in windows])
        if photograph.depth:
            depth = depth_of_row(root, photograph)
            filled = fill_holes(np.stack([self._measured(depth[window]) for window in windows]))
            crops = np.concatenate([crops, filled.round().astype("<u2")[..., None].view(np.uint8)], axis=3)
        return [Item(crop) for crop in crops]

    def _measured(self, depth: np.ndarray) -> np.ndarray:
        """Resized over the measured pixels only: averaging with a hole would raise a false leaf."""
        total, share = (resized(plane.astype(np.float32), self.size, self.size) for plane in (depth, depth > 0))
        return np.divide(total, share, out=np.zeros_like(total), where=share > 0.05)

    def unpack(self, item: Item) -> Crop:
        color = np.ascontiguousarray(item.pixels[..., :3])
        dark = is_dark(color[::4, ::4])
        if not self.depth:
            return Crop(color, None, dark, usable=not dark)
        millimetres = np.ascontiguousarray(item.pixels[..., 3:]).view("<u2")[..., 0].astype(np.float32)
        if self.depth == "raw":
            return Crop(color, millimetres / 65535, dark, usable=not dark)
        height = (height_above_soil(millimetres) / 20).clip(-1, 5)
        return Crop(color, height, dark, usable=not dark or bool(millimetres[::4, ::4].any()))


@dataclass(frozen=True)
class Scenes:
    """Whole images for detection: at a fixed `scale` and without their black border, or fitted between two `sides`."""

    scale: float = 1.0
    sides: tuple[int, ...] | None = None
    size = None
    channels = 3
    cuts_boxes = False

    def scale_for(self, size: np.ndarray) -> float:
        """By how much an image of this width and height is resized."""
        if self.sides:
            return min(self.sides[0] / size.min(), self.sides[1] / size.max())
        return self.scale

    def render(self, root: Root, photograph: Photograph) -> list[Item]:
        size = np.array(photograph.size)
        scales = self.scale_for(size) * np.array([photograph.zoom_x, photograph.zoom_y])
        pixels = color_of_row(root, photograph, float(scales.max()))
        if photograph.zoom_x != photograph.zoom_y:
            pixels = resized(pixels, *(size * scales).round().clip(min=1).astype(int).tolist())
        exact = tuple(pixels.shape[1::-1] / size)
        if self.sides:
            return [Item(pixels, scale=exact)]
        lit = cv2.cvtColor(pixels[::4, ::4], cv2.COLOR_RGB2GRAY) > BLACK
        left, top, width, height = (4 * value for value in cv2.boundingRect(lit.view(np.uint8)))
        left, top, right, bottom = max(left - 8, 0), max(top - 8, 0), left + width + 8, top + height + 8
        return [Item(np.ascontiguousarray(pixels[top:bottom, left:right]), (left, top), exact)]


Source = CutOuts | PotCrops | Scenes


def fitted_size(samples: pd.DataFrame) -> int:
    """The input side nearest to the samples' own, from 64 to 128 px: a new leaf can be a few pixels wide."""
    return 32 * int(np.clip(round(np.nanmedian(longer_sides(samples)) / 32), 2, 4))


def describe(source: Source) -> dict[str, Any]:
    return {"kind": type(source).__name__, **asdict(source)}


def source_from(description: dict[str, Any]) -> Source:
    kinds: dict[str, Any] = {kind.__name__: kind for kind in (CutOuts, PotCrops, Scenes)}
    fields = {key: tuple(value) if isinstance(value, list) else value for key, value in description.items()}
    return kinds[str(fields.pop("kind"))](**fields)


def stream(
    source: Source, root: Root, photographs: Photographs, failures: list[Unreadable] | None = None
) -> Iterator[tuple[int, Item]]:
    """Each sample's row and pixels, decoding every file once. Given `failures`, unreadable files are added to it."""

    def render(numbers: np.ndarray) -> list[tuple[int, Item]]:
        found: list[tuple[int, Item]] = []
        for photograph in map(photographs.__getitem__, numbers):
            try:
                found += zip(photograph.rows.tolist(), source.render(root, photograph), strict=True)
            except Unreadable as error:
                if failures is None:
                    raise
                failures.append(error)
        return found

    # Small files go to a thread a megapixel at a time; handing over each would cost more than decoding it.
    megapixel = photographs.sizes.prod(axis=1).cumsum() // 10**6
    for found in in_threads(render, np.split(np.arange(len(photographs)), np.flatnonzero(np.diff(megapixel)) + 1)):
        yield from found
