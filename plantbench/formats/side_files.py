"""Files beside the labels that give images a part or a group: lists like `train.txt`, and sheets without labels."""

import posixpath
from collections import defaultdict

import pandas as pd

from plantbench.errors import InputError
from plantbench.formats.listing import located, rows_of
from plantbench.formats.parts import one_part_each, part_named
from plantbench.formats.reading import Unreadable
from plantbench.formats.tree import Tree, stem
from plantbench.tables.columns import GROUPS, LABEL, PATH, SIDES, SPLIT
from plantbench.tables.dataset import Dataset, Fault
from plantbench.tables.sheets import SHEETS


def images_in_list(tree: Tree, file: str, faults: list[Fault]) -> list[str]:
    """A line is an image's path or its bare name. The images that are missing become faults."""
    images = []
    for number, line in enumerate(tree.text(file).splitlines(), 1):
        if line.strip():
            try:
                images.append(tree.image_for(line.strip(), file))
            except Unreadable as error:
                faults.append(Fault(file, error.cause, f"line {number}"))
    return images


def with_listed_parts(dataset: Dataset, tree: Tree) -> None:
    """A list outranks the name of an image's folder."""
    members: dict[str, list[str]] = defaultdict(list)
    for file in tree.ending(".txt"):
        # Pascal VOC also has a list for each class, like weed_train.txt, and lists for other tasks.
        is_of_another_task = (
            "imagesets/" in file.lower() and posixpath.basename(posixpath.dirname(file)).lower() != "main"
        )
        part = part_named(stem(file))
        if not part or file in tree.claimed or is_of_another_task or tree.kind(file):
            continue
        missing: list[Fault] = []
        try:
            images = images_in_list(tree, file, missing)
        except Unreadable:
            images = []
        if not images:
            tree.claimed.discard(file)
        elif missing:
            dataset.note(
                f"{len(missing):,} of its lines name no image that is here, the first in {missing[0].place}.", file
            )
        members[part] += images
    if parts := one_part_each(members):
        listed_part = dataset.images["image"].map(parts)
        given = listed_part.fillna(dataset.images["given"]) if "given" in dataset.images else listed_part
        dataset.images = dataset.images.assign(given=given)


def with_side_sheets(dataset: Dataset, tree: Tree) -> None:
    """Join each sheet that has a row for an image, and a column for its group or its part."""
    for file in tree.ending(*SHEETS):
        if file in tree.claimed:
            continue
        try:
            sheet = tree.sheet(file, PATH, {**SPLIT, **GROUPS, **LABEL, **SIDES})
        except InputError:
            continue
        missing: list[Fault] = []
        is_useful = any(column in sheet for column in {**SPLIT, **GROUPS}) and "xmin" not in sheet
        images = located(tree, sheet.only(sheet.cells["path"] != ""), "path", missing) if is_useful else pd.Series()
        if images.isna().all():
            tree.claimed.discard(file)
            continue
        sheet = sheet.only(images.notna().reindex(sheet.cells.index, fill_value=False))
        rows = rows_of(sheet, {"path", "label"}, dataset).drop(columns=["file", "place"]).assign(image=images)
        sheet.refuse(rows["image"].duplicated() & ~rows.duplicated(), "path", "is listed twice. Keep one row.")
        if missing:
            dataset.note(
                f"{len(missing):,} of its rows name no image that is here, the first in {missing[0].place}.", file
            )
        rows = rows.drop_duplicates("image").set_index("image")
        for column in rows:
            values = dataset.images["image"].map(rows[column])
            known = dataset.images.get(column)
            dataset.images = dataset.images.assign(**{column: values if known is None else values.fillna(known)})
