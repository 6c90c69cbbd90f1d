"""Every metric is a function of weights on the groups: none for the score itself, resampled counts for a comparison."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from plantbench.tables.truth import Truth

RECALLS = np.linspace(0, 1, 101)  # where precision-recall curves are read, as in COCO
#: None gives the score. (resamplings, groups) weights, in the order of the sorted names, give one for each resampling.
Measure = Callable[[np.ndarray | None], Any]


def group_codes(table: pd.DataFrame) -> np.ndarray:
    return pd.factorize(table["group"], sort=True)[0]


def mean_of(values: np.ndarray, groups: np.ndarray, where: np.ndarray | None = None) -> Measure:
    """The mean of `values`, or NaN if there are none. `groups` holds each value's group code."""
    size, chosen = groups.max() + 1, slice(None) if where is None else where
    sums, counts = np.bincount(groups[chosen], values[chosen], size), np.bincount(groups[chosen], minlength=size)

    return ratio_of(sums, counts)


def ratio_of(sums: np.ndarray, counts: np.ndarray) -> Measure:
    """From each group's numerator and denominator."""

    def measure(weights: np.ndarray | None) -> Any:
        total, count = (sums.sum(), counts.sum()) if weights is None else (weights @ sums, weights @ counts)
        return total / np.where(count > 0, count, np.nan)

    return measure


def mean_of_known(values: np.ndarray, axis: int | tuple[int, ...]) -> Any:
    """`nanmean`, without its warning where all are NaN."""
    count = (~np.isnan(values)).sum(axis=axis)
    return np.nansum(values, axis=axis) / np.where(count > 0, count, np.nan)


def values_of(measures: dict[str, Measure]) -> dict[str, float | None]:
    """None where a metric is undefined, like the recall of an absent class."""
    values = {name: float(measure(None)) for name, measure in measures.items()}
    return {name: None if np.isnan(value) else value for name, value in values.items()}


def aligned(truth: Truth, predictions: pd.DataFrame) -> pd.DataFrame:
    """One prediction for each row of the truth, in its order. A missing one is an error, never a smaller test."""
    return predictions.set_index("id").loc[truth.table["id"]].reset_index()


def class_codes(names: pd.Series, classes: list[str]) -> np.ndarray:
    return pd.Index(classes).get_indexer(names)
