"""What the readers of boxes share: gathering rows file by file, without stopping at a faulty one."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from plantbench.errors import listed
from plantbench.formats.tree import Tree, Unreadable, part_of
from plantbench.tables.dataset import BOX, Dataset, Fault

_BOX_ROW = ["image", "file", "place", "label", *BOX, "crowd", "plant"]


class Gathered:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.images: list[dict[str, Any]] = []
        self.boxes: list[tuple[Any, ...]] = []
        self.faults: list[Fault] = []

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
        except (ValueError, TypeError, AttributeError, IndexError, OverflowError, SyntaxError) as error:
            self.faults.append(Fault(file, f"cannot be understood ({error}). Fix or remove it.", place))
        del self.images[images:], self.boxes[boxes:]

    def add_image(self, image: str, file: str, **metadata: Any) -> None:
        self.images.append({"image": image, "file": file, "given": part_of(image), **metadata})

    def add_box(
        self, image: str, file: str, place: str, label: str, corners: Any, crowd: bool = False, plant: str | None = None
    ) -> None:
        xmin, ymin, xmax, ymax = map(float, corners)
        label = unicodedata.normalize("NFC", label.strip())
        self.boxes.append((image, file, place, label, xmin, ymin, xmax, ymax, crowd, plant))

    def dataset(self, format: str) -> Dataset:
        used = {row["image"] for row in self.images}
        unused = [name for name in self.tree.images if name not in used and "images_plants/" not in name]
        if unused:
            message = f"{len(unused):,} image(s) have no usable labels and are left out: {listed(unused, 3)}."
            self.faults.append(Fault(self.tree.path.name, message, severity="note"))
        images = pd.DataFrame(self.images) if self.images else pd.DataFrame(columns=["image", "file"])
        boxes = pd.DataFrame(self.boxes, columns=_BOX_ROW).astype({**dict.fromkeys(BOX, float), "crowd": bool})
        if boxes["plant"].isna().all():
            boxes = boxes.drop(columns="plant")
        return Dataset(self.tree.root, format, images.dropna(axis=1, how="all") if used else images, boxes, self.faults)


def extent(xs: Any, ys: Any) -> tuple[float, float, float, float]:
    """The box around a polygon."""
    xs, ys = list(map(float, xs)), list(map(float, ys))
    return min(xs), min(ys), max(xs), max(ys)
