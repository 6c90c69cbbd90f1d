"""COCO JSON as Roboflow and CVAT save it, and WeedCOCO, whose plants are polygons without a `bbox`."""

from typing import Any

from pycocotools import mask

from plantbench.formats.labelled import Corners, Gathered, extent, turned
from plantbench.formats.parts import part_of, part_of_file
from plantbench.formats.reading import read_bytes
from plantbench.formats.tree import Tree, stem
from plantbench.tables.dataset import Dataset, Reading


def _label_files(tree: Tree) -> list[str]:
    def is_cut_off(name: str) -> bool:
        return "coco" in stem(name).lower() and not read_bytes(tree.root, name).rstrip().endswith((b"}", b"]"))

    return [name for name in tree.label_files(".json") if tree.kind(name) == "COCO" or is_cut_off(name)]


def recognises(tree: Tree) -> bool:
    return bool(_label_files(tree))


def read(tree: Tree, settings: Reading) -> Dataset:
    found = Gathered(tree)
    for file in _label_files(tree):
        with found.reading(file):
            _read_file(found, file, tree.json(file))
    return found.dataset("coco")


def _read_file(found: Gathered, file: str, record: dict[str, Any]) -> None:
    names = {str(category["id"]): category["name"] for category in record["categories"]}
    images: dict[str, str | None] = {}
    for entry in record["images"]:
        key = str(entry["id"])
        if key in images:
            raise ValueError(f"two images have the id {key}")
        images[key] = None
        with found.reading(file, f"image {key}"):
            image = found.tree.image_for(entry["file_name"], file)
            size = entry.get("width"), entry.get("height")
            found.add_image(image, file, size, given=part_of_file(file) or part_of(image))
            images[key] = image
    for number, entry in enumerate(record["annotations"]):
        place = f"annotation {entry.get('id', number)}"
        with found.reading(file, place):
            for key, known in (("image_id", images), ("category_id", names)):
                if str(entry[key]) not in known:
                    raise ValueError(f"{key} {entry[key]} is not listed")
            if owner := images[str(entry["image_id"])]:
                label = names[str(entry["category_id"])]
                found.add_box(owner, file, place, label, _corners(entry), crowd=_is_crowd(entry))


def _is_crowd(entry: dict[str, Any]) -> bool:
    """CVAT, whose exports give every shape `attributes`, sets `iscrowd` on every mask that was painted."""
    attributes = entry.get("attributes")
    if isinstance(attributes, dict) and "occluded" in attributes and isinstance(entry.get("segmentation"), dict):
        return attributes.get("is_crowd") is True
    return bool(int(entry.get("iscrowd") or 0))


def _corners(entry: dict[str, Any]) -> Corners:
    box, shape = entry.get("bbox"), entry.get("segmentation")
    if not box and isinstance(shape, dict):
        box = mask.toBbox(mask.frPyObjects(shape, *shape["size"]) if isinstance(shape["counts"], list) else shape)
    elif not box:
        if not shape:
            raise KeyError("bbox")
        values = [value for ring in (shape if isinstance(shape[0], list) else [shape]) for value in ring]
        return extent(zip(values[::2], values[1::2], strict=False))
    if len(box) != 4:
        raise ValueError(f"a bbox is x, y, width and height, but this one has {len(box)} numbers")
    x, y, width, height = map(float, box)
    attributes = entry.get("attributes")
    degrees = float(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0  # from CVAT
    return turned((x, y, x + width, y + height), degrees)
