"""From a detector's predictions to counted plants with their species."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.errors import InputError
from plantbench.formats.frame_times import NO_TIME, frame_times
from plantbench.formats.reading import Unreadable
from plantbench.formats.tree import Tree
from plantbench.inference.ensemble import Ensemble
from plantbench.phenotyping.census import inside, one_species_each
from plantbench.samples.plants import tracked_plants
from plantbench.tables.dataset import BOX, Dataset, Reading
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
        samples = plants.merge(
            images.filter(["image", "width", "height", "color_bits"]), on="image", how="left"
        ).assign(id=plants.index)
        named = self.classifier.predict(self.root, samples, self.failures).set_index("id")
        return plants.assign(species=named["predicted"]).join(named[columns])

    def tracked(self, images: pd.DataFrame, plants: pd.DataFrame) -> pd.DataFrame:
        """With a `plant` id, and one species for each plant from all its views."""
        ids = tracked_plants(Dataset(self.root, "", images), plants, None)["plant"]
        evidence = plants[probability_columns(self.species)].to_numpy()
        return plants.assign(plant=ids, species=one_species_each(ids, evidence, self.species))


def trays_and_times(tree: Tree, settings: Reading) -> pd.DataFrame:
    """Images are of one tray if their folders, and their names up to the time or number, are the same."""
    taken = frame_times(tree, {name: name for name in tree.images}, settings)
    if untimed := [name for name in tree.images if name not in taken]:
        raise InputError(f"{untimed[0]}: tracking needs a time for every image, but {NO_TIME}")
    rows = [(series.rstrip("_-. /") or "tray", time) for time, series in taken.values()]
    return pd.DataFrame(rows, index=list(taken), columns=["tray", "time"])
