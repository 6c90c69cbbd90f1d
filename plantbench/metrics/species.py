"""Species metrics. Each equals scikit-learn's of the same name."""

import numpy as np
import pandas as pd

from plantbench.metrics.measures import RECALLS, Measure, aligned, class_codes, group_codes, mean_of
from plantbench.tables.truth import Truth, probability_columns


def measures(truth: Truth, predictions: pd.DataFrame) -> dict[str, Measure]:
    predictions, groups, count = aligned(truth, predictions), group_codes(truth.table), len(truth.classes)
    true, said = (class_codes(names, truth.classes) for names in (truth.table["label"], predictions["predicted"]))

    def tallies(weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        each = np.ones(len(true)) if weights is None else weights[groups]
        return (
            np.bincount(true, each * (true == said), count),
            np.bincount(true, each, count),
            np.bincount(said, each, count),
        )

    def balanced_accuracy(weights: np.ndarray | None) -> float:
        right, present, _ = tallies(weights)
        return float(np.mean(right[present > 0] / present[present > 0]))

    def macro_f1(weights: np.ndarray | None) -> float:
        right, present, named = tallies(weights)
        either = present + named
        return float(np.mean(2 * right[either > 0] / either[either > 0]))

    found = {"accuracy": mean_of(true == said, groups)}
    if (columns := probability_columns(truth.classes))[0] in predictions:
        p = predictions[columns].to_numpy()
        own = p[np.arange(len(p)), true][:, None]
        # Among equal probabilities the later class ranks first, as in scikit-learn.
        ahead = ((p > own) | ((p == own) & (np.arange(count) > true[:, None]))).sum(axis=1)
        found["top5_recall"] = mean_of(ahead < 5, groups)
    found |= {"balanced_accuracy": balanced_accuracy, "macro_f1": macro_f1}
    if "top5_recall" in found:
        found["loss"] = mean_of(-np.log(own[:, 0].clip(1e-8)), groups)
    return found | {f"recall/{name}": mean_of(true == said, groups, true == k) for k, name in enumerate(truth.classes)}


def class_curves(truth: Truth, predictions: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each class that occurs, against the rest: the best precision at each of `RECALLS` or more."""
    predictions, curves = aligned(truth, predictions), {}
    for name, column in zip(truth.classes, probability_columns(truth.classes), strict=True):
        by_probability = np.argsort(-predictions[column].to_numpy(), kind="stable")
        right = (truth.table["label"] == name).to_numpy()[by_probability].cumsum()
        if right[-1]:
            best = np.maximum.accumulate((right / np.arange(1, len(right) + 1))[::-1])[::-1]
            curves[name] = best[np.searchsorted(right / right[-1], RECALLS)]
    return curves
