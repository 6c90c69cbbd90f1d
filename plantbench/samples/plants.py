"""Plant ids for a dataset that has trays and dates."""

from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.files import digest
from plantbench.formats.images import BLACK, color_of_row
from plantbench.formats.survey import remembered
from plantbench.tables.dataset import Dataset


def tracked_plants(dataset: Dataset, boxes: pd.DataFrame, cache: Path | None) -> pd.DataFrame:
    """Each box's `plant`, and the `cluster` of plants that it cannot be told apart from."""
    from plantbench.phenotyping.tracking import track_plants, tray_corners  # scipy.optimize is slow to import

    images = dataset.images.set_index("image", drop=False)

    def corners(name: str) -> list[list[float]]:
        scale = 2.0 ** -np.clip(int(np.log2(images["width"][name] / 512)), 0, 3)
        return (tray_corners(color_of_row(dataset.root, images.loc[name], scale).max(axis=2) > BLACK) / scale).tolist()

    store = cache / "corners" / f"{digest(dataset.root.resolve())}.json" if cache else None
    found = remembered(store, images["digest"].to_dict(), corners, "Finding trays")
    return track_plants(dataset.images, boxes, dict(zip(images.index, map(np.array, found), strict=True)))
