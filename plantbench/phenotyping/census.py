"""Counting plants by image and species."""

import cv2
import numpy as np
import pandas as pd

from plantbench.phenotyping.boxes import centres
from plantbench.tables.dataset import BOX


def inside(plants: pd.DataFrame, region: np.ndarray) -> np.ndarray:
    """Whether each plant's centre is in the polygon."""
    outline = region.astype(np.float32)
    return np.array(
        [cv2.pointPolygonTest(outline, point, False) >= 0 for point in centres(plants[BOX].to_numpy()).tolist()], bool
    )


def census(plants: pd.DataFrame, images: pd.Series, species: list[str], area: float | None) -> pd.DataFrame:
    """A row for every image and species, zeros included. `area` is in square metres."""
    every = pd.MultiIndex.from_product([images, species], names=["image", "species"])
    counts = plants.groupby(["image", "species"]).size().reindex(every, fill_value=0).reset_index(name="count")
    return counts.assign(per_m2=counts["count"] / area) if area else counts


def one_species_each(plants: pd.Series, evidence: np.ndarray, species: list[str]) -> np.ndarray:
    """For each view of a plant, the species with the most of the (views, species) evidence over all its views."""
    totals = pd.DataFrame(evidence).groupby(plants.to_numpy()).transform("sum")
    return np.array(species)[totals.to_numpy().argmax(axis=1)]
