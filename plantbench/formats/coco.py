"""COCO JSON as Roboflow and CVAT save it, and WeedCOCO, whose plants are polygons without a `bbox`."""

from typing import Any

from pycocotools import mask

from plantbench.formats.labelled import Gathered, extent
from plantbench.formats.tree import Tree, part_named, part_of, read_bytes, stem
from plantbench.tables.dataset import Dataset, Reading


def _label_files(tree: Tree) -> list[str]:
    def is_coco(name: str) -> bool:
        data = read_bytes(tree.root, name)
        return "coco" in stem(name).lower() or (b'"images"' in data and b'"categories"' in data)

    return [name for name in tree.ending(".json") if is_coco(name)]


def recognises(tree: Tree) -> bool:
    return bool(_label_files(tree))


def read(tree: Tree, settings: Reading) -> Dataset:
    found = Gathered(tree)
    for file in _label_files(tree):
        with found.reading(file):
            _read_file(found, file, tree.json(file))
    return found.dataset("coco")


def _read_file(found: Gathered, file: str, record: dict[str, Any]) -> None:
    names = {str(category["id"]): str(category["name"]) for category in record["categories"]}
    images: dict[str, str | None] = {}
    for entry in record["images"]:
        key = str(entry["id"])
        if key in images:
            raise ValueError(f"two images have the id {key}")
        images[key] = None
        with found.reading(file, f"image {key}"):
            image = found.tree.image_for(entry["file_name"], file)
            found.add_image(
                image,
                file,
                given=part_named(stem(file)) or part_of(file) or part_of(image),
                stated_width=int(entry.get("width") or 0),
                stated_height=int(entry.get("height") or 0),
            )
            images[key] = image
    for number, entry in enumerate(record["annotations"]):
        place = f"annotation {entry.get('id', number)}"
        with found.reading(file, place):
            for key, known in (("image_id", images), ("category_id", names)):
                if str(entry[key]) not in known:
                    raise ValueError(f"{key} {entry[key]} is not listed")
            if owner := images[str(entry["image_id"])]:
                label = names[str(entry["category_id"])]
                found.add_box(owner, file, place, label, _corners(entry), crowd=bool(int(entry.get("iscrowd") or 0)))


def _corners(entry: dict[str, Any]) -> tuple[float, float, float, float]:
    box, shape = entry.get("bbox"), entry.get("segmentation")
    if not box and isinstance(shape, dict):
        box = mask.toBbox(mask.frPyObjects(shape, *shape["size"]) if isinstance(shape["counts"], list) else shape)
    elif not box:
        if not shape:
            raise KeyError("bbox")
        points = [float(value) for ring in (shape if isinstance(shape[0], list) else [shape]) for value in ring]
        return extent(points[::2], points[1::2])
    x, y, width, height = map(float, box)
    return x, y, x + width, y + height
