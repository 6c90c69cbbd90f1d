"""What a YOLO dataset says of itself in data.yaml or a list of classes. This outranks the look of its folders."""

import math
import posixpath
from dataclasses import dataclass
from typing import Any

import yaml

from plantbench.errors import listed, shortened
from plantbench.formats.parts import one_part_each, part_named
from plantbench.formats.reading import Unreadable
from plantbench.formats.side_files import images_in_list
from plantbench.formats.tree import Tree, folded, stem
from plantbench.tables.dataset import Fault


@dataclass
class Description:
    file: str = ""
    names: dict[int, str] | None = None
    parts: dict[str, str | None] | None = None  # the images that make up the dataset, each with its part
    keypoint_numbers: int = 0


def describe(tree: Tree, faults: list[Fault]) -> Description:
    given = tree.given_labels or ""
    is_given = given.lower().endswith((".yaml", ".yml"))
    records = {file: _record(tree, file) for file in ([given] if is_given else tree.ending(".yaml", ".yml"))}
    found = [_from_record(tree, file, record, faults) for file, record in records.items() if record]
    if is_given and not found:
        raise Unreadable(given, "it has no `names`, so it does not describe a YOLO dataset.")
    for file in [] if is_given else tree.ending(".names", ".labels", "classes.txt"):
        found.append(Description(file, dict(enumerate(filter(None, map(str.strip, tree.text(file).splitlines()))))))
    description = next((each for each in found if each.parts), found[0] if found else Description())
    for other in found:
        if other.names != description.names:
            raise Unreadable(
                other.file, f"its classes differ from those in {description.file}. Keep the right list only."
            )
        if other.parts and other.parts != description.parts:
            raise Unreadable(other.file, f"its parts differ from those in {description.file}. Give one as the dataset.")
    if given.lower().endswith(".txt") and (images := images_in_list(tree, given, [])):
        images_in_list(tree, given, faults)
        description.parts = dict.fromkeys(images, part_named(stem(given)))
    return description


def _record(tree: Tree, file: str) -> dict[str, Any] | None:
    """None for a YAML file that is about something else."""
    if b"names" in tree.read(file):
        try:
            record = yaml.load(tree.text(file), yaml.BaseLoader)  # all text, so a class called "no" stays one
        except yaml.YAMLError as error:
            raise Unreadable(file, f"the YAML is damaged ({shortened(error)}).") from error
        if isinstance(record, dict) and isinstance(record.get("names"), list | dict):
            return record
    tree.claimed.discard(file)
    return None


def _from_record(tree: Tree, file: str, record: dict[str, Any], faults: list[Fault]) -> Description:
    pairs = record["names"].items() if isinstance(record["names"], dict) else enumerate(record["names"])
    try:
        names = {int(number): str(name) for number, name in pairs}
    except ValueError as error:
        raise Unreadable(file, "`names` must be a list, or give each number a name, like {0: weed}.") from error
    try:
        keypoint_numbers = math.prod(map(int, record["kpt_shape"])) if record.get("kpt_shape") else 0
    except (ValueError, TypeError) as error:
        raise Unreadable(file, "`kpt_shape` must be two whole numbers, like [17, 3].") from error

    members: dict[str, list[str]] = {}
    absent = []
    for key, places in record.items():
        part = part_named(key)
        for place in (places if isinstance(places, list) else [places]) if part else []:
            if part and isinstance(place, str) and place not in ("", "null", "~"):
                images = _images_at(tree, file, place, faults)
                members.setdefault(part, []).extend(images)
                if not images:
                    absent.append((part, f"{key}: {place}"))
    parts: dict[str, str | None] = dict(one_part_each(members))
    if absent:
        # Roboflow names a test folder that does not exist. If other images lie about, they may be the ones meant.
        strays = [image for image in tree.images if image not in parts]
        is_fault = bool(parts and strays) and any(part != "test" for part, _ in absent)
        message = f"there are no images at {listed(place for _, place in absent)}."
        if is_fault:
            faults.append(Fault(file, f"{message} Correct the path; {listed(strays, 2)} are in no part."))
        else:
            faults.append(Fault(file, message, severity="note"))
    if shared := sum(map(len, members.values())) - len(parts):
        faults.append(Fault(file, f"{shared:,} image(s) are in two parts, and count for the first.", severity="note"))
    return Description(file, names, parts or None, keypoint_numbers)


def _images_at(tree: Tree, file: str, place: str, faults: list[Fault]) -> list[str]:
    """`place` is a folder or a list. It may begin with folders that exist only on its author's machine."""
    steps = [step for step in folded(place).split("/") if step not in ("", ".", "..")]
    here = folded(posixpath.dirname(file))
    for first in range(len(steps) or 1):
        for path in dict.fromkeys(posixpath.join(base, *steps[first:]).strip("/") for base in (here, "")):
            for name in tree.ending(".txt") if path.endswith(".txt") else []:
                if folded(name) == path:
                    return images_in_list(tree, name, faults)
            if images := [name for name in tree.images if folded(name).startswith(f"{path}/".lstrip("/"))]:
                return images
    return []
