"""What `predict` hands to the code of each task: the model, the files, the options and the place for results."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from plantbench.files import progress
from plantbench.formats.checks import image_ids
from plantbench.formats.reading import Unreadable
from plantbench.formats.survey import survey, with_color_bits
from plantbench.formats.tree import Tree
from plantbench.inference.ensemble import Ensemble
from plantbench.outputs import Outputs
from plantbench.preprocessing.sources import Item
from plantbench.reports.pictures import write_overlays
from plantbench.runs.folder import Run
from plantbench.tables.dataset import Fault, Reading
from plantbench.tables.writing import spreadsheet_csv

_IMAGES_PER_CHUNK = 256


@dataclass
class Predicted:
    """What `predict` did.

    Attributes:
        out: The folder of tables and overlays.
        images: How many images were predicted.
        counts: How many samples, plants or pots each class got.
        unreadable: The files that could not be used.
        simulated: Whether the images or the model's training data were simulated.
        notes: What else the user should know.
        cautions: For each species that a detector could not count in testing, what happened there.
    """

    out: Path
    images: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    unreadable: list[Unreadable] = field(default_factory=list)
    simulated: bool = False
    notes: list[str] = field(default_factory=list)
    cautions: dict[str, str] = field(default_factory=dict)


class GrowingTables(ExitStack):
    """CSV files that grow chunk by chunk, and appear when the `with` block ends."""

    def __init__(self, outputs: Outputs) -> None:
        super().__init__()
        self.outputs = outputs
        self.files: dict[str, BinaryIO] = {}

    def add(self, name: str, rows: pd.DataFrame) -> None:
        is_new = name not in self.files
        if is_new:
            scratch = self.enter_context(self.outputs.writing(f"{name}.csv"))
            self.files[name] = self.enter_context(scratch.open("wb"))
        self.files[name].write(spreadsheet_csv(rows, header=is_new))


@dataclass
class PredictionJob:
    """The options are those of `predict`."""

    run: Run
    model: Ensemble
    tree: Tree
    result: Predicted
    add_to_table: Callable[[str, pd.DataFrame], None]
    reading: Reading
    outputs: Outputs | None = None
    overlays: Outputs | None = None
    classifier: Ensemble | None = None
    area: float | None = None
    region: np.ndarray | None = None
    track: bool = False
    correct: int = 0

    def image_chunks(self, only: list[str] | None = None) -> Iterator[pd.DataFrame]:
        """The readable images, a few at a time, so that memory does not grow with their number."""
        names = pd.Series(self.tree.images, dtype=str)
        ids = image_ids(names).set_axis(names)
        files = survey(self.tree.root, names if only is None else only, None).rename_axis("image").reset_index()
        self.result.unreadable += [Unreadable(row.image, row.problem) for row in files.itertuples() if row.problem]
        files = files[files["problem"] == ""].assign(id=files["image"].map(ids))
        files = with_color_bits(files, self.reading.color_bits) if len(files) else files
        for start in progress(range(0, len(files), _IMAGES_PER_CHUNK), "Predicting"):
            yield files.iloc[start : start + _IMAGES_PER_CHUNK]

    def predict(
        self, samples: pd.DataFrame, doing: str = "", on_pixels: Callable[[int, Item], None] | None = None
    ) -> pd.DataFrame:
        """Add the samples' predictions to predictions.csv, and return them."""
        table = self.model.predict(self.tree.root, samples, self.result.unreadable, doing, on_pixels)
        if len(table):
            self.add_to_table("predictions", table)
        return table

    def note_faults(self, faults: list[Fault]) -> None:
        """What has an error is left out of the predictions."""
        for fault in faults:
            if fault.severity == "error":
                cause = f"{fault.place}: {fault.message}" if fault.place else fault.message
                self.result.unreadable.append(Unreadable(fault.file, cause))
            elif str(fault) not in self.result.notes:
                self.result.notes.append(str(fault))

    def draw_labels(self, outputs: Outputs, samples: pd.DataFrame, table: pd.DataFrame, text: pd.Series) -> None:
        """Write overlays with a text for each row of `table`, on the sample's box or else on its whole image."""
        labels = pd.DataFrame({"id": table["id"], "text": text, "kind": table["predicted"]})
        marks = samples.drop(columns=["text", "kind"], errors="ignore").merge(labels, on="id")
        if "xmin" not in marks:
            marks = marks.assign(xmin=0, ymin=0, xmax=marks["width"], ymax=marks["height"])
        shortest = 1200 if "camera" in marks else 320  # px; a tray has many names to show
        images, classes = marks.drop_duplicates("image"), self.model.predictor.classes
        write_overlays(outputs, self.tree.root, images, marks, classes, shortest=shortest)
