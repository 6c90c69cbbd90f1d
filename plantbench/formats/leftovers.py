"""Accounting for every file that no reader claimed: it is a fault where it could change the result, or else named."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import PurePosixPath

from plantbench.errors import InputError, listed
from plantbench.formats.parts import part_named
from plantbench.formats.reading import Unreadable, read_bytes
from plantbench.formats.signatures import READ
from plantbench.formats.tree import UPLOAD_PREFIX, Tree, folded, stem
from plantbench.tables.columns import LABEL, PATH
from plantbench.tables.dataset import Dataset, Fault
from plantbench.tables.grids import NoHeader, workbook
from plantbench.tables.sheets import SHEETS, WORKBOOKS, parse_sheet

VIDEOS = (".avi", ".mp4", ".mov", ".mkv", ".m4v", ".mts", ".wmv", ".webm")
_OTHER_IMAGES = (
    ".gif",
    ".jfif",
    ".avif",
    ".heif",
    ".jp2",
    ".ppm",
    ".pgm",
    ".cr2",
    ".cr3",
    ".nef",
    ".arw",
    ".dng",
    ".raw",
)
_LABEL_ENDINGS = {".txt", ".json", ".jsonl", ".ndjson", ".xml", ".csv", ".tsv", ".yaml", ".yml", *WORKBOOKS}
_SEARCHED_BYTES = 2**24
_CHECKSUMS = re.compile(r"[0-9a-f]{32,128}\s")
_IMAGE_NAME = re.compile(r"([^/\\\"'<>,;|\t\r\n=]+?)\.(?:jpe?g|png|tiff?|bmp|webp)")
_CELL = re.compile(r"[^/\\\"'<>,;|\t\r\n]+")


@dataclass
class Leftover:
    """An unclaimed file that may hold labels, a split or groups."""

    name: str
    kind: str | None  # its annotation format, if that is known
    images: list[str]  # those that it is named after, or that it names
    is_list: bool = False  # whether it names them in its text
    cause: str = ""  # why it could not be read as a sheet of labels


def suspects(tree: Tree) -> list[Leftover]:
    found = []
    for name in unclaimed(tree):
        kind = tree.kind(name)
        if not kind and _LABEL_ENDINGS.isdisjoint(PurePosixPath(name.lower()).suffixes):
            continue
        if namesakes := _namesakes(tree, name):
            found.append(Leftover(name, kind, namesakes))
        elif named := _named_in(tree, name, is_labels=bool(kind or part_named(stem(name)))):
            found.append(Leftover(name, kind, named, is_list=True, cause=_why_no_sheet(tree, name)))
        elif kind:
            found.append(Leftover(name, kind, []))
    return found


def unclaimed(tree: Tree) -> list[str]:
    return [name for name in tree.ending("") if name not in tree.claimed and not name.lower().endswith(".zip")]


def _why_no_sheet(tree: Tree, name: str) -> str:
    try:
        if name.lower().endswith(SHEETS):
            parse_sheet(read_bytes(tree.root, name), name, {**PATH, **LABEL}, None, tree.conventions)
    except InputError as error:
        return f"As a sheet{str(error).removeprefix(name)} "
    return ""


def _namesakes(tree: Tree, name: str) -> list[str]:
    """The images of the same name, as for `a.txt`, `a.jpg.json` or `a.txt.bak`."""
    words = UPLOAD_PREFIX.sub("", folded(posixpath.basename(name))).split(".")
    stems = (".".join(words[:count]).strip() for count in range(len(words) - 1, 0, -1))
    return next((tree.by_stem[each] for each in stems if each in tree.by_stem), [])


def _named_in(tree: Tree, name: str, is_labels: bool) -> list[str]:
    """The images that a file names. A note about one or two of them does not count, nor does a list of checksums."""
    try:
        data = read_bytes(tree.root, name, _SEARCHED_BYTES)
        if name.lower().endswith(WORKBOOKS):
            data = workbook(data, name, lambda row: False).cells.to_csv().encode()
    except NoHeader as tops:  # which holds the first rows of every tab
        data = "\n".join(",".join(row) for row in tops.args[0]).encode()
    except InputError, Unreadable:
        return []
    text = folded(data.decode(errors="ignore"))
    if _CHECKSUMS.match(text):
        return []
    words = {word for found in _IMAGE_NAME.findall(text) for word in (found.strip(), found.split(" ")[-1])}
    # Without an ending, a short number is more likely a count than an image's name.
    words |= {
        cell for cell in map(str.strip, _CELL.findall(text)) if len(cell) > 3 or (is_labels and not cell.isdigit())
    }
    stems = {UPLOAD_PREFIX.sub("", word) for word in words} & tree.by_stem.keys()
    few = min(2, len(tree.by_stem) // 2) if len(tree.by_stem) > 3 else 0
    return [image for each in sorted(stems) for image in tree.by_stem[each]] if is_labels or len(stems) > few else []


def account(dataset: Dataset, tree: Tree, labelled: set[str], is_settled: bool, format_is_chosen: bool) -> None:
    """Add a fault or a note to the dataset for all that its reader did not use.

    Args:
        dataset: What the reader made of the tree.
        tree: The files.
        labelled: The images that have their labels.
        is_settled: Whether the user has said which labels count, so that no other file can be meant.
        format_is_chosen: Whether the user has named the format, so that no file of another can be meant.
    """
    bare = set(tree.images) - labelled - tree.claimed - {fault.file for fault in dataset.errors}
    dataset.unlabelled = sorted(bare)
    stopping, harmless = [], []
    for leftover in suspects(tree):
        is_meant = not is_settled and (not format_is_chosen or _is_own_kind(dataset.format, leftover))
        if is_meant and _could_change(dataset, leftover, bare):
            stopping.append(leftover)
        elif leftover.kind or dataset.format == "folders":
            harmless.append(leftover)
    dataset.faults += faults_for(stopping, dataset.format)
    # With their labels unread, these would count as having no plants.
    doubtful = {image for leftover in stopping for image in leftover.images} & bare
    if dataset.format == "yolo":
        dataset.images = dataset.images[~dataset.images["image"].isin(doubtful)]
    for name, leftovers in _by_folder(harmless).items():
        dataset.note(f"{_described(leftovers)}, but the {dataset.format} labels are read instead.", name)
    if left_out := sorted(bare - doubtful - set(dataset.images["image"])):
        dataset.note(f"{len(left_out):,} image(s) have no labels and are left out: {listed(left_out, 3)}.")
    if others := tree.ending(*_OTHER_IMAGES, *VIDEOS):
        dataset.note(f"{len(others):,} video(s) or image(s) of another type are not read: {listed(others, 3)}.")
    dataset.unused = sorted(set(unclaimed(tree)) - {leftover.name for leftover in stopping})


def _could_change(dataset: Dataset, leftover: Leftover, bare: set[str]) -> bool:
    if dataset.format == "folders":  # Folder names are the weakest evidence of all.
        return leftover.is_list or leftover.kind is not None
    if not leftover.images:  # Labels that match no image may be those of the images without any.
        return bool(bare) or _is_own_kind(dataset.format, leftover)
    if leftover.kind is None and leftover.is_list:
        if dataset.format in ("frames", "timelapse"):  # Their own reader looks for stray stage labels.
            return False
        if dataset.format == "yolo":  # A list of all its images rightly includes those without plants.
            return bare.issuperset(leftover.images)
    return not bare.isdisjoint(leftover.images) or (_is_own_kind(dataset.format, leftover) and leftover.is_list)


def _is_own_kind(format: str, leftover: Leftover) -> bool:
    return (leftover.kind or "").lower().removeprefix("pascal ").replace(" ", "_") == format


def faults_for(leftovers: list[Leftover], format: str | None) -> list[Fault]:
    """One fault for each file, or for all the files of one kind in a folder."""
    faults = []
    for name, same in _by_folder(leftovers).items():
        kind = same[0].kind
        if kind and kind not in READ:
            remedy = "plantbench does not read that format. Export the labels as COCO, YOLO or Pascal VOC."
        elif kind and (format is None or _is_own_kind(format, same[0])):
            remedy = "No image was paired with it. Put it where docs/data.md shows, name it as its image, or remove it."
        elif kind:
            remedy = (
                f"The rest is read as {format}. Convert it, or give the one file or data.format that is to be read."
            )
        else:
            remedy = same[0].cause + (
                "A sheet of labels needs a header with path and label, and xmin, ymin, xmax, ymax for boxes; "
                "--column OURS=YOURS (data.columns) gives other names. If it has no labels, move it away"
            )
            remedy += f" or set data.format={format}." if format else "."
        faults.append(Fault(name, f"{_described(same)}, and was not read. {remedy}"))
    return faults


def _by_folder(leftovers: list[Leftover]) -> dict[str, list[Leftover]]:
    alike = defaultdict(list)
    for leftover in leftovers:
        path = PurePosixPath(leftover.name)
        alike[str(path.with_name(f"*{path.suffix}")), leftover.kind].append(leftover)
    return {
        f"{pattern} ({listed((stem(each.name) for each in same), 3)})" if len(same) > 1 else same[0].name: same
        for (pattern, _), same in alike.items()
    }


def _described(leftovers: list[Leftover]) -> str:
    kind, images = leftovers[0].kind, {image for leftover in leftovers for image in leftover.images}
    subject = "it" if len(leftovers) == 1 else f"each of these {len(leftovers):,} files"
    if kind:
        return f"{subject} holds {kind} labels" + ("" if images else " that match no image")
    return f"{subject} may hold labels, since it goes with images ({listed(sorted(images), 2)})"
