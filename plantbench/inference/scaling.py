"""Bringing new photographs to the scale of a detector's training images.

A photograph of another size may show the same ground with more pixels, as when the training images are a resized
export. Or it may show more ground with the same pixels, as when they are tiles. The sizes alone cannot tell which.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from plantbench.errors import InputError
from plantbench.phenotyping.boxes import sides
from plantbench.runs.folder import Run
from plantbench.tables.dataset import BOX

Scale = str | float
_SAME_SIZE = 1.15  # Training varies the scale by more than this factor.
_SAME_COUNT = 0.25  # Below this difference, a few photographs cannot show which count is right.
_PHOTOGRAPHS_TO_TRY = 8
_MEANINGS = {"frame": "shows as much ground as a training image", "pixels": "has pixels as fine as a training image's"}


class _Trial(NamedTuple):
    """What the detector finds in a few photographs at one scale."""

    plants: int
    confidence: float  # the mean score of the counted plants
    size_error: float  # the logarithm of the factor by which their size differs from that of the training plants


class Scaling:
    """Decides once for each size of photograph.

    Args:
        run: The detector's run.
        scale: `auto`, `frame`, `pixels`, or the factor by which every photograph is resized.
        notes: What was decided is added to these.
    """

    def __init__(self, run: Run, scale: Scale, notes: list[str]) -> None:
        self.run, self.scale, self.notes = run, _checked(scale), notes
        self._chosen: dict[tuple[int, ...], str] = {}

    @cached_property
    def _training_sizes(self) -> np.ndarray:
        """(images, 2) the longer side and the shorter."""
        return -np.sort(-self.run.truth.samples[["width", "height"]].to_numpy(float))

    @cached_property
    def plant_sizes(self) -> pd.Series:
        """The size of the middle plant of each of the run's images that has any."""
        plants = self.run.truth.table.dropna(subset="label")
        return middle_sizes(plants, plants["id"])

    def zoomed(self, samples: pd.DataFrame, predict: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
        """The samples with `zoom_x` and `zoom_y`. `predict` gives the predictions table of such samples."""
        if isinstance(self.scale, float):
            return samples.assign(zoom_x=self.scale, zoom_y=self.scale)
        zooms = np.ones((len(samples), 2))
        known = np.unique(self._training_sizes, axis=0)
        for size, rows in samples.groupby(["width", "height"]).indices.items():
            is_known = (np.abs(np.log(known / sorted(size, reverse=True))) < math.log(_SAME_SIZE)).all(axis=1).any()
            if self.scale == "auto" and is_known:
                continue
            if (self._choice(samples.iloc[rows], predict) if self.scale == "auto" else self.scale) == "frame":
                zooms[rows] = self._to_frame(*size)
        return samples.assign(zoom_x=zooms[:, 0], zoom_y=zooms[:, 1])

    def _to_frame(self, width: int, height: int) -> np.ndarray:
        longer, shorter = np.median(self._training_sizes, axis=0)
        return np.array([longer / width, shorter / height] if width >= height else [shorter / width, longer / height])

    def _choice(self, samples: pd.DataFrame, predict: Callable[[pd.DataFrame], pd.DataFrame]) -> str:
        """`frame` or `pixels`, for photographs of one size. Those of nearly that size get the same answer."""
        width, height = (int(side) for side in samples[["width", "height"]].iloc[0])
        kind = tuple(sorted(round(2 * math.log2(side)) for side in (width, height)))
        if kind not in self._chosen:
            few = samples.iloc[:: math.ceil(len(samples) / _PHOTOGRAPHS_TO_TRY)]
            frame, pixels = (self._trial(few, zoom, predict) for zoom in (self._to_frame(width, height), np.ones(2)))
            longer, shorter = np.median(self._training_sizes, axis=0)
            sizes = f"is {width}×{height} px, and the training images are {longer:.0f}×{shorter:.0f}"
            choice = _likelier(frame, pixels, may_be_tiles=longer < 400)
            if choice is None:
                raise InputError(
                    f"{samples['image'].iloc[0]} {sizes}. The scale changes the count, and the photographs do not "
                    f"show which is right. Give --scale frame if one {_MEANINGS['frame']}, --scale pixels if it "
                    f"{_MEANINGS['pixels']}, or the factor to resize it by, like --scale 0.5."
                )
            self._chosen[kind] = choice
            self.notes.append(
                f"{samples['image'].iloc[0]} {sizes}. Most likely, a photograph of that size {_MEANINGS[choice]}, "
                f"so --scale {choice} was used. If not, give another --scale."
            )
        return self._chosen[kind]

    def _trial(self, few: pd.DataFrame, zoom: np.ndarray, predict: Callable[[pd.DataFrame], pd.DataFrame]) -> _Trial:
        table = predict(few.assign(zoom_x=zoom[0], zoom_y=zoom[1]))
        plants = table[table["counted"]] if len(table) else table
        if plants.empty:
            return _Trial(0, 0.0, math.inf)
        size = middle_sizes(plants, plants["id"]).median() * math.sqrt(zoom.prod())
        return _Trial(len(plants), plants["score"].mean(), abs(math.log(size / self.plant_sizes.median())))


def middle_sizes(plants: pd.DataFrame, images: pd.Series) -> pd.Series:
    """For each image, the median square root of its plants' areas."""
    return pd.Series(np.sqrt(sides(plants[BOX].to_numpy(float)).prod(axis=1)), plants.index).groupby(images).median()


def _likelier(frame: _Trial, pixels: _Trial, may_be_tiles: bool) -> str | None:
    """At the right scale, plants are as large as in training and the detector is surer. None if those disagree."""
    # Small training images are usually tiles, and others a resized export.
    if abs(frame.plants - pixels.plants) <= _SAME_COUNT * max(frame.plants, pixels.plants):
        return "pixels" if may_be_tiles else "frame"
    # Each is in units of a clear difference, and above 0 where it speaks for `frame`.
    evidence = np.array([(pixels.size_error - frame.size_error) / 0.4, (frame.confidence - pixels.confidence) / 0.04])
    if (evidence.min() < -1 and evidence.max() > 1) or abs(evidence.sum()) < 1:
        return None
    return "frame" if evidence.sum() > 0 else "pixels"


def _checked(scale: Scale) -> Scale:
    if scale in ("auto", *_MEANINGS):
        return scale
    factor = pd.to_numeric(scale, errors="coerce")
    if not 0.01 <= factor <= 8:
        raise InputError(f"--scale {scale}: give auto, frame, pixels, or a factor from 0.01 to 8.")
    return float(factor)
