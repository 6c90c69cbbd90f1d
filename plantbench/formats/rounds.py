"""Rounds of correction: each folder in `corrections` is an export of its own, which joins the training images."""

import re
from collections import defaultdict

import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats.tree import Tree
from plantbench.tables.dataset import Dataset

_ROUND = re.compile(r"corrections/[^/]+/", re.IGNORECASE)


def split_rounds(tree: Tree) -> tuple[Tree, dict[str, Tree]]:
    """The rest, and each round by its folder. Without label files of its own, a folder is no round."""
    by_round = defaultdict(list)
    for name in [] if tree.entry else tree.files:
        if found := _ROUND.match(name):
            by_round[found[0]].append(name)
    parts = {folder: tree.only(files) for folder, files in by_round.items()}
    rounds = {
        folder: part for folder, part in parts.items() if any(map(part.kind, part.ending(".json", ".xml", ".txt")))
    }
    if not rounds:
        return tree, {}
    rest = tree.only([name for name in tree.files if not name.startswith(tuple(rounds))])
    return (rest, rounds) if rest.images else (tree, {})


def add_round(dataset: Dataset, added: Dataset, folder: str) -> None:
    if dataset.boxes is None or added.boxes is None:
        raise InputError(f"{dataset.root / folder}: corrections must be boxes, for a dataset that has boxes.")
    if new := sorted(set(added.classes) - set(dataset.classes)):
        dataset.note(f"it brings the new classes {listed(new)}. Check their spelling.", folder)
    # Its paths are its ids, so that those of the older images stay as they were.
    images = added.images.drop(columns="given", errors="ignore").assign(id=added.images["image"])
    if "given" in dataset.images:
        images["given"] = "train"
    dataset.images = pd.concat([dataset.images, images]).sort_values("id", ignore_index=True)
    dataset.boxes = pd.concat([dataset.boxes, added.boxes], ignore_index=True)
    dataset.faults += added.faults
    dataset.unlabelled += added.unlabelled
    dataset.unused += added.unused
