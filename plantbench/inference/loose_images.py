"""Paths, PIL images and arrays, made to look like the files of a dataset so that they are preprocessed the same way."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from plantbench.errors import InputError
from plantbench.files import in_threads
from plantbench.formats.checks import image_ids
from plantbench.formats.images import header
from plantbench.formats.reading import read_bytes

type LooseImage = str | os.PathLike[str] | Image.Image | np.ndarray


class LooseImages:
    """Calling it with a name from `table` gives that image as the contents of a file.

    Attributes:
        table: `id`, `image`, `width` and `height` of each image, and `depth` if depth images were given.
    """

    def __init__(self, images: Sequence[LooseImage], depths: Sequence[LooseImage] | None = None) -> None:
        self._held: dict[str, Image.Image | np.ndarray] = {}
        names = pd.Series([self._name(image, f"image-{number}") for number, image in enumerate(images)])
        self.table = pd.DataFrame({"id": image_ids(names), "image": names})
        self.table[["width", "height"]] = list(in_threads(self._size, names))
        if depths is None:
            return
        if len(depths) != len(images):
            raise InputError(f"There are {len(images)} images and {len(depths)} depth images. Give one for each.")
        self.table["depth"] = [self._name(depth, f"depth-{number}") for number, depth in enumerate(depths)]
        for row in self.table.itertuples():
            if self._size(row.depth) != (row.width, row.height):
                raise InputError(f"{row.depth} does not have the size of {row.image}. Align depth to colour.")

    def _name(self, image: Any, name: str) -> str:
        if isinstance(image, str | os.PathLike):
            return str(Path(image).expanduser())
        if isinstance(image, Image.Image):
            self._held[name] = ImageOps.exif_transpose(image)
        elif isinstance(image, np.ndarray):
            self._held[name] = _checked_array(image, name)
        else:
            raise InputError(f"{name} is a {type(image).__name__}. Give a path, a PIL image or a NumPy array.")
        return name

    def _size(self, name: str) -> tuple[int, int]:
        image = self._held.get(name)
        if image is None:
            return header(self(name), name)[:2]
        return image.size if isinstance(image, Image.Image) else (image.shape[1], image.shape[0])

    def __call__(self, name: str) -> bytes:
        if name not in self._held:
            return read_bytes(Path(), name)
        image = self._held[name]
        image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
        if image.mode == "I":  # This is how older versions of Pillow open a 16-bit PNG.
            image = image.convert("I;16")
        buffer = io.BytesIO()
        (image if image.mode.startswith("I;16") else image.convert("RGB")).save(buffer, "TIFF")  # This is only a copy.
        return buffer.getvalue()


def _checked_array(array: np.ndarray, name: str) -> np.ndarray:
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise InputError(f"{name} has the shape {array.shape}. Give (height, width, 3) in RGB order.")
    if array.dtype == np.uint8 or (array.dtype == np.uint16 and array.ndim == 2):
        return array
    if array.dtype.kind == "f" and array.min() >= 0 and array.max() <= 1:
        return (array * 255).round().astype(np.uint8)
    raise InputError(
        f"{name} holds {array.dtype} from {array.min():g} to {array.max():g}. Give colour as uint8 or as floats from "
        "0 to 1, and depth as uint16 millimetres."
    )
