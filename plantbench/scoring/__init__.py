"""Truth + predictions → scores. Every figure that plantbench reports comes through here."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from plantbench.errors import InputError
from plantbench.files import in_threads
from plantbench.specs import SPECS
from plantbench.tables.truth import Truth, among

#: What the name of a metric of the user's begins with. Its unit is unknown, so it is shown as it is.
OWN = "own/"


def is_fraction(metric: str) -> bool:
    """Fractions are shown as percentages, and higher is better. For the others, nearer to 0 is better."""
    return metric.split("/")[0] not in ("loss", "count_mae", "count_bias", "onset_mae_hours", "own")


def shown(metric: str, value: float | None, sign: str = "") -> str:
    if value is None or np.isnan(value):
        return "–"
    return f"{100 * value:{sign}.2f}" if is_fraction(metric) else f"{value:{sign}.3f}"


def score_part(truth: Truth, predictions: pd.DataFrame, reference: bool = False) -> dict[str, float | None]:
    """The metrics of one test or validation split; None where one is undefined, like the recall of an absent class."""
    measures = SPECS[truth.task].measures(truth, predictions, reference)
    values = {name: measure(None) for name, measure in measures.items()}
    return {name: None if np.isnan(value) else value for name, value in values.items()}


def own_score(metric: Callable[..., Any], name: str, truth: Truth, predictions: pd.DataFrame) -> float | None:
    """A user's metric. It gets copies of the tables, so that it cannot change what is scored and stored."""
    value = metric(truth.table.copy(), predictions.copy())
    try:
        return float(value) if np.isfinite(float(value)) else None
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"The metric {name} must return one number, but gave a {type(value).__name__}.") from error


def tested_parts(truth: Truth, folds: pd.DataFrame, predictions: pd.DataFrame) -> Iterator[tuple[Truth, pd.DataFrame]]:
    """The truth and the predictions of each fold that has predictions."""
    tests = folds[folds["part"] == "test"]
    for fold, rows in predictions.groupby("fold"):
        yield truth.only(tests["id"][tests["fold"] == fold]), rows


def score_folds(
    truth: Truth, folds: pd.DataFrame, predictions: pd.DataFrame, reference: bool = False
) -> dict[str, Any]:
    """The contents of `scores.json`."""
    planned, independent = folds["fold"][folds["part"] == "test"].nunique(), independent_folds(folds)
    # Parts are not scored in threads under `reference`, which redirects the process's standard output.
    each = list(
        (map if reference else in_threads)(
            lambda part: score_part(part[0], part[1], reference), tested_parts(truth, folds, predictions)
        )
    )
    names = dict.fromkeys(name for scores in each for name in scores)
    return {
        "task": truth.task,
        "complete": len(each) == planned,
        "folds_finished": sorted(map(int, predictions["fold"].unique())),
        "folds_planned": int(planned),
        "metrics": {name: over_folds([scores.get(name) for scores in each], independent) for name in names},
    }


def independent_folds(folds: pd.DataFrame) -> int | None:
    """The folds of one repeat of k-fold. Testing the same samples again says no more about new ones.

    It is None for repeats of a single holdout split, whose interval is that of their seeds.
    """
    tests = folds[folds["part"] == "test"]
    count = tests["fold"].nunique() * tests["id"].nunique() // max(len(tests), 1)
    return count if count > 1 else None


def over_folds(values: list[float | None], independent: int | None = None) -> dict[str, Any]:
    """The interval counts at most `independent` of the folds as separate evidence."""
    known = np.array([value for value in values if value is not None])
    summary = {"mean": float(known.mean()) if len(known) else None, "std": None, "ci95": None, "folds": values}
    if len(known) > 1:
        std = float(known.std(ddof=1))
        count = min(len(known), independent or len(known))
        half = float(stdtrit(count - 1, 0.975)) * std / count**0.5
        summary |= {"std": std, "ci95": [float(known.mean()) - half, float(known.mean()) + half]}
    return summary


def has_labels(truth: Truth, ids: pd.Series) -> bool:
    """False for the test split of a hidden benchmark."""
    return "hidden" not in truth.table or not truth.table["hidden"][among(truth.table["id"], ids)].any()
