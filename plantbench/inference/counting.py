"""From a detector's predictions to counted plants with their species."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.errors import InputError
from plantbench.formats.tree import Unreadable, stem
from plantbench.inference.ensemble import Ensemble
from plantbench.phenotyping.census import inside, one_species_each
from plantbench.samples.plants import tracked_plants
from plantbench.tables.dataset import BOX, Dataset
from plantbench.tables.times import time_in_name, time_pattern
from plantbench.tables.truth import probability_columns


@dataclass
class Counting:
    """Species come from the `classifier`'s look at each cut-out, or without one from the detector."""

    root: Path
    species: list[str]
    classifier: Ensemble | None
    region: np.ndarray | None
    failures: list[Unreadable] = field(default_factory=list)

    def plants(self, images: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
        """The counted detections: `image`, box, `score`, `species`, and the evidence for each species."""
        plants = predictions.loc[predictions["counted"], ["image", *BOX, "score", "label"]].rename(
            columns={"label": "species"}
        )
        plants = (plants if self.region is None else plants[inside(plants, self.region)]).reset_index(drop=True)
        columns = probability_columns(self.species)
        if self.classifier is None or plants.empty:
            votes = (plants["species"].to_numpy(object)[:, None] == np.array(self.species, object)) * plants[
                ["score"]
            ].to_numpy()
            return plants.join(pd.DataFrame(votes, columns=columns))
        samples = plants.merge(images[["image", "width", "height"]], on="image", how="left").assign(id=plants.index)
        named = self.classifier.predict(self.root, samples, self.failures).set_index("id")
        return plants.assign(species=named["predicted"]).join(named[columns])

    def tracked(self, images: pd.DataFrame, plants: pd.DataFrame) -> pd.DataFrame:
        """With a `plant` id, and one species for each plant from all its views."""
        ids = tracked_plants(Dataset(self.root, "", images), plants, None)
        evidence = plants[probability_columns(self.species)].to_numpy()
        return plants.assign(plant=ids, species=one_species_each(ids, evidence, self.species))


def trays_and_times(names: pd.Series, time_format: str | None) -> pd.DataFrame:
    """Images are of one tray if their folders, and their names up to the time, are the same."""
    times = [time_in_name(stem(name), time_format) for name in names]
    if None in times:
        raise InputError(
            f"{names.iloc[times.index(None)]}: tracking needs a time in every name, "
            "like 2022-04-03_14-30, or --time-format."
        )
    from_the_time = re.compile(time_pattern(time_format).pattern + "[^/]*$")
    trays = [from_the_time.sub("", name).rstrip("_-. /") or "tray" for name in names]
    return pd.DataFrame({"tray": trays, "time": times}, index=names.index)
