"""Boxes and names drawn on images."""

from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from plantbench.files import in_threads
from plantbench.formats.images import color_of_row, encode
from plantbench.outputs import Outputs
from plantbench.phenotyping.boxes import sides
from plantbench.tables.dataset import BOX

# Told apart with any colour vision, and from soil and leaves.
COLORS = ["#ffd60a", "#00b4ff", "#ff5ca8", "#ffffff", "#ff8c1a", "#a78bfa", "#2dd4bf", "#ff3b30"]

Mark = tuple[Iterable[float], str, str]  # a box in the original image, its name, its colour


def color_of(number: int) -> str:
    return COLORS[number % len(COLORS)]


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """matplotlib's own, which has accents, found without the half second that importing it takes."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)


def overlay(root: Path, image: Any, marks: Iterable[Mark], longest: int = 1600, shortest: int = 320) -> np.ndarray:
    """A row's image, scaled so that its longer side lies between `shortest` and `longest`, with the marks on it."""
    side = max(image.width, image.height)
    scale = float(np.clip(side, shortest, longest)) / side
    picture = Image.fromarray(color_of_row(root, image, scale))
    pen, font = ImageDraw.Draw(picture), _font(max(13, max(picture.size) // 90))
    marks = list(marks)
    boxes = np.array([list(box) for box, _, _ in marks], float).reshape(-1, 4) * scale
    for box, (_, _, color) in zip(boxes, marks, strict=True):
        pen.rectangle((box + np.array([-2, -2, 1, 1])).tolist(), outline=color, width=2)  # outside the plant
    is_small = sides(boxes)[:, 1] <= 4 * font.size
    taken = boxes[is_small]
    for box, small, (_, name, color) in zip(boxes, is_small, marks, strict=True):
        if name:
            size = np.array(pen.textbbox((0, 0), name, font)[2:]) + np.array([4, 3])
            corner = _free_corner(box, size, taken, picture.size) if small else box[:2]
            taken = np.r_[taken, [[*corner, *(corner + size)]]]
            pen.rectangle(taken[-1].tolist(), color)
            pen.text((corner[0] + 2, corner[1]), name, "black", font)
    return np.asarray(picture)


def _free_corner(box: np.ndarray, size: np.ndarray, taken: np.ndarray, limits: tuple[int, int]) -> np.ndarray:
    """Where a label of this size, next to its box, covers least of the other boxes and labels."""
    (left, top), (right, bottom) = box[:2] - size - 2, box[2:] + 2
    across, down = (box[0] - 2, right - size[0]), (box[1] - 2, bottom - size[1])
    places = [(x, y) for y in (top, bottom) for x in across] + [(x, y) for x in (right, left) for y in down]
    corners = np.array(places).clip(0, np.maximum(limits - size, 0))
    shared = np.minimum(corners[:, None] + size, taken[:, 2:]) - np.maximum(corners[:, None], taken[:, :2])
    return corners[shared.clip(0).prod(axis=2).sum(axis=1).argmin()]


@cache
def _legend(names: tuple[str, ...], width: int) -> np.ndarray:
    """A strip with each name in its colour, to go below a picture."""
    font = _font(max(13, width // 70))
    line, x, y, places = 2 * int(font.size), 0.0, 0, []
    for name in names:
        length = font.getlength(name) + 3 * font.size
        if x and x + length > width:
            x, y = 0, y + line
        places.append((x + font.size / 2, y + font.size / 2))
        x += length
    strip = Image.new("RGB", (width, y + line), "#1d2621")
    pen = ImageDraw.Draw(strip)
    for number, (name, (left, top)) in enumerate(zip(names, places, strict=True)):
        pen.rectangle((left, top, left + font.size, top + font.size), outline=color_of(number), width=2)
        pen.text((left + 1.4 * font.size, top - 1), name, color_of(number), font)
    return np.asarray(strip)


def overlay_name(image: str) -> str:
    """It lies within `overlays`, even for an image that its table names as ../elsewhere or by an absolute path."""
    name = "/".join(["overlays", *(part for part in image.split("/") if part not in ("", ".."))])
    return name if name.endswith(".jpg") else f"{name}.jpg"


def write_overlays(
    outputs: Outputs,
    root: Path,
    images: pd.DataFrame,
    marks: pd.DataFrame,
    kinds: list[str],
    region: np.ndarray | None = None,
    shortest: int = 320,
    legend: bool = False,
) -> None:
    """A JPEG for each of `images`, with its rows of `marks`: a box, its `text`, and a `kind` for the colour."""
    rows_of, boxes, texts = marks.groupby("image").indices, marks[BOX].to_numpy(float), marks["text"].to_numpy()
    colors = np.array([color_of(number) for number in pd.Index(kinds).get_indexer(marks["kind"])])

    def write(image: Any) -> None:
        own = rows_of.get(image.image, [])
        drawn = zip(boxes[own], texts[own], colors[own].tolist(), strict=True)
        pixels = overlay(root, image, drawn, shortest=shortest)
        if region is not None:
            corners = (region * pixels.shape[1] / image.width).round().astype(np.int32)
            pixels = cv2.polylines(pixels.copy(), [corners], True, (255, 255, 255), 2)
        if legend:
            pixels = np.vstack([pixels, _legend(tuple(kinds), pixels.shape[1])])
        outputs.write(overlay_name(image.image), encode(pixels, ".jpg", 85), durable=False)

    list(in_threads(write, images.itertuples()))
