"""The scores from which detections are counted."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from plantbench.tables.dataset import BOX
from plantbench.tables.truth import Truth

_OPTIONS = np.arange(5, 96) / 100
#: With this many validation plants, a class's threshold lies halfway between the common one and its own.
_PLANTS_FOR_HALF_WEIGHT = 20


def is_likeliest(predictions: pd.DataFrame) -> pd.Series:
    """Whether each row is its plant's best. The rows of one plant have the same box, and are ordered by score."""
    return ~predictions.duplicated(["id", *BOX]) & predictions["score"].notna()


def is_counted(predictions: pd.DataFrame, threshold: float, thresholds: Mapping[str, float]) -> pd.Series:
    """A plant is counted at most once, as its likeliest class."""
    lowest = predictions["label"].map(dict(thresholds)).astype(float).fillna(threshold)
    return is_likeliest(predictions) & (predictions["score"] >= lowest)


def counting_thresholds(truth: Truth, predictions: pd.DataFrame) -> tuple[float, dict[str, float]]:
    """The common threshold and each class's own, at which false plants make up for missed ones.

    A few plants say little, so a class's own is drawn towards the common one. For validation splits only.
    """
    found = predictions[is_likeliest(predictions)]
    plants = truth.table.dropna(subset="label").query("not crowd")["label"].value_counts()
    common = _balancing(found["score"].to_numpy(), plants.sum())
    by_class = {}
    for name, count in plants.items() if len(truth.classes) > 1 else []:
        own = _balancing(found.loc[found["label"] == name, "score"].to_numpy(), count)
        weight = count / (count + _PLANTS_FOR_HALF_WEIGHT)
        by_class[name] = round(weight * own + (1 - weight) * common, 3)
    return common, by_class


def _balancing(scores: np.ndarray, true_count: int) -> float:
    """Of the thresholds that give most nearly the true count, the middle one."""
    errors = np.abs(len(scores) - np.searchsorted(np.sort(scores), _OPTIONS) - true_count)
    best = _OPTIONS[errors == errors.min()]
    return float(best[len(best) // 2])
