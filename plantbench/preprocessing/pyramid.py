"""How plants of every size are brought into the range that one small network handles."""

from dataclasses import dataclass

import numpy as np

from plantbench.phenotyping.boxes import sides

STEP = 3  # each level is this many times smaller than the one before


@dataclass(frozen=True)
class Pyramid:
    """Level k sees the scene at `STEP ** -k`, and finds the plants whose longer side is at most `reach` there."""

    crop: int
    levels: int

    @property
    def reach(self) -> float:
        return self.crop * 5 / 8

    def level_of(self, longer_sides: np.ndarray) -> np.ndarray:
        return np.ceil(np.log(longer_sides / self.reach) / np.log(STEP)).clip(0, self.levels - 1).astype(int)

    def span(self, level: int, slack: float) -> tuple[float, float]:
        """The longer sides, in the level's own pixels, of the plants that it finds. Neighbours overlap by `slack`."""
        return self.reach / STEP / slack if level else 0, self.reach * slack if level < self.levels - 1 else np.inf


def fit_pyramid(boxes: np.ndarray, crop: int, plant_px: float, enlarge: float = 1.0) -> tuple[float, Pyramid]:
    """The scale at which nine plants in ten are about `plant_px` or larger, and the levels that the largest needs.

    The scale moves in steps of √2, so that the folds of one dataset nearly always share a cache. It is at most
    `enlarge`.
    """
    small = np.quantile(np.sqrt(sides(boxes).prod(axis=1)), 0.1)
    scale = float(min(enlarge, 2 ** (round(2 * np.log2(plant_px / small)) / 2)))
    levels = 1 + max(0, int(np.ceil(np.log(sides(boxes).max() * scale / crop) / np.log(STEP))))
    return scale, Pyramid(crop, levels)
