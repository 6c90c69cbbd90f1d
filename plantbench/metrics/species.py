"""Species metrics. Each equals scikit-learn's of the same name."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from plantbench.metrics.measures import RECALLS, Measure, aligned, class_codes, group_codes, mean_of, mean_of_known
from plantbench.tables.truth import Truth, probability_columns


def measures(truth: Truth, predictions: pd.DataFrame) -> dict[str, Measure]:
    predictions, groups, count = aligned(truth, predictions), group_codes(truth.table), len(truth.classes)
    true, said = (class_codes(names, truth.classes) for names in (truth.table["label"], predictions["predicted"]))

    def by_group(classes: np.ndarray, values: np.ndarray) -> csr_array:
        return csr_array((values.astype(float), (groups, classes)), (groups.max() + 1, count))

    everyone = np.ones(len(true))
    right, present, named = by_group(true, true == said), by_group(true, everyone), by_group(said, everyone)

    def mean_over_classes(top: csr_array, bottom: csr_array, weights: np.ndarray | None) -> Any:
        weights = np.ones(top.shape[0]) if weights is None else weights
        total = weights @ bottom
        return mean_of_known((weights @ top) / np.where(total > 0, total, np.nan), axis=-1)

    balanced_accuracy = partial(mean_over_classes, right, present)
    macro_f1 = partial(mean_over_classes, 2 * right, present + named)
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
