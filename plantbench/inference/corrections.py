"""The way from a detector's boxes back to an annotation tool."""

import posixpath
import re
from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.formats.annotating import annotation_files
from plantbench.formats.images import color_of_row, encode, resized
from plantbench.metrics.thresholds import is_likeliest
from plantbench.outputs import Outputs
from plantbench.tables.dataset import BOX


def doubts(predictions: pd.DataFrame, thresholds: dict[str, float]) -> pd.Series:
    """For each image, how many of its detections are close calls. One counts fully if it scores just its threshold."""
    plants = predictions[is_likeliest(predictions)]
    lowest = plants["label"].map(thresholds).astype(float).clip(lower=0.01)
    closeness = (1 - 2 * (plants["score"] / lowest - 1).abs()).clip(lower=0)
    return closeness.groupby(plants["image"]).sum()


def write_annotations(
    outputs: Outputs, folder: str, images: pd.DataFrame, plants: pd.DataFrame, classes: list[str]
) -> None:
    for name, contents in annotation_files(images, plants, classes).items():
        outputs.write(f"{folder}/{name}", contents)


def write_for_correction(
    outputs: Outputs, root: Path, images: pd.DataFrame, plants: pd.DataFrame, classes: list[str]
) -> None:
    """Copies of the images with their boxes, at the scale of the training images that they are to join.

    The names begin with a number, because annotation tools sort by name.
    """
    copies, boxes = [], []
    rows_of = plants.groupby("image").indices
    for number, image in enumerate(images.itertuples(), 1):
        zoom = np.array([getattr(image, "zoom_x", 1.0), getattr(image, "zoom_y", 1.0)])
        size = (zoom * (image.width, image.height)).round().clip(min=1).astype(int)
        plain_name = re.sub(r"\W+", "_", posixpath.splitext(image.image)[0])[-100:]
        name = f"{number:0{len(str(len(images)))}}_{plain_name}.jpg"
        pixels = resized(color_of_row(root, image, float(zoom.max())), *size.tolist())
        outputs.write(f"to_correct/images/{name}", encode(pixels, ".jpg", 95))
        own = plants.iloc[rows_of.get(image.image, [])].assign(image=name)
        own[BOX] = own[BOX] * np.tile(size / (image.width, image.height), 2)
        copies.append((name, *size))
        boxes.append(own)
    table = pd.DataFrame(copies, columns=["image", "width", "height"])
    write_annotations(outputs, "to_correct", table, pd.concat(boxes), classes)
