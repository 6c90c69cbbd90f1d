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
    for box, name, color in marks:
        xmin, ymin, xmax, ymax = (value * scale for value in box)
        pen.rectangle((xmin, ymin, xmax, ymax), outline=color, width=2)
        if name:
            # Above a small box, where it hides nothing.
            corner = xmin + 3, ymin + 2 if ymax - ymin > 4 * font.size or ymin < font.size else ymin - font.size - 3
            pen.rectangle(pen.textbbox(corner, name, font, stroke_width=2), color)
            pen.text(corner, name, "black", font)
    return np.asarray(picture)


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
        outputs.write(overlay_name(image.image), encode(pixels, ".jpg", 85), durable=False)

    list(in_threads(write, images.itertuples()))
