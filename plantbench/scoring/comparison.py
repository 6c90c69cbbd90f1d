"""How sure a score or a difference is, from resampling whole groups."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from plantbench.errors import InputError, listed
from plantbench.files import in_threads
from plantbench.scoring import tested_parts
from plantbench.specs import SPECS
from plantbench.tables.truth import Truth

COVERS = (
    "Intervals and p-values come from resampling whole groups of the test splits. They cover which plants, trays or "
    "pots were tested, and not how a model varies with its seed or its training data."
)


class Resampled:
    """Entries' mean over folds, as measured and under the same resamplings of the groups.

    Entries are added one by one and their predictions are not kept, so memory does not grow with a leaderboard.
    """

    def __init__(self, truth: Truth, folds: pd.DataFrame, metric: str) -> None:
        if metric not in SPECS[truth.task].metrics:
            raise InputError(f"The metric {metric} is not one of {listed(SPECS[truth.task].metrics, 20)}.")
        sizes = truth.only(folds["id"][folds["part"] == "test"]).table.groupby("group").size()
        if len(sizes) < 2:
            raise InputError(
                "The test splits hold one group, so there is nothing to resample. Use more folds or groups."
            )
        self.truth, self.folds, self.metric, self.names, self.groups = truth, folds, metric, sizes.index, len(sizes)
        # Fewer, where some groups are much larger than others.
        self.effective_groups = float(sizes.sum() ** 2 / (sizes**2).sum())
        count, generator = 250 if len(truth.table) > 50_000 else 1000, np.random.default_rng(0)
        self.draws = np.array(
            [np.bincount(generator.integers(len(sizes), size=len(sizes)), minlength=len(sizes)) for _ in range(count)],
            np.int16,
        )
        self.means: list[float] = []
        self.replicates: list[np.ndarray] = []

    def add(self, predictions: pd.DataFrame, source: Path) -> dict[str, float | None]:
        """Returns the entry's mean of each of the task's metrics, which share the matching with the resampling."""
        spec = SPECS[self.truth.task]

        def of_part(part: tuple[Truth, pd.DataFrame]) -> tuple[dict[str, float], np.ndarray, np.ndarray]:
            measures = spec.measures(*part)
            if self.metric not in measures:
                raise InputError(f"{source}: the metric {self.metric} needs columns that these predictions lack.")
            weights = self.draws[:, self.names.get_indexer(sorted(part[0].table["group"].unique()))]
            values = [measures[self.metric](row.astype(float)) if row.any() else np.nan for row in weights]
            measured = {name: measures[name](None) for name in spec.metrics if name in measures}
            return measured, np.array(values), weights.mean(axis=1)

        measured, values, drawn = zip(
            *in_threads(of_part, tested_parts(self.truth, self.folds, predictions)), strict=True
        )
        means = pd.DataFrame(measured, columns=spec.metrics, dtype=float).mean()
        # A fold counts as often as its groups were drawn; otherwise a fold of one group would never vary.
        times = np.where(np.isnan(values), 0, drawn)
        self.means.append(float(means[self.metric]))
        with np.errstate(invalid="ignore"):
            self.replicates.append(np.nansum(times * values, axis=0) / times.sum(axis=0))
        return {name: None if np.isnan(mean) else mean for name, mean in means.to_dict().items()}

    def _error(self, replicates: np.ndarray) -> tuple[float, float]:
        """The standard error and its degrees of freedom. The plain bootstrap is too sure of itself on few groups."""
        freedom = max(self.effective_groups - 1, 1)
        return float(np.nanstd(replicates, ddof=1) * np.sqrt((freedom + 1) / freedom)), freedom

    def interval(self, entry: int) -> list[float]:
        return _interval(self.means[entry], *self._error(self.replicates[entry]))

    def difference(self, entry: int | list[int], baseline: int | list[int]) -> tuple[float, list[float], float]:
        """Entry minus baseline, its 95% interval, and the two-sided p-value.

        Either may be a list of entries that differ only in their seed. Their mean is then compared, and the interval
        also covers how they vary.
        """
        entries, baselines = np.atleast_1d(entry), np.atleast_1d(baseline)
        ours, theirs = np.array(self.means)[entries], np.array(self.means)[baselines]
        value = float(ours.mean() - theirs.mean())
        by_entry = np.array(self.replicates)
        replicates = by_entry[entries].mean(axis=0) - by_entry[baselines].mean(axis=0)
        error, freedom = self._error(replicates)
        if seed_variance := _seed_variance(ours, theirs):
            # Welch and Satterthwaite's degrees of freedom, for a sum of variances that are each estimated.
            total = error**2 + sum(variance for variance, _ in seed_variance)
            spread = error**4 / freedom + sum(variance**2 / own for variance, own in seed_variance)
            error, freedom = total**0.5, total**2 / spread if spread else freedom
        p = 2 * float(stdtr(freedom, -abs(value) / max(error, 1e-12)))
        # However consistent they are, n groups all favour one of two equal models once in 2^(n-1) times.
        return value, _interval(value, error, freedom), max(p, 0.5 ** min(self.groups - 1, 60))


def _interval(value: float, error: float, freedom: float) -> list[float]:
    half = float(stdtrit(freedom, 0.975)) * error
    return [float(value) - half, float(value) + half]


def _seed_variance(*sides: np.ndarray) -> list[tuple[float, int]]:
    """What seeds add to the variance of a difference of means: each term, with its degrees of freedom."""
    repeated = [scores for scores in sides if len(scores) > 1]
    if len(repeated) == 1:  # The side with one seed is taken to vary as much as the other.
        return [(float(repeated[0].var(ddof=1)) * (1 / len(repeated[0]) + 1), len(repeated[0]) - 1)]
    return [(float(scores.var(ddof=1)) / len(scores), len(scores) - 1) for scores in repeated]
