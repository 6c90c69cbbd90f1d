"""The Open Plant Phenotype Database as published (Madsen et al., 2020; CC BY-NC-SA 4.0)."""

import posixpath
import re
from datetime import datetime
from typing import Any

from plantbench.formats.labelled import Gathered
from plantbench.formats.tree import Tree, stem
from plantbench.tables.dataset import BOX, Dataset, Reading

NOT_SPECIES = ["PPPDD", "PPPMM", "1COMF", "3UNCLK", "1PLAK"]
_NAME = re.compile(r"T\d+_Box\d+_\d{4}-[\dT-]+", re.IGNORECASE)


def _label_files(tree: Tree) -> list[str]:
    return [name for name in tree.label_files(".json") if _NAME.fullmatch(stem(name))]


def recognises(tree: Tree) -> bool:
    return bool(_label_files(tree))


def tray_columns(record: dict[str, Any]) -> dict[str, Any]:
    """Box numbers repeat between trials, so a tray needs both."""
    return {
        "tray": "".join(f"{record['trial_id']}_{record['box_id']}".split()),
        "trial": str(record["trial_id"]),
        "time": datetime.fromisoformat(record["date"]).replace(tzinfo=None),
    }


def read(tree: Tree, settings: Reading) -> Dataset:
    found = Gathered(tree)
    for file in _label_files(tree):
        with found.reading(file):
            record = tree.json(file)
            image = tree.image_for(stem(file) + ".jpg", file, any_suffix=True)
            folder = posixpath.basename(posixpath.dirname(file)) or tree.root.resolve().name
            sown = re.search(r"(?:^|-)([A-Z]{5})$", folder)
            found.add_image(
                image,
                file,
                **tray_columns(record),
                growth_condition=record.get("growth_condition"),
                species=sown[1] if sown else None,
            )
            for number, plant in enumerate(record["plants"], 1):
                corners = [plant["bndbox"][side] for side in BOX]
                label = plant["eppo"] or "1PLAK"  # EPPO's code for any plant
                name = "".join((plant.get("plant_id") or "").split())  # it starts with the code, stray space and all
                found.add_box(image, file, f"plant {number}", label, corners, plant=name or None)
    return found.dataset("oppd")
