"""YOLO text labels, in `labels/` beside `images/` (Ultralytics) or next to each image (Darknet, LabelImg, CVAT).

Boxes leave here as fractions of the image; `checks` scales them.
"""

import posixpath
import re

import yaml

from plantbench.formats.labelled import Gathered, extent
from plantbench.formats.tree import Tree, Unreadable, folded, part_named, part_of, stem
from plantbench.tables.dataset import Dataset, Fault, Reading


def _label_files(tree: Tree) -> dict[str, str]:
    """Image → its label file."""
    texts = {folded(name): name for name in tree.ending(".txt")}
    pairs = {}
    for image in tree.images:
        beside = folded(posixpath.splitext(image)[0]) + ".txt"
        apart = re.sub(r"^(.*/)?images/", r"\1labels/", beside)
        if file := texts.get(apart) or texts.get(beside):
            pairs[image] = file
    return pairs


def recognises(tree: Tree) -> bool:
    return bool(_label_files(tree))


def _names(tree: Tree) -> dict[int, str] | None:
    lists = {}
    for file in tree.ending(".yaml", ".yml"):
        try:
            record = yaml.load(tree.text(file), yaml.BaseLoader)  # all text, so a class called "no" stays one
        except yaml.YAMLError as error:
            raise Unreadable(file, f"the YAML is damaged ({error}).") from error
        if isinstance(record, dict) and isinstance(names := record.get("names"), list | dict):
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            lists[file] = {int(number): str(name) for number, name in pairs}
    for file in tree.ending(".names", ".labels", "classes.txt"):
        lists[file] = dict(enumerate(line.strip() for line in tree.text(file).splitlines() if line.strip()))
    first = next(iter(lists), None)
    for file, names in lists.items():
        if first and names != lists[first]:
            raise Unreadable(file, f"its classes differ from those in {first}. Keep the right list only.")
    return lists[first] if first else None


def read(tree: Tree, settings: Reading) -> Dataset:
    found, names, files = Gathered(tree), _names(tree), _label_files(tree)
    parts = {
        stem(line.strip().replace("\\", "/")): part
        for name in tree.ending(".txt")
        if "/" not in name and (part := part_named(stem(name)))
        for line in tree.text(name).splitlines()
    }
    for image in tree.images:
        file = files.get(image, image)
        with found.reading(file):
            found.add_image(image, file, given=part_of(image) or parts.get(stem(image)))
            for number, line in enumerate(tree.text(file).splitlines() if image in files else [], 1):
                if line.strip():
                    with found.reading(file, f"line {number}"):
                        found.add_box(image, file, f"line {number}", *_plant(line, names))
    paired = set(files.values())
    folders = {posixpath.dirname(file) for file in paired}
    for file in tree.ending(".txt"):
        if file not in paired and posixpath.dirname(file) in folders and re.match(r"\d+\s+[\d.]+\s", tree.text(file)):
            found.faults.append(Fault(file, "these labels have no image. Add it or remove the file."))
    if bare := len(tree.images) - len(files):
        message = f"{bare:,} image(s) have no label file and count as having no plants, as in YOLO."
        found.faults.append(Fault(tree.path.name, message, severity="note"))
    if names is None:
        message = "there is no data.yaml or classes.txt, so classes are named by their numbers."
        found.faults.append(Fault(tree.path.name, message, severity="note"))
    return found.dataset("yolo")


def _plant(line: str, names: dict[int, str] | None) -> tuple[str, tuple[float, float, float, float]]:
    kind, *values = (float(word.replace(",", ".")) for word in line.split())
    if not kind.is_integer() or kind < 0 or (names is not None and int(kind) not in names):
        raise ValueError(f"class {kind:g} is not in the list of classes")
    label = str(int(kind)) if names is None else names[int(kind)]
    if any(value > 2 for value in values):
        raise ValueError("coordinates must be fractions of the image, not pixels")
    if len(values) == 4:
        x, y, width, height = values
        return label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    if len(values) < 6 or len(values) % 2:
        raise ValueError(f"a box has 4 numbers after its class and a polygon 6 or more in pairs, not {len(values)}")
    return label, extent(values[::2], values[1::2])
