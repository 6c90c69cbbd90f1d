"""What every format's tables go through: images are surveyed, boxes checked against them, and ids given."""

import posixpath
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats.images import depth_problem, read_depth
from plantbench.formats.moving_trays import follow_trays
from plantbench.formats.survey import survey, with_color_bits
from plantbench.formats.tree import stem
from plantbench.tables.dataset import BOX, Dataset, Fault, Reading
from plantbench.tables.truth import among

_FARTHEST_MM = 2500  # from a camera to a tray, unless the unit is stated
_PLAUSIBLE_MM = (20, 10_000)


def check(dataset: Dataset, settings: Reading, cache: Path | None) -> None:
    images = dataset.images.reset_index(drop=True)
    columns = [column for column in ("image", "depth") if column in images]
    depths = set(images["depth"].unique()) if "depth" in images else set()
    files = survey(dataset.root, sorted({*images["image"].unique(), *depths}), cache, depths)
    if "depth" in images:
        _check_depth(images, files)
    broken = files[files["problem"] != ""]
    dataset.faults += [Fault(str(name), problem) for name, problem in broken["problem"].items()]
    for column in columns:
        images = images[~images[column].isin(broken.index)]
    images = images.join(files[["width", "height", "orientation", "bits", "digest"]], on="image")
    if "depth" in images:
        images["digest"] += images["depth"].map(files["digest"]).astype(str)
        images = _with_depth_unit(dataset, images, settings.depth_unit_mm)
    elif settings.depth_unit_mm:
        raise InputError(f"{dataset.root}: depth_unit_mm has no effect, since no depth is read. Remove it.")
    if images.empty:
        dataset.images = images
        return
    images = with_color_bits(images, settings.color_bits)
    if "pot" in images and "time" in images:
        images = _pot_frames(dataset, images)
        if dataset.format == "timelapse" and settings.follow_trays:
            images = follow_trays(dataset, images, cache)
    else:
        images = dataset.reject(images, images["image"].duplicated(), "{image} is listed twice. Keep one entry.")
        images = images.assign(id=image_ids(images["image"]))
    if dataset.boxes is not None:
        images = _check_boxes(dataset, images, dataset.boxes)
    images = images.drop(columns=["orientation", "stated_width", "stated_height", "file", "place"], errors="ignore")
    dataset.images = images.sort_values("id", ignore_index=True)
    if dataset.format not in ("frames", "timelapse"):
        _check_spelling(dataset)


def image_ids(names: pd.Series) -> pd.Series:
    """A file's stem, which survives moving the data; more of its path only where stems repeat."""
    names = names.map(lambda name: unicodedata.normalize("NFC", name))
    ids = names.map(stem)
    for longer in (names.map(lambda name: posixpath.splitext(name)[0]), names):
        ids = ids.mask(ids.str.strip().duplicated(keep=False), longer)  # A sheet loses the spaces around a cell.
    return ids.astype(str)


def _check_depth(images: pd.DataFrame, files: pd.DataFrame) -> None:
    facts = files.to_dict("index")
    for color, depth in images[["image", "depth"]].drop_duplicates().itertuples(index=False):
        sizes = [f"{facts[name]['width']}×{facts[name]['height']}" for name in (depth, color)]
        if facts[depth]["problem"] or facts[color]["problem"]:
            continue
        if problem := depth_problem(facts[depth]["mode"]):
            files.loc[depth, "problem"] = problem
        elif sizes[0] != sizes[1]:
            files.loc[depth, "problem"] = f"it is {sizes[0]}, but {color} is {sizes[1]}. Align depth to colour."


def _with_depth_unit(dataset: Dataset, frames: pd.DataFrame, unit_mm: float | None) -> pd.DataFrame:
    """Leave out the cameras whose distance to the tray shows that their depth is in another unit."""
    if unit_mm is not None and not 0 < unit_mm <= 1000:
        raise InputError(f"depth_unit_mm={unit_mm} must be above 0, like 0.1 for a RealSense D405.")
    nearest, farthest = _PLAUSIBLE_MM if unit_mm else (_PLAUSIBLE_MM[0], _FARTHEST_MM)
    for _, own in frames.groupby("camera") if "camera" in frames else [("", frames)]:
        names = own["depth"].unique()
        looked_at = [read_depth(dataset.root, name, unit_mm)[::8, ::8] for name in names[:: 1 + len(names) // 3]]
        measured = np.concatenate([[], *(depth[depth > 0] for depth in looked_at)])
        if len(measured) and not nearest <= (distance := np.median(measured)) <= farthest:
            message = (
                f"by this depth the tray is {distance / 1000:.3g} m from the camera, which is implausible. Give the "
                "millimetres in one count with --depth-unit-mm (data.depth_unit_mm in a run): 0.1 for a RealSense "
                "D405, 0.25 for an L515, or 1 if the distance is right."
            )
            dataset.faults.append(Fault(names[0], message))
            frames = frames.drop(own.index)
    if unit_mm in (None, 1):
        return frames
    return frames.assign(depth_unit_mm=unit_mm, digest=frames["digest"] + str(unit_mm))


def _pot_frames(dataset: Dataset, frames: pd.DataFrame) -> pd.DataFrame:
    if "xmin" in frames:
        usual = frames.groupby("camera" if "camera" in frames else "pot")[["width", "height"]].transform(
            lambda sides: sides.mode()[0]
        )
        odd = (frames[["width", "height"]] != usual).any(axis=1)
        for row in frames[odd].drop_duplicates("image").itertuples():
            message = f"at {row.width}×{row.height} it differs in size from the other frames, so the pots do not fit."
            dataset.faults.append(Fault(row.image, message))
        frames = frames[~odd]
        inside = (frames["xmin"] >= 0) & (frames["xmax"] <= frames["width"]) & (frames["xmax"] >= frames["xmin"] + 2)
        inside &= (frames["ymin"] >= 0) & (frames["ymax"] <= frames["height"]) & (frames["ymax"] >= frames["ymin"] + 2)
        outside = frames[~inside].drop_duplicates("pot")
        message = "pot {pot} ({xmin:g}, {ymin:g}, {xmax:g}, {ymax:g}) is not a box inside the {width}×{height} frame."
        dataset.reject(outside, outside["pot"].notna(), message + " Fix its corners.")
        frames = frames[inside]
    twice = frames.duplicated(["pot", "time"])
    frames = dataset.reject(frames, twice, "pot {pot} has a second frame at {time}, {image}. Keep one.")
    stamps = {time: "@" + time.isoformat() for time in frames["time"].drop_duplicates()}
    return frames.assign(id=frames["pot"].astype(str) + frames["time"].map(stamps).astype(str))


def _check_boxes(dataset: Dataset, images: pd.DataFrame, boxes: pd.DataFrame) -> pd.DataFrame:
    images = images.assign(turned=False)
    if "stated_width" in images:
        stated = images[["stated_width", "stated_height"]].to_numpy()
        actual = images[["width", "height"]].to_numpy()
        fits = (stated == actual).all(axis=1) | (stated == 0).any(axis=1)
        images["turned"] = ~fits & (stated == actual[:, ::-1]).all(axis=1) & (images["orientation"] >= 5)
        message = (
            "{image} is {width}×{height}, but was labelled at {stated_width:g}×{stated_height:g}. Export both again."
        )
        images = dataset.reject(images, ~(fits | images["turned"]), message)
    if dataset.format != "yolo":
        images = _without_fractions(dataset, images, boxes)
    boxes = boxes[among(boxes["image"], images["image"])]
    _note_unsettled_turns(dataset, images[among(images["image"], boxes["image"])])
    boxes = boxes.join(images.set_index("image")[["width", "height", "orientation", "turned"]], on="image")
    limit = boxes[["width", "height", "width", "height"]].to_numpy(float)
    if dataset.format == "yolo":
        boxes[BOX] = (boxes[BOX] * limit).round(3)
    if boxes["turned"].any():
        boxes[BOX] = _upright(boxes, limit)

    fix = " Fix or remove the box."
    boxes = dataset.reject(boxes, ~np.isfinite(boxes[BOX]).all(axis=1), "a coordinate is not a number." + fix)
    boxes = dataset.reject(boxes, boxes["label"] == "", "the box has no class." + fix)
    for low, high in (("xmin", "xmax"), ("ymin", "ymax")):
        message = f"{high} ({{{high}:g}}) is not greater than {low} ({{{low}:g}})."
        boxes = dataset.reject(boxes, boxes[high] < boxes[low], message + fix)
        boxes = dataset.reject(boxes, boxes[high] == boxes[low], "the box has no area and is left out.", "note")
    clipped = boxes[BOX].clip(0, boxes[["width", "height", "width", "height"]].to_numpy(float))
    message = "the box ({xmin:g}, {ymin:g}, {xmax:g}, {ymax:g}) lies mostly outside the {width}×{height} image."
    boxes = dataset.reject(boxes, _area(clipped) < _area(boxes) / 2, message + fix)
    clipped = clipped.loc[boxes.index]
    if crowds := int(boxes["crowd"].sum()):
        dataset.note(f"{crowds:,} box(es) are marked as crowds, and are ignored in training and scoring, as in COCO.")
    if (over := ((clipped - boxes[BOX]).abs() > 0.01).any(axis=1)).any():
        files = listed(boxes["file"][over].unique(), 3)
        dataset.note(f"{over.sum():,} box(es) reached over the edge and were clipped, in {files}.")
    boxes = boxes.assign(**clipped)
    twice = boxes.duplicated(["image", "label", *BOX])
    dataset.reject(boxes, twice, "the same box is there twice. Detection counts both, as COCO's tools do.", "note")
    kept = [column for column in ("image", "label", *BOX, "crowd", "plant") if column in boxes]
    dataset.boxes = boxes[kept].sort_values(["image", *BOX], ignore_index=True)
    return images.drop(columns="turned")


def _without_fractions(dataset: Dataset, images: pd.DataFrame, boxes: pd.DataFrame) -> pd.DataFrame:
    """Leave out the images of each file whose boxes all lie within the first pixel or two."""
    farthest = boxes[BOX].max(axis=1).groupby(boxes["file"]).max()
    in_fractions = farthest.index[(farthest > 0) & (farthest < 2)]
    for file in in_fractions:
        message = "the coordinates are fractions of the image, but this format has pixels. Export the labels again."
        dataset.faults.append(Fault(file, message))
    return images[~images["image"].isin(boxes["image"][boxes["file"].isin(in_fractions)])]


def _note_unsettled_turns(dataset: Dataset, images: pd.DataFrame) -> None:
    """Only a stated size that a quarter turn changes can show whether the labelling tool obeyed EXIF."""
    has_size = images["stated_width"] > 0 if "stated_width" in images else False
    is_settled = has_size & (images["orientation"] >= 5) & (images["width"] != images["height"])
    if len(unsettled := images["image"][images["orientation"].between(2, 8) & ~is_settled]):
        dataset.note(
            f"{len(unsettled):,} labelled image(s) have an EXIF turn ({listed(unsettled, 3)}), and the labels do not "
            "show whether they were drawn before or after it. They are taken as drawn on the upright image; "
            "check them with `plantbench inspect --out`."
        )


def _area(boxes: pd.DataFrame) -> pd.Series:
    return (boxes["xmax"] - boxes["xmin"]) * (boxes["ymax"] - boxes["ymin"])


def _upright(boxes: pd.DataFrame, limit: np.ndarray) -> np.ndarray:
    """Boxes drawn on the stored pixels, by a tool that ignored EXIF rotation, moved onto the upright image."""
    corners = boxes[BOX].to_numpy(copy=True)
    turned = boxes["turned"].to_numpy()
    corners[turned] = corners[turned][:, [1, 0, 3, 2]]
    for axis, orientations in ((0, (6, 7)), (1, (7, 8))):
        flip = turned & boxes["orientation"].isin(orientations).to_numpy()
        corners[flip, axis::2] = limit[flip, axis::2] - corners[flip, axis::2][:, ::-1]
    return corners


def _check_spelling(dataset: Dataset) -> None:
    spellings: dict[str, list[str]] = {}
    for name in dataset.classes:
        spellings.setdefault(unicodedata.normalize("NFC", name).casefold().strip(), []).append(name)
    for names in spellings.values():
        if len(names) > 1:
            message = f"the classes {' and '.join(map(repr, names))} differ only in spelling. Use one name."
            dataset.faults.append(Fault(dataset.root.name, message))
