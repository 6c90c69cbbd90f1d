"""One folder of images per class, with or without train, valid and test folders above."""

import unicodedata

import pandas as pd

from plantbench.formats.tree import Tree, part_named
from plantbench.tables.dataset import Dataset, Fault, Reading


def recognises(tree: Tree) -> bool:
    return any("/" in name for name in tree.images)


def read(tree: Tree, settings: Reading) -> Dataset:
    paths = [name.split("/")[:-1] for name in tree.images]
    # An unpacked archive wraps everything in one more folder.
    while all(len(path) > 1 and path[0] == paths[0][0] and not part_named(path[0]) for path in paths) and paths:
        paths = [path[1:] for path in paths]
    rows, faults = [], []
    for name, path in zip(tree.images, paths, strict=True):
        part = part_named(path[0]) if path else None
        if below := path[bool(part) :]:
            rows.append((name, name, unicodedata.normalize("NFC", below[0]), part))
        else:
            faults.append(Fault(name, "the image is in no class folder. Move it into one, or out of the dataset."))
    images = pd.DataFrame(rows, columns=["image", "file", "label", "given"])
    return Dataset(
        tree.root, "folders", images if images["given"].any() else images.drop(columns="given"), None, faults
    )
