"""Plants per square metre in one treatment of a trial, with plots as the replicates.

A table of photographs has `plot`, `area`, the model's `count` and, where a person counted too, `checked`.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

_UNSEEN_PLANTS = 3  # Where none were seen, up to this many could have been expected, at 95%.


class Estimate(NamedTuple):
    """A mean with its variance and degrees of freedom. With none of those, there is no interval."""

    value: float
    variance: float
    freedom: float

    @property
    def margin(self) -> float:
        return _t(self.freedom) * math.sqrt(self.variance)

    @property
    def interval(self) -> tuple[float, float]:
        """95%. Plants come in patches, so the upper end lies further out, as it would on a square-root scale."""
        if self.freedom < 1:
            return math.nan, math.nan
        skew = self.margin**2 / (4 * max(self.value, self.margin)) if self.value else 0
        return max(self.value - self.margin, 0), self.value + self.margin + skew


def _t(freedom: float) -> float:
    return float(stdtrit(freedom, 0.975))


def by_plot(photographs: pd.DataFrame, column: str) -> pd.Series:
    """Each plot's plants per square metre, over its photographs that have a value in `column`."""
    sums = photographs.dropna(subset=column).groupby("plot")[[column, "area"]].sum()
    return sums[column] / sums["area"]


def as_counted(photographs: pd.DataFrame, column: str = "count") -> Estimate:
    """The mean over plots, taking the counts to be right."""
    plots = by_plot(photographs, column)
    area = photographs.dropna(subset=column)["area"].sum()
    return _no_surer_than_chance(Estimate(plots.mean(), plots.var() / len(plots), len(plots) - 1), area, area)


def corrected(photographs: pd.DataFrame) -> Estimate:
    """The model's mean, plus its mean error in the checked photographs (Angelopoulos et al., 2023).

    If those are a random sample, this is unbiased whatever the model does. A better model gives a narrower interval.
    """
    counted = by_plot(photographs, "count")
    errors = by_plot(photographs.assign(error=photographs["checked"] - photographs["count"]), "error")
    plots, checked_plots = len(counted), len(errors)
    value = max(counted.mean() + errors.mean(), 0)
    if checked_plots < 2:
        return Estimate(value, math.nan, 0)
    beside = counted[errors.index]
    covariance = errors.cov(beside) * counted.std() / beside.std() if beside.std() else 0
    from_counts, from_errors = counted.var() / plots, errors.var() / checked_plots
    variance = max(from_counts + from_errors + 2 * covariance / plots, 0)
    freedom = float(checked_plots - 1)
    if variance:  # Satterthwaite's approximation
        mixed = (from_counts + from_errors) ** 2 / (from_counts**2 / (plots - 1) + from_errors**2 / freedom)
        freedom = min(max(mixed, freedom), plots - 1)
    checked_area = photographs.dropna(subset="checked")["area"].sum()
    return _no_surer_than_chance(Estimate(value, variance, freedom), photographs["area"].sum(), checked_area)


def _no_surer_than_chance(estimate: Estimate, area: float, checked_area: float) -> Estimate:
    """A few plots can agree by luck, and all agree at 0. Plants that were scattered at random would vary this much."""
    if estimate.freedom < 1:
        return estimate
    unseen = (_UNSEEN_PLANTS / checked_area / _t(estimate.freedom)) ** 2
    scattered = estimate.value / area * (_t(math.inf) / _t(estimate.freedom)) ** 2
    return estimate._replace(variance=max(estimate.variance, unseen, scattered))


def percent_of(treated: Estimate, control: Estimate) -> tuple[float, float, float]:
    """The ratio in percent, and Fieller's 95% interval. That has no upper end if the control could be 0."""
    if not control.value > 0:
        return math.nan, math.nan, math.nan
    ratio = treated.value / control.value
    if min(treated.freedom, control.freedom) < 1:
        return 100 * ratio, math.nan, math.nan
    parts = np.array([treated.variance, ratio**2 * control.variance])
    t = _t(parts.sum() ** 2 / (parts**2 / (treated.freedom, control.freedom)).sum())
    doubt = t**2 * control.variance / control.value**2
    if doubt >= 1:
        return 100 * ratio, 0.0, math.nan
    half = t / control.value * math.sqrt(parts[0] * (1 - doubt) + parts[1])
    return 100 * ratio, 100 * max(ratio - half, 0) / (1 - doubt), 100 * (ratio + half) / (1 - doubt)
