"""Every metric is a function of weights on the groups: none for the score itself, resampled counts for a comparison."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from plantbench.tables.truth import Truth

RECALLS = np.linspace(0, 1, 101)  # where precision-recall curves are read, as in COCO
Measure = Callable[[np.ndarray | None], float]  # weights in the order of the sorted group names


def group_codes(table: pd.DataFrame) -> np.ndarray:
    return pd.factorize(table["group"], sort=True)[0]


def mean_of(values: np.ndarray, groups: np.ndarray, where: np.ndarray | None = None) -> Measure:
    """The mean of `values`, or NaN if there are none. `groups` holds each value's group code."""
    size, chosen = groups.max() + 1, slice(None) if where is None else where
    sums, counts = np.bincount(groups[chosen], values[chosen], size), np.bincount(groups[chosen], minlength=size)

    def measure(weights: np.ndarray | None) -> float:
        total, count = (sums.sum(), counts.sum()) if weights is None else (sums @ weights, counts @ weights)
        return float(total / count) if count else np.nan

    return measure


def aligned(truth: Truth, predictions: pd.DataFrame) -> pd.DataFrame:
    """One prediction for each row of the truth, in its order. A missing one is an error, never a smaller test."""
    return predictions.set_index("id").loc[truth.table["id"]].reset_index()


def class_codes(names: pd.Series, classes: list[str]) -> np.ndarray:
    return pd.Index(classes).get_indexer(names)
