"""LabelMe's JSON, a file for each image, as LabelMe and AnyLabeling save it."""

import math
from typing import Any

from plantbench.formats.labelled import Corners, Gathered, around_ellipse, extent
from plantbench.formats.reading import Unreadable
from plantbench.formats.tree import Tree
from plantbench.tables.dataset import Dataset, Reading


def recognises(tree: Tree) -> bool:
    return bool(tree.of_kind("LabelMe", ".json"))


def read(tree: Tree, settings: Reading) -> Dataset:
    found = Gathered(tree)
    for file in tree.of_kind("LabelMe", ".json"):
        with found.reading(file):
            record = tree.json(file)
            try:  # The file's own name is the better guide: imagePath goes stale when images are renamed.
                image = tree.image_for(file, file, any_suffix=True)
            except Unreadable:
                image = tree.image_for(record["imagePath"], file)
            found.add_image(image, file, (record.get("imageWidth"), record.get("imageHeight")))
            for flag, is_set in (record.get("flags") or {}).items():
                if is_set:
                    found.add_tag(image, file, flag)
            # Shapes of one class and group_id are the parts of one plant.
            plants: dict[Any, tuple[str, str, list[Corners]]] = {}
            for number, shape in enumerate(record["shapes"], 1):
                with found.reading(file, f"shape {number}"):
                    key = number if shape.get("group_id") is None else (shape["label"], shape["group_id"])
                    corners = _corners(shape)
                    plants.setdefault(key, (f"shape {number}", shape["label"], []))[2].append(corners)
            for place, label, parts in plants.values():
                found.add_box(image, file, place, label, extent(point for box in parts for point in (box[:2], box[2:])))
    return found.dataset("labelme")


def _corners(shape: dict[str, Any]) -> Corners:
    kind, points = shape.get("shape_type") or "polygon", shape["points"]
    if kind == "circle":
        radius = math.dist(*points)
        return around_ellipse(points[0][0], points[0][1], radius, radius)
    if kind == "mask":  # Its two points are its first and its last pixel.
        xmin, ymin, xmax, ymax = extent(points)
        return xmin, ymin, xmax + 1, ymax + 1
    if kind not in ("rectangle", "polygon", "rotation", "oriented_rectangle"):
        raise ValueError(f"a {kind} has no area, so it gives no box")
    return extent(points)
