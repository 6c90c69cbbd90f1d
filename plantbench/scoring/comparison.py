"""How sure a score or a difference is, from resampling whole groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from plantbench.errors import InputError, listed
from plantbench.files import in_threads
from plantbench.scoring import TASKS, tested_parts
from plantbench.tables.truth import Truth

COVERS = (
    "Intervals and p-values come from resampling whole groups of the test parts. They cover which plants, trays or "
    "pots were tested, and not how a model varies with its seed or its training data."
)


@dataclass
class Resampled:
    """Several entries' mean over folds, as measured and under the same resamplings of the groups."""

    means: np.ndarray  # (entries)
    replicates: np.ndarray  # (entries, replicates)
    groups: int
    effective_groups: float  # fewer, where some groups are much larger than others

    def _error(self, replicates: np.ndarray) -> tuple[float, float]:
        """The standard error and its degrees of freedom. The plain bootstrap is too sure of itself on few groups."""
        freedom = max(self.effective_groups - 1, 1)
        return float(np.nanstd(replicates, ddof=1) * np.sqrt((freedom + 1) / freedom)), freedom

    def _interval(self, value: float, replicates: np.ndarray) -> list[float]:
        error, freedom = self._error(replicates)
        half = float(stdtrit(freedom, 0.975)) * error
        return [float(value) - half, float(value) + half]

    def interval(self, entry: int) -> list[float]:
        return self._interval(self.means[entry], self.replicates[entry])

    def difference(self, entry: int, baseline: int) -> tuple[float, list[float], float]:
        """Entry minus baseline, its 95% interval, and the two-sided p-value."""
        value = float(self.means[entry] - self.means[baseline])
        replicates = self.replicates[entry] - self.replicates[baseline]
        error, freedom = self._error(replicates)
        p = 2 * float(stdtr(freedom, -abs(value) / max(error, 1e-12)))
        # However consistent they are, n groups all favour one of two equal models once in 2^(n-1) times.
        return value, self._interval(value, replicates), max(p, 0.5 ** min(self.groups - 1, 60))


def resample(truth: Truth, folds: pd.DataFrame, entries: list[pd.DataFrame], metric: str) -> Resampled:
    sizes = truth.only(folds["id"][folds["part"] == "test"]).table.groupby("group").size()
    if len(sizes) < 2:
        raise InputError("The test parts hold one group, so there is nothing to resample. Use more folds or groups.")
    count, generator = 250 if len(truth.table) > 50_000 else 1000, np.random.default_rng(0)
    draws = np.array(
        [np.bincount(generator.integers(len(sizes), size=len(sizes)), minlength=len(sizes)) for _ in range(count)],
        np.int16,
    )

    def of_part(part: tuple[Truth, pd.DataFrame]) -> tuple[float, np.ndarray, np.ndarray]:
        measures = TASKS[truth.task].measures(*part)
        if metric not in TASKS[truth.task].metrics or metric not in measures:
            known = [name for name in TASKS[truth.task].metrics if name in measures]
            raise InputError(f"The metric {metric} is not one that every entry has: {listed(known, 20)}.")
        weights = draws[:, sizes.index.get_indexer(sorted(part[0].table["group"].unique()))]
        values = [measures[metric](row.astype(float)) if row.any() else np.nan for row in weights]
        return measures[metric](None), np.array(values), weights.mean(axis=1)

    means, replicates = [], []
    for predictions in entries:
        measured, values, drawn = map(
            np.array, zip(*in_threads(of_part, tested_parts(truth, folds, predictions)), strict=True)
        )
        # A fold counts as often as its groups were drawn; otherwise a fold of one group would never vary.
        drawn = np.where(np.isnan(values), 0, drawn)
        means.append(np.nanmean(measured))
        with np.errstate(invalid="ignore"):
            replicates.append(np.nansum(values * drawn, axis=0) / drawn.sum(axis=0))
    return Resampled(np.array(means), np.array(replicates), len(sizes), float(sizes.sum() ** 2 / (sizes**2).sum()))
