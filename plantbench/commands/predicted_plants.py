"""Reading back what `predict` wrote for a detector."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.errors import InputError
from plantbench.phenotyping.census import inside
from plantbench.tables.dataset import BOX
from plantbench.tables.sheets import read_sheet


@dataclass
class PredictedPlants:
    """
    Attributes:
        photographs: By image: `width`, `height`, and the `area` and `region` that `predict` was given.
        counts: A row for each image, and a column for each species.
        cautions: For each species whose count the tests do not support, what they showed.
    """

    folder: Path
    photographs: pd.DataFrame
    counts: pd.DataFrame
    cautions: dict[str, str]

    @classmethod
    def read(cls, path: Path) -> PredictedPlants:
        folder = path.parent if path.is_file() else path
        if not (folder / "photographs.csv").is_file():
            raise InputError(f"{folder} has no photographs.csv. Give the folder that `predict` wrote for a detector.")
        columns = ("image", "width", "height", "area", "region", "unlike_training")
        sheet = read_sheet(folder / "photographs.csv", dict.fromkeys(columns, ()))
        numbers = {name: sheet.numbers(name, blank=name == "area") for name in ("width", "height", "area")}
        sheet.refuse(sheet.cells["image"].duplicated(), "image", "is listed twice. Run `predict` again.")
        photographs = sheet.cells.assign(**numbers).set_index("image").sort_index()

        sheet = read_sheet(folder / "census.csv", dict.fromkeys(("image", "species", "count"), ()), {"caution": ()})
        rows = sheet.cells.assign(count=sheet.numbers("count"))
        sheet.refuse(rows.duplicated(["image", "species"]), "image", "has two counts of one species.")
        counts = rows.pivot(index="image", columns="species", values="count")
        if not counts.index.equals(photographs.index) or counts.isna().any(axis=None):
            raise InputError(f"{folder}: census.csv and photographs.csv no longer fit each other. Run `predict` again.")
        cautioned = rows[rows["caution"] != ""] if "caution" in sheet else rows[:0].assign(caution="")
        return cls(folder, photographs, counts, dict(zip(cautioned["species"], cautioned["caution"], strict=True)))

    def counts_within(self, quadrats: dict[str, np.ndarray]) -> pd.DataFrame:
        """`counts`, but for these images only of the plants whose centre is inside their quadrat."""
        counts = self.counts.astype(float)
        for image, corners in quadrats.items():
            own = self.photographs.loc[image]
            if own["region"]:
                raise InputError(f"{self.folder} was counted within --region. Predict without it to give quadrats.")
            if corners.min() < 0 or (corners.max(axis=0) > (own["width"], own["height"])).any():
                raise InputError(
                    f"{image}: its quadrat reaches outside this {own['width']:g}×{own['height']:g} photograph. "
                    "Give its corners in pixels of the original."
                )
        if not counts.loc[list(quadrats)].any(axis=None):
            return counts
        sheet = read_sheet(self.folder / "plants.csv", dict.fromkeys(("image", "species", *BOX), ()))
        plants = sheet.cells.assign(**{side: sheet.numbers(side) for side in BOX})
        for image, own in plants[plants["image"].isin(list(quadrats))].groupby("image"):
            within = own["species"][inside(own, quadrats[image])]
            counts.loc[image] = within.value_counts().reindex(counts.columns, fill_value=0)
        return counts
