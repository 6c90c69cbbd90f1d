"""Drawing whole groups with replacement, and what that says about a score."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from plantbench.metrics.measures import Measure
from plantbench.metrics.names import is_fraction, within_limits
from plantbench.tables.truth import Truth

_CELLS = 2**22  # of the weights that are in memory at once


class Draws:
    """How often each test group is drawn, in each of the resamplings.

    Args:
        tested: The rows of the truth that are tested.
    """

    def __init__(self, tested: pd.DataFrame) -> None:
        sizes = tested.groupby("group").size()
        self.names, self.groups = sizes.index, len(sizes)
        # Fewer, where some groups are much larger than others.
        self.effective_groups = float(sizes.sum() ** 2 / (sizes**2).sum())
        self.freedom = max(self.effective_groups - 1, 1)
        count, generator = 250 if len(tested) > 10_000 else 1000, np.random.default_rng(0)
        draws = (generator.integers(len(sizes), size=len(sizes)) for _ in range(count))
        self.counts = np.array([np.bincount(draw, minlength=len(sizes)) for draw in draws], np.int16)

    def weights_for(self, part: Truth) -> np.ndarray:
        """(resamplings, the part's groups in sorted order)."""
        return self.counts[:, self.names.get_indexer(sorted(part.table["group"].unique()))]

    def error(self, replicates: np.ndarray) -> float:
        """The standard error. The plain bootstrap is too sure of itself on few groups."""
        return float(np.nanstd(replicates, ddof=1) * np.sqrt((self.freedom + 1) / self.freedom))

    def interval(
        self, metric: str, value: float, replicates: np.ndarray, groups: int | None = None
    ) -> list[float] | None:
        """A score's 95% interval. `groups` is how many of them bear on this metric, if not all do."""
        groups = self.groups if groups is None else groups
        if groups < 2 or np.isfinite(replicates).sum() < 2:
            return None
        if is_fraction(metric) and value in (0, 1):
            # Resampling cannot show how a perfect score varies. So many groups could all go one way by chance.
            reach = 1 - 0.025 ** (1 / min(groups, self.effective_groups))
            return within_limits(metric, [value - reach, value + reach])
        if self.error(replicates) < 1e-12:  # Groups that agree exactly show no certainty.
            return None
        # Rounded, since the last digits depend on how many threads share a product of matrices.
        return within_limits(metric, [round(end, 9) for end in t_interval(value, self.error(replicates), self.freedom)])


def t_interval(value: float, error: float, freedom: float) -> list[float]:
    half = float(stdtrit(freedom, 0.975)) * error
    return [float(value) - half, float(value) + half]


def replicates_of(measures: Mapping[str, Measure], weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each metric under each resampling. All get the same array of weights, so that they can share their work."""
    step, found = max(1, _CELLS // weights.shape[1]), []
    for start in range(0, len(weights), step):
        some = weights[start : start + step].astype(float)
        found.append({name: measure(some) for name, measure in measures.items()})
    return {name: np.concatenate([values[name] for values in found]) for name in measures}


def intervals_of_one_split(
    truth: Truth, measures: Mapping[str, Measure], scores: Mapping[str, float | None]
) -> dict[str, list[float] | None]:
    if truth.table["group"].nunique() < 2:
        return {}
    draws, groups_of_class = Draws(truth.table), truth.table.groupby("label")["group"].nunique()
    replicates, intervals = replicates_of(measures, draws.weights_for(truth)), {}
    for name, value in scores.items():
        kind, _, detail = name.partition("/")
        if value is not None:
            groups = int(groups_of_class[detail]) if kind in ("ap", "recall") and detail else None
            intervals[name] = draws.interval(name, value, replicates[name], groups)
    return intervals
