"""How sure a score or a difference is, from resampling whole groups."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import stdtr

from plantbench.errors import InputError, listed
from plantbench.files import in_threads
from plantbench.scoring import tested_parts
from plantbench.scoring.resampling import Draws, replicates_of, t_interval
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
        self.draws = Draws(truth.only(folds["id"][folds["part"] == "test"]).table)
        self.truth, self.folds, self.metric, self.groups = truth, folds, metric, self.draws.groups
        self.means: list[float] = []
        self.replicates: list[np.ndarray] = []

    def refuse_one_group(self) -> None:
        if self.groups < 2:
            raise InputError(
                "The test splits hold one group, so there is nothing to resample. Use more folds or groups."
            )

    def add(self, predictions: pd.DataFrame, source: Path) -> dict[str, float | None]:
        """Returns the entry's mean of each of the task's metrics, which share the matching with the resampling."""
        spec = SPECS[self.truth.task]

        def of_part(part: tuple[Truth, pd.DataFrame]) -> tuple[dict[str, float], np.ndarray, np.ndarray]:
            measures = spec.measures(*part)
            if self.metric not in measures:
                raise InputError(f"{source}: the metric {self.metric} needs columns that these predictions lack.")
            weights = self.draws.weights_for(part[0])
            values = replicates_of({self.metric: measures[self.metric]}, weights)[self.metric]
            measured = {name: float(measures[name](None)) for name in spec.metrics if name in measures}
            return measured, values, weights.mean(axis=1)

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

    def interval(self, entry: int) -> list[float] | None:
        return self.draws.interval(self.metric, self.means[entry], self.replicates[entry])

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
        error, freedom = self.draws.error(replicates), self.draws.freedom
        if seed_variance := _seed_variance(ours, theirs):
            # Welch and Satterthwaite's degrees of freedom, for a sum of variances that are each estimated.
            total = error**2 + sum(variance for variance, _ in seed_variance)
            spread = error**4 / freedom + sum(variance**2 / own for variance, own in seed_variance)
            error, freedom = total**0.5, total**2 / spread if spread else freedom
        p = 2 * float(stdtr(freedom, -abs(value) / max(error, 1e-12)))
        return value, t_interval(value, error, freedom), max(p, _least_p(self.groups))


def _least_p(groups: int) -> float:
    """However consistent they are, n groups all favour one of two equal models once in 2^(n-1) times."""
    return 0.5 ** min(groups - 1, 60)


def too_few_groups(groups: int) -> list[str]:
    """A warning, if no difference between two entries could be significant."""
    if _least_p(groups) < 0.05:
        return []
    return [
        f"The test split is too small to tell any two entries apart: it has {groups} group(s), and that takes six or "
        "more. Use a larger cv.test_fraction, cv=kfold, or more data."
    ]


def _seed_variance(*sides: np.ndarray) -> list[tuple[float, int]]:
    """What seeds add to the variance of a difference of means: each term, with its degrees of freedom."""
    repeated = [scores for scores in sides if len(scores) > 1]
    if len(repeated) == 1:  # The side with one seed is taken to vary as much as the other.
        return [(float(repeated[0].var(ddof=1)) * (1 / len(repeated[0]) + 1), len(repeated[0]) - 1)]
    return [(float(scores.var(ddof=1)) / len(scores), len(scores) - 1) for scores in repeated]
