"""Supervisely projects, such as Dataset Ninja's copy of OPPD: `ds0/img/NAME.jpg` and `ds0/ann/NAME.jpg.json`."""

import base64
import io
import posixpath
import re
import zlib
from typing import Any

from PIL import Image

from plantbench.formats.labelled import Corners, Gathered, extent
from plantbench.formats.oppd import tray_columns
from plantbench.formats.tree import IMAGES, Tree, stem
from plantbench.tables.dataset import Dataset, Reading


def _label_files(tree: Tree) -> list[str]:
    return [
        name
        for name in tree.label_files(".json")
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
            found.add_image(image, file, (record["size"]["width"], record["size"]["height"]), **columns)
            for number, shape in enumerate(record["objects"], 1):
                with found.reading(file, f"object {number}"):
                    label = shape["classTitle"].strip()
                    if is_oppd and re.fullmatch(r"\w{5,6}", label):
                        label = label.upper()
                    # The copy of OPPD holds the original's numbers unchanged.
                    corners = extent(shape["points"]["exterior"]) if is_oppd else _corners(shape)
                    found.add_box(image, file, f"object {number}", label, corners)
    return found.dataset("supervisely")


def _corners(shape: dict[str, Any]) -> Corners:
    if shape["geometryType"] == "bitmap":
        try:
            width, height = Image.open(io.BytesIO(zlib.decompress(base64.b64decode(shape["bitmap"]["data"])))).size
        except (ValueError, zlib.error, OSError) as error:
            raise ValueError("the bitmap is damaged") from error
        left, top = shape["bitmap"]["origin"]
        return left, top, left + width, top + height
    if shape["geometryType"] not in ("rectangle", "polygon"):
        raise ValueError(f"a {shape['geometryType']} has no area, so it gives no box")
    xmin, ymin, xmax, ymax = extent(shape["points"]["exterior"])
    return xmin, ymin, xmax + 1, ymax + 1  # Its points are pixels, and the last ones are inside.
