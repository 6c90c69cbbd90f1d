"""What the readers of boxes share: gathering rows file by file, without stopping at a faulty one."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from plantbench.errors import shortened
from plantbench.formats.parts import part_of
from plantbench.formats.reading import Unreadable
from plantbench.formats.tree import Tree
from plantbench.tables.dataset import BOX, Dataset, Fault

Corners = tuple[float, float, float, float]
_BOX_ROW = ["image", "file", "place", "label", *BOX, "crowd", "plant"]


class Gathered:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.images: list[dict[str, Any]] = []
        self.boxes: list[tuple[Any, ...]] = []
        self.faults: list[Fault] = []
        self._tags: list[tuple[str, str, str]] = []

    @contextmanager
    def reading(self, file: str, place: str = "") -> Iterator[None]:
        """Whatever the block fails on becomes a fault, and what it had gathered is dropped."""
        images, boxes = len(self.images), len(self.boxes)
        try:
            yield
            return
        except Unreadable as error:
            self.faults.append(Fault(error.file, error.cause, place))
        except KeyError as error:
            self.faults.append(Fault(file, f"{error} is missing. Export the labels again.", place))
        except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
            self.faults.append(Fault(file, f"cannot be understood ({shortened(error)}). Fix or remove it.", place))
        del self.images[images:], self.boxes[boxes:]

    def add_image(self, image: str, file: str, size: tuple[Any, Any] | None = None, **metadata: Any) -> None:
        """`size` is the width and height that the labels state."""
        if size:
            metadata |= {"stated_width": int(float(size[0] or 0)), "stated_height": int(float(size[1] or 0))}
        self.images.append({"image": image, "file": file, "given": part_of(image), **metadata})

    def add_box(
        self, image: str, file: str, place: str, label: str, corners: Any, crowd: bool = False, plant: str | None = None
    ) -> None:
        xmin, ymin, xmax, ymax = map(float, corners)
        self.boxes.append((image, file, place, _class_name(label), xmin, ymin, xmax, ymax, crowd, plant))

    def add_tag(self, image: str, file: str, label: str) -> None:
        """A class for a whole image. Tags are the labels only of a dataset that has no boxes."""
        self._tags.append((image, file, _class_name(label)))

    def dataset(self, format: str) -> Dataset:
        images = pd.DataFrame(self.images) if self.images else pd.DataFrame(columns=["image", "file"])
        images = images.dropna(axis=1, how="all") if self.images else images
        if self._tags and not self.boxes:
            return self._tagged(Dataset(self.tree.root, format, images, None, self.faults))
        boxes = pd.DataFrame(self.boxes, columns=_BOX_ROW).astype({**dict.fromkeys(BOX, float), "crowd": bool})
        if boxes["plant"].isna().all():
            boxes = boxes.drop(columns="plant")
        dataset = Dataset(self.tree.root, format, images, boxes, self.faults)
        if self._tags:
            dataset.note(f"{len(self._tags):,} tag(s) of whole images are not used, since there are boxes.")
        return dataset

    def _tagged(self, dataset: Dataset) -> Dataset:
        tags = pd.DataFrame(self._tags, columns=["image", "file", "label"]).drop_duplicates()
        several = tags["image"].duplicated(keep=False)
        tags = dataset.reject(tags, several, "{image} has several tags, among them {label}. Keep one.")
        dataset.images = dataset.images.merge(tags[["image", "label"]], on="image")
        return dataset


def _class_name(label: Any) -> str:
    return "" if label is None else unicodedata.normalize("NFC", str(label).strip())


def extent(points: Iterable[Sequence[Any]]) -> Corners:
    """The box around a polygon's (x, y) points."""
    xs, ys = zip(*((float(x), float(y)) for x, y in points), strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def turned(corners: Corners, degrees: float, about: tuple[float, float] | None = None) -> Corners:
    """The upright box around a rectangle that is turned clockwise about a point, by default its centre."""
    if not degrees:
        return corners
    xmin, ymin, xmax, ymax = corners
    x0, y0 = about or ((xmin + xmax) / 2, (ymin + ymax) / 2)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = [(x - x0, y - y0) for x in (xmin, xmax) for y in (ymin, ymax)]
    return extent((round(x0 + x * cos - y * sin, 6), round(y0 + x * sin + y * cos, 6)) for x, y in offsets)


def around_ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> Corners:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    across, down = math.hypot(radius_x * cos, radius_y * sin), math.hypot(radius_x * sin, radius_y * cos)
    return extent([(round(x - across, 6), round(y - down, 6)), (round(x + across, 6), round(y + down, 6))])
