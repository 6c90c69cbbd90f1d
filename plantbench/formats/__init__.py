"""Files → checked tables. Each format is a module with `recognises(tree)` and `read(tree, settings)`."""

from pathlib import Path

from plantbench.errors import InputError, listed
from plantbench.formats import (
    coco,
    cvat,
    folders,
    frames,
    label_studio,
    labelme,
    leftovers,
    listing,
    oppd,
    own_reader,
    supervisely,
    timelapse,
    voc,
    yolo,
)
from plantbench.formats.checks import check
from plantbench.formats.rounds import add_round, split_rounds
from plantbench.formats.side_files import with_listed_parts, with_side_sheets
from plantbench.formats.stage_labels import NO_LABELS
from plantbench.formats.tree import Tree
from plantbench.tables.dataset import Dataset, Reading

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
    "cvat": cvat,
    "labelme": labelme,
    "label_studio": label_studio,
    "timelapse": timelapse,
    "csv": listing,
    "folders": folders,
}
TIME_LAPSES = ("frames", "timelapse")


def read_dataset(path: Tree | Path | str, settings: Reading | None = None, cache: Path | None = None) -> Dataset:
    """Read and check a dataset. Faults are gathered in the result rather than raised.

    Args:
        path: Its folder, its zip, or the one file of labels that is to be read.
        settings: How the files are read. By default the format is recognised from the layout.
        cache: A folder in which to remember the checks of image files.
    """
    settings = settings or Reading()
    tree = path if isinstance(path, Tree) else Tree(Path(path).expanduser(), settings)
    rest, rounds = split_rounds(tree)
    dataset = _read_one(rest, settings, cache)
    for folder, part in rounds.items():
        add_round(dataset, _read_one(part, Reading(color_bits=settings.color_bits), cache), folder)
    if rounds:
        dataset.faults += [fault for fault in tree.passed_over if fault not in dataset.faults]
    return dataset


def _read_one(tree: Tree, settings: Reading, cache: Path | None) -> Dataset:
    name = settings.format or ("timelapse" if settings.pots else None)
    if name is None:
        dataset = _read_recognised(tree, settings)
    elif "." in name:
        dataset = own_reader.read(tree, settings, name)
    elif name in FORMATS:
        dataset = FORMATS[name].read(tree, settings)
    else:
        raise InputError(f"data.format={name} is not one of {listed(FORMATS, 20)}, or your own as module.function.")
    _account_for_the_rest(dataset, tree, settings)
    tree.conventions.columns.refuse_unused(tree.path)
    dataset.simulated = is_simulated(tree.root)
    if not dataset.images.empty:
        check(dataset, settings, cache)
    if dataset.images.empty:
        raise InputError(f"{tree.path}: read as {dataset.format}, it has no usable images.{dataset.listed_errors()}")
    return dataset


def _read_recognised(tree: Tree, settings: Reading) -> Dataset:
    """In the first format that fits, unless a later one labels over twice as many images as it does."""
    require_images(tree)
    best, most, claimed = None, 0, set[str]()
    for reader in FORMATS.values():
        if best and (2 * most >= len(tree.images) or not most or tree.given_labels or best.format == "frames"):
            break
        tree.claimed = set()
        if reader.recognises(tree):
            dataset = reader.read(tree, settings)
            count = (
                len(_labelled(dataset)) if {"label", "pot"} & set(dataset.images) or dataset.boxes is not None else 0
            )
            if best is None or count > 2 * most:
                best, most, claimed = dataset, count, tree.claimed
    if best is None:
        raise _unknown_layout(tree)
    tree.claimed = claimed
    return best


def _labelled(dataset: Dataset) -> set[str]:
    images = dataset.images
    if dataset.format == "yolo":  # There, an image without a label file stands as its own.
        images = images[images["file"] != images["image"]]
    return {name for column in ("image", "depth") if column in images for name in images[column].unique()}


def _account_for_the_rest(dataset: Dataset, tree: Tree, settings: Reading) -> None:
    dataset.faults += tree.passed_over
    if dataset.format not in TIME_LAPSES and not tree.given_labels:
        with_listed_parts(dataset, tree)
        with_side_sheets(dataset, tree)
    is_settled = bool(tree.given_labels) or settings.labels == NO_LABELS
    leftovers.account(dataset, tree, _labelled(dataset), is_settled, format_is_chosen=bool(settings.format))


def is_simulated(path: Path) -> bool:
    return any((folder / SIMULATED).exists() for folder in (path, *path.resolve().parents))


def recognise(tree: Tree) -> str | None:
    require_images(tree)
    return next((name for name, reader in FORMATS.items() if reader.recognises(tree)), None)


def require_images(tree: Tree) -> None:
    videos = tree.label_files(*leftovers.VIDEOS)
    if videos and (tree.given_labels or not tree.images):
        raise InputError(
            f"{tree.root / videos[0]}: a video is not read; its frames must be extracted first, as by "
            "`ffmpeg -i VIDEO frames/%05d.png`. Then give the time of the first frame and the minutes between frames, "
            "with --start and --interval-minutes (data.start and data.interval_minutes in a run)."
        )
    if not tree.images and not tree.given_labels:
        causes = "".join(f"\n{fault}" for fault in tree.passed_over[:20])
        raise InputError(
            f"{tree.path}: there are no images (JPEG, PNG, TIFF, BMP or WebP) in this folder or below it.{causes}"
        )


def _unknown_layout(tree: Tree) -> InputError:
    suspects = [each for each in leftovers.suspects(tree) if tree.given_labels in (None, each.name)]
    lines = [f"{tree.path}: {len(tree.images):,} images, but no labels in a known layout ({listed(FORMATS, 20)})."]
    lines += map(str, leftovers.faults_for(suspects, None)[:20])
    if not suspects and (others := leftovers.unclaimed(tree)):
        lines.append(f"No labels were found in {listed(tree.label_files('') if tree.given_labels else others, 5)}.")
    if not tree.given_labels and any("/" in name for name in tree.images):
        lines.append(f"{folders.doubt(tree)} If the first folders are the classes, set data.format=folders (--format).")
    lines.append("docs/data.md shows each layout; a time-lapse needs a pots.csv from `plantbench pots`.")
    return InputError("\n".join(lines))
