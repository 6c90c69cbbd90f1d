"""Files → checked tables. Each format is a module with `recognises(tree)` and `read(tree, settings)`."""

from pathlib import Path

from plantbench.errors import InputError, listed
from plantbench.files import write_text
from plantbench.formats import coco, folders, frames, listing, oppd, own_reader, supervisely, timelapse, voc, yolo
from plantbench.formats.checks import check
from plantbench.formats.tree import Tree
from plantbench.tables.dataset import Dataset, Fault, Reading

SIMULATED = "SIMULATED.md"  # marks a folder and all below it
SIMULATED_RESULTS = "SIMULATED.txt"  # marks only the tables beside it

# The most particular layouts come first.
FORMATS = {
    "frames": frames,
    "supervisely": supervisely,
    "oppd": oppd,
    "coco": coco,
    "voc": voc,
    "yolo": yolo,
    "timelapse": timelapse,
    "csv": listing,
    "folders": folders,
}


def read_dataset(path: Tree | Path | str, settings: Reading | None = None, cache: Path | None = None) -> Dataset:
    """Read and check a dataset. Faults are gathered in the result rather than raised.

    Args:
        path: Its folder, or its one sheet or zip.
        settings: How the files are read. By default the format is recognised from the layout.
        cache: A folder in which to remember the checks of image files.
    """
    settings, tree = settings or Reading(), path if isinstance(path, Tree) else Tree(Path(path).expanduser())
    name = settings.format or ("timelapse" if settings.pots else None) or recognise(tree)
    if "." in name:
        dataset = own_reader.read(tree, settings, name)
    elif name in FORMATS:
        dataset = FORMATS[name].read(tree, settings)
    else:
        raise InputError(f"data.format={name} is not one of {listed(FORMATS, 20)}, or your own as module.function.")
    if dataset.images.empty:
        causes = "".join(f"\n{fault}" for fault in dataset.faults[:20])
        raise InputError(f"{tree.path}: read as {name}, it has no usable images.{causes}")
    dataset.faults += [Fault(archive.file, archive.cause, severity="note") for archive in tree.unopened]
    dataset.simulated = is_simulated(tree.root)
    return check(dataset, cache)


def mark_simulated(root: Path) -> None:
    write_text(
        root / SIMULATED,
        "plantbench simulated these images. Scores on them say nothing about real plants.\n",
    )


def is_simulated(path: Path) -> bool:
    return any((folder / SIMULATED).exists() for folder in (path, *path.resolve().parents))


def recognise(tree: Tree) -> str:
    if not tree.images and not tree.entry:
        raise InputError(f"{tree.path}: there are no images (JPEG, PNG, TIFF, BMP or WebP) in this folder or below it.")
    if tree.entry and tree.ending(*listing.SHEETS) == [tree.entry]:
        return "frames" if frames.recognises(tree) else "csv"
    for name, reader in FORMATS.items():
        if reader.recognises(tree):
            return name
    raise InputError(
        f"{tree.path}: {len(tree.images):,} images, but no labels in a known layout ({listed(FORMATS, 20)}). "
        "docs/data.md shows each; a time-lapse needs a pots.csv from `plantbench pots`."
    )
