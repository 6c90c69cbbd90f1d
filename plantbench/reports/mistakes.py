"""The sections of a report that differ by task: curves, confusions, and the worst mistakes as pictures."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import ImageColor

from plantbench.formats.images import color_of_row, cut_out, depth_of_row, is_dark, resized, window
from plantbench.formats.reading import Unreadable
from plantbench.metrics.detection import Matching
from plantbench.metrics.measures import RECALLS, aligned, class_codes
from plantbench.metrics.species import class_curves
from plantbench.phenotyping.boxes import centres
from plantbench.phenotyping.depth import fill_holes, height_above_soil
from plantbench.reports import plots
from plantbench.reports.pages import Confusion, Picture, Section
from plantbench.reports.pictures import COLORS, Mark, overlay
from plantbench.tables.dataset import BOX, longer_sides
from plantbench.tables.truth import Truth, probability_columns

_SIDE = 256  # px


def sample_picture(root: Path, row: pd.Series, caption: str) -> Picture:
    """A cut-out or pot. In the dark, a pot's height above the soil stands in for its colour."""

    def own(pixels: np.ndarray) -> np.ndarray:
        return cut_out(pixels, row[BOX].to_numpy()) if "xmin" in row else pixels

    pixels = own(color_of_row(root, row))
    if "depth" in row and is_dark(pixels):
        height = height_above_soil(fill_holes(own(depth_of_row(root, row))[None])[0])
        pixels, caption = (
            np.dstack([(40 + 6 * height).clip(0, 255).astype(np.uint8)] * 3),
            f"{caption}; height, at night",
        )
    return Picture.of_pixels(resized(pixels, _SIDE, _SIDE), caption)


def _whereabouts(row: pd.Series) -> str:
    if "pot" not in row or "time" not in row:
        return row["image"]
    species = f" ({row['species']})" if pd.notna(row.get("species")) else ""
    return f"Pot {row['pot']}{species}, {row['time']:%Y-%m-%d %H:%M}"


def _gallery(text: str, draw: Callable[[], list[Picture]], small: bool, title: str = "Worst mistakes") -> Section:
    try:
        pictures = draw()
    except Unreadable as error:
        return Section(title, f"No pictures, as the images are not at hand: {error}")
    return Section(title, text if pictures else "There are none.", pictures=pictures, small_pictures=small)


def _confusions(truth: Truth, predictions: pd.DataFrame, root: Path) -> list[Section]:
    predictions, count = aligned(truth, predictions), len(truth.classes)
    true, said = (class_codes(names, truth.classes) for names in (truth.table["label"], predictions["predicted"]))
    p = predictions[probability_columns(truth.classes)].to_numpy()
    counts = np.bincount(true * count + said, minlength=count**2).reshape(count, count)

    recalls = pd.Series(np.diag(counts) / np.maximum(counts.sum(axis=1), 1), truth.classes).sort_values(kind="stable")
    every_curve = class_curves(truth, predictions)
    weakest = [name for name in recalls.index if name in every_curve][: len(plots.PALETTE)]
    curves = {name: (RECALLS, every_curve[name]) for name in weakest}
    which = "Each class" if len(curves) >= count else f"The {len(curves)} classes with the lowest recall, each"

    wrong = truth.table.assign(said=predictions["predicted"], sure=p[np.arange(len(p)), said])[true != said]
    wrong = wrong.sort_values("sure", ascending=False).drop_duplicates("group").head(16)

    def draw() -> list[Picture]:
        return [
            sample_picture(
                root, row, f"{row['label']} taken for {row['said']} ({row['sure']:.0%}). {_whereabouts(row)}"
            )
            for _, row in wrong.iterrows()
        ]

    return [
        Section(
            "Confusions",
            "Each row is a true class, and shows what it was taken for, in percent.",
            confusion=Confusion(truth.classes, counts),
        ),
        Section("Precision and recall", plots=plots.precision_recall(curves, f"{which} against the rest")),
        _gallery("The most confident, one for each group. Look for wrong labels here.", draw, small=True),
    ]


def _timelines(truth: Truth, predictions: pd.DataFrame, root: Path) -> list[Section]:
    frames = truth.table.assign(predicted=aligned(truth, predictions)["predicted"])
    worst_first = (frames["label"] == frames["predicted"]).groupby(frames["pot"]).mean().sort_values().index
    choices = {"The pots with the most wrong frames": worst_first[:12]}
    if len(rest := worst_first[12:]):
        choices["A spread of the other pots"] = rest[np.unique(np.linspace(0, len(rest) - 1, 12).astype(int))]
    pictures = [
        picture
        for caption, pots in choices.items()
        for picture in plots.timelines(frames[frames["pot"].isin(pots)], ["label", "predicted"], truth.classes, caption)
    ]
    text = "For each pot, the upper band is the truth and the lower the prediction."
    return [Section("Stage timelines", text, plots=pictures)]


def _boxes(truth: Truth, predictions: pd.DataFrame, root: Path) -> list[Section]:
    matching = Matching(truth, predictions)
    precision = matching.precision[..., -1]
    present = np.flatnonzero(precision[0, 0] > -1)
    if not len(present):
        return []
    curves = {f"IoU {0.5 + step / 20:g}": (RECALLS, precision[step][:, present].mean(axis=1)) for step in (0, 5, 8)}
    pictures = plots.precision_recall(curves, "All detections, with no cap")
    if len(present) > 1:
        weakest = present[np.argsort(precision[0][:, present].mean(axis=0))][: len(plots.PALETTE)]
        by_class = {truth.classes[kind]: (RECALLS, precision[0, :, kind]) for kind in weakest}
        pictures += plots.precision_recall(by_class, "By class at IoU 0.5, the weakest first")

    outcomes = _outcomes(Matching(truth, predictions[predictions["counted"]]))
    images = truth.samples.set_index("id").filter(["image", "width", "height", "color_bits"])
    wrong = outcomes[outcomes["outcome"] != "found"]
    colors = {"found": COLORS[1], "missed": COLORS[0], "false": COLORS[2]}

    def close_ups() -> list[Picture]:
        # Each species and kind of mistake takes its turn, with its surest boxes or its plants of the usual size first.
        unusual = (wrong["side"] - wrong.groupby(["label", "outcome"])["side"].transform("median")).abs()
        candidates = wrong.assign(unusual=unusual).sort_values(["score", "unusual"], ascending=[False, True])
        candidates = candidates.drop_duplicates(["id", "label", "outcome"])
        turns = candidates.groupby(["label", "outcome"]).cumcount().sort_values(kind="stable")
        chosen = candidates.loc[turns.index[:18]].sort_values(["label", "outcome"]).join(images, on="id")
        return [_close_up(root, row, colors[row["outcome"]]) for _, row in chosen.iterrows()]

    def scenes() -> list[Picture]:
        drawn = []
        for name in wrong["id"].value_counts().index[:4]:
            own, row = outcomes[outcomes["id"] == name], images.loc[name]
            texts = own["label"].where((own["outcome"] != "found") & (len(truth.classes) > 1), "")
            marks: list[Mark] = list(zip(own[BOX].to_numpy(), texts, own["outcome"].map(colors), strict=True))
            tally = own["outcome"].value_counts()
            caption = ", ".join(f"{tally.get(outcome, 0)} {outcome}" for outcome in colors) + f": {row['image']}"
            drawn.append(Picture.of_pixels(overlay(root, row, marks, longest=1100, shortest=700), caption))
        return drawn

    key = "Yellow: a plant that was missed. Pink: a counted box on no plant of its species, at IoU 0.5."
    return [
        Section("Precision and recall", plots=pictures),
        _gallery(key, close_ups, small=True),
        _gallery(f"Blue: found. {key}", scenes, small=False, title="The images with the most mistakes"),
    ]


def _outcomes(counted: Matching) -> pd.DataFrame:
    """A row for each box that was `found` or is `false`, and for each plant that was `missed`."""
    hit, excused, _ = counted.outcomes
    boxes = counted.found.assign(outcome=np.where(hit[0], "found", "false"))[~excused[0]]
    missed = counted.plants[counted.single & ~counted.is_found].assign(outcome="missed", score=0.0)
    table = pd.concat([boxes, missed], ignore_index=True)[["id", "label", *BOX, "score", "outcome"]]
    return table.assign(side=longer_sides(table))


def _close_up(root: Path, row: pd.Series, color: str) -> Picture:
    """A box with a margin around it, enlarged."""
    box, side = row[BOX].to_numpy(float), 1.2 * row["side"] + 24
    corner = (centres(box) - side / 2).round().astype(int)
    pixels = resized(window(color_of_row(root, row), corner[0], corner[1], round(side), round(side)), _SIDE, _SIDE)
    left, top, right, bottom = ((box - np.tile(corner, 2)) * _SIDE / round(side)).round().astype(int).tolist()
    cv2.rectangle(pixels, (left, top), (right, bottom), ImageColor.getrgb(color), 2)
    what = f"Missed {row['label']}" if row["outcome"] == "missed" else f"False {row['label']} ({row['score']:.0%})"
    return Picture.of_pixels(pixels, f"{what}. {row['image']}")


SECTIONS = {"boxes": _boxes, "confusions": _confusions, "timelines": _timelines}
