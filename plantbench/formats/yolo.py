"""YOLO text labels, in `labels/` beside `images/` (Ultralytics) or next to each image (Darknet, LabelImg, CVAT).

Boxes leave here as fractions of the image; `checks` scales them.
"""

import posixpath
import re
from collections import defaultdict

from plantbench.errors import listed
from plantbench.formats.labelled import Corners, Gathered, extent
from plantbench.formats.parts import part_of
from plantbench.formats.tree import IMAGE_FOLDERS, UPLOAD_PREFIX, Tree, folded
from plantbench.formats.yolo_description import Description, describe
from plantbench.tables.dataset import Dataset, Fault, Reading

_IMAGE_FOLDER = re.compile(rf"^(.*/)?(?:{'|'.join(IMAGE_FOLDERS)})/")
_BACKGROUND = re.compile("background|negative|empty", re.IGNORECASE)


def _label_files(tree: Tree) -> dict[str, str]:
    """Image → its label file."""
    texts: dict[str, str] = {}
    for name in tree.ending(".txt"):
        folder, file = posixpath.split(folded(name))
        texts.setdefault(posixpath.join(folder, UPLOAD_PREFIX.sub("", file)), name)
        texts[folded(name)] = name
    pairs = {}
    for image in tree.images:
        beside = folded(posixpath.splitext(image)[0]) + ".txt"
        if label_file := texts.get(_IMAGE_FOLDER.sub(r"\1labels/", beside)) or texts.get(beside):
            pairs[image] = label_file
    return pairs


def recognises(tree: Tree) -> bool:
    if tree.given_labels:
        return tree.given_labels.lower().endswith((".yaml", ".yml", ".txt"))
    files = _label_files(tree).values()
    has_classes = tree.ending(".names", "classes.txt", "data.yaml")
    return any(tree.kind(file) == "YOLO" or (has_classes and not tree.kind(file)) for file in files)


def read(tree: Tree, settings: Reading) -> Dataset:
    found, files = Gathered(tree), _label_files(tree)
    description = describe(tree, found.faults)
    images = tree.images if description.parts is None else sorted(description.parts)
    if tree.given_labels in files.values():
        images = [image for image, file in files.items() if file == tree.given_labels]
    if left_out := sorted(set(tree.images) - set(images)):
        message = f"{len(left_out):,} image(s) that it does not name are left out: {listed(left_out, 3)}."
        found.faults.append(Fault(tree.given_labels or description.file, message, severity="note"))
        tree.claimed.update(left_out, (files[image] for image in left_out if image in files))
    for image in _in_labelled_folders(images, files, found.faults):
        file = files.get(image, image)
        with found.reading(file):
            found.add_image(image, file, given=(description.parts or {}).get(image) or part_of(image))
            for number, line in enumerate(tree.text(file).splitlines() if image in files else [], 1):
                if line.strip():
                    with found.reading(file, f"line {number}"):
                        found.add_box(image, file, f"line {number}", *_plant(line, description))
    dataset = found.dataset("yolo")
    if bare := sum(row["image"] not in files for row in found.images):
        dataset.note(f"{bare:,} image(s) have no label file and count as having no plants, as in YOLO.")
    if description.names is None:
        dataset.note("there is no data.yaml or classes.txt, so classes are named by their numbers.")
    return dataset


def _in_labelled_folders(images: list[str], files: dict[str, str], faults: list[Fault]) -> list[str]:
    """An image without a label file has no plants. A whole folder without one has more likely lost its labels."""
    by_folder = defaultdict(list)
    for image in images:
        by_folder[posixpath.dirname(image)].append(image)
    kept = []
    for folder, own in by_folder.items():
        if any(image in files for image in own) or _BACKGROUND.search(folder):
            kept += own
        else:
            message = (
                f"none of its {len(own):,} image(s) has a label file ({listed(own, 2)}). Add their labels, or move "
                "them away. If they show no plants, give one an empty label file."
            )
            faults.append(Fault(f"{folder or '.'}/", message))
    return kept


def _plant(line: str, description: Description) -> tuple[str, Corners]:
    kind, *values = (float(word.replace(",", ".")) for word in line.split())
    names = description.names
    if not kind.is_integer() or kind < 0 or (names is not None and int(kind) not in names):
        raise ValueError(f"class {kind:g} is not in the list of classes")
    label = str(int(kind)) if names is None else names[int(kind)]
    if description.keypoint_numbers:
        if len(values) != 4 + description.keypoint_numbers:
            raise ValueError(f"by kpt_shape a line has {4 + description.keypoint_numbers} numbers, not {len(values)}")
        values = values[:4]
    if any(value > 2 for value in values):
        raise ValueError("coordinates must be fractions of the image, not pixels")
    if len(values) == 4:
        x, y, width, height = values
        return label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    if len(values) < 6 or len(values) % 2:
        raise ValueError(f"a box has 4 numbers after its class and a polygon 6 or more in pairs, not {len(values)}")
    if 2 in values:  # how a keypoint is marked as visible
        raise ValueError("these look like keypoints, so data.yaml needs their kpt_shape")
    return label, extent(zip(values[::2], values[1::2], strict=True))
