"""Supervisely projects, such as Dataset Ninja's copy of OPPD: `ds0/img/NAME.jpg` and `ds0/ann/NAME.jpg.json`."""

import posixpath
import re

from plantbench.formats.labelled import Gathered, extent
from plantbench.formats.oppd import tray_columns
from plantbench.formats.tree import IMAGES, Tree, stem
from plantbench.tables.dataset import Dataset, Reading


def _label_files(tree: Tree) -> list[str]:
    return [
        name
        for name in tree.ending(".json")
        if posixpath.basename(posixpath.dirname(name)) == "ann" and stem(name).lower().endswith(IMAGES)
    ]


def recognises(tree: Tree) -> bool:
    return bool(_label_files(tree))


def read(tree: Tree, settings: Reading) -> Dataset:
    found = Gathered(tree)
    for file in _label_files(tree):
        with found.reading(file):
            record = tree.json(file)
            image = tree.image_for(f"../img/{stem(file)}", file)
            tags = {tag["name"]: tag.get("value") for tag in record.get("tags", [])}
            is_oppd = {"trial_id", "box_id", "date"} <= tags.keys()
            sown = str(tags.get("eppo") or "").strip().upper() or None
            columns = {**tray_columns(tags), "species": sown} if is_oppd else {}
            size = record["size"]
            found.add_image(image, file, stated_width=int(size["width"]), stated_height=int(size["height"]), **columns)
            for number, shape in enumerate(record["objects"], 1):
                with found.reading(file, f"object {number}"):
                    if shape["geometryType"] not in ("rectangle", "polygon"):
                        raise ValueError(f"a {shape['geometryType']} is neither a rectangle nor a polygon")
                    label = shape["classTitle"].strip()
                    if is_oppd and re.fullmatch(r"\w{5,6}", label):
                        label = label.upper()
                    corners = extent(*zip(*shape["points"]["exterior"], strict=True))
                    found.add_box(image, file, f"object {number}", label, corners)
    return found.dataset("supervisely")
