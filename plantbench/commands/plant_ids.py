"""`plantbench track`: which plant each box of a dataset shows."""

from pathlib import Path
from typing import Any

import pandas as pd

from plantbench.errors import InputError
from plantbench.formats import read_dataset
from plantbench.outputs import OutputFile
from plantbench.samples.plants import tracked_plants
from plantbench.tables.dataset import BOX, Reading
from plantbench.tables.writing import spreadsheet_csv


def track(path: Path | str, out: Path | str | None = None, **reading: Any) -> pd.DataFrame:
    """A row for each box of a dataset with trays and dates, with the plant that it shows.

    Args:
        path: The dataset.
        out: A CSV file for the table.
        **reading: Settings of `plantbench.Reading`, such as `columns` or `date_order`.
    """
    file = OutputFile("track", out) if out else None
    dataset = read_dataset(path, Reading(**reading))
    dataset.refuse_errors()
    if dataset.boxes is None or not {"tray", "time"} <= set(dataset.images):
        raise InputError(
            f"{path}: tracking needs boxes with trays and dates, as OPPD has. For new images, use `predict --track`."
        )
    boxes = dataset.boxes.assign(**tracked_plants(dataset, dataset.boxes, None))
    table = boxes.merge(dataset.images[["image", "tray", "time"]], on="image")[
        ["image", "tray", "time", "label", *BOX, "plant", "cluster"]
    ]
    if file:
        file.write(spreadsheet_csv(table))
    return table
