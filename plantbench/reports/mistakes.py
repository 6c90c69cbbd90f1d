"""The sections of a report that differ by task: curves, confusions, and the worst mistakes as pictures."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.formats.images import color_of_row, cut_out, depth_of_row, is_dark, resized
from plantbench.formats.reading import Unreadable
from plantbench.metrics.detection import Matching
from plantbench.metrics.measures import RECALLS, aligned, class_codes
from plantbench.metrics.species import class_curves
from plantbench.phenotyping.depth import fill_holes, height_above_soil
from plantbench.reports import plots
from plantbench.reports.pages import Confusion, Picture, Section
from plantbench.reports.pictures import COLORS, Mark, overlay
from plantbench.tables.dataset import BOX
from plantbench.tables.truth import Truth, probability_columns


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
    return Picture.of_pixels(resized(pixels, 160, 160), caption)


def _gallery(text: str, draw: Callable[[], list[Picture]], small: bool) -> Section:
    try:
        pictures = draw()
    except Unreadable as error:
        return Section("Worst mistakes", f"No pictures, as the images are not at hand: {error}")
    return Section("Worst mistakes", text if pictures else "There are none.", pictures=pictures, small_pictures=small)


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
            sample_picture(root, row, f"{row['label']} taken for {row['said']} ({row['sure']:.0%})")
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

    counted = Matching(truth, predictions[predictions["counted"]])
    hit, excused, _ = counted.outcomes
    found = counted.found.assign(hit=hit[0])[~excused[0]]
    tally = found.groupby("id")["hit"].agg(["sum", "size"]).reindex(truth.samples["id"], fill_value=0)
    tally["missed"] = np.bincount(counted.plant_image[counted.single], minlength=len(tally)) - tally["sum"]
    tally["false"] = tally["size"] - tally["sum"]
    tally = tally.join(truth.samples.set_index("id").filter(["image", "width", "height", "color_bits"])).assign(
        errors=tally["missed"] + tally["false"]
    )

    def draw() -> list[Picture]:
        scenes = []
        for row in tally[tally["errors"] > 0].nlargest(6, "errors").itertuples():
            own = found[found["id"] == row.Index]
            marks: list[Mark] = [
                (box, "", "#ffffff") for box in counted.plants[BOX][counted.plants["id"] == row.Index].to_numpy()
            ]
            marks += [
                (box, "", COLORS[1 if right else 2]) for box, right in zip(own[BOX].to_numpy(), own["hit"], strict=True)
            ]
            pixels = overlay(root, row, marks, longest=900)
            scenes.append(Picture.of_pixels(pixels, f"{row.missed} missed, {row.false} false: {row.image}"))
        return scenes

    text = "White: labelled plants. Blue: counted detections that match one at IoU 0.5. Pink: those that do not."
    return [Section("Precision and recall", plots=pictures), _gallery(text, draw, small=False)]


SECTIONS = {"boxes": _boxes, "confusions": _confusions, "timelines": _timelines}
