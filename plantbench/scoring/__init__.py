"""Truth + predictions → scores. Every figure that plantbench reports comes through here."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from plantbench.errors import InputError
from plantbench.files import in_threads
from plantbench.metrics.measures import values_of
from plantbench.metrics.names import is_fraction, within_limits
from plantbench.scoring.resampling import intervals_of_one_split, t_interval
from plantbench.specs import SPECS
from plantbench.tables.truth import Truth, among

#: What the name of a metric of the user's begins with. Its unit is unknown, so it is shown as it is.
OWN = "own/"


def shown(metric: str, value: float | None, sign: str = "") -> str:
    if value is None or np.isnan(value):
        return "–"
    return f"{100 * value:{sign}z.2f}" if is_fraction(metric) else f"{value:{sign}z.3f}"


def score_part(truth: Truth, predictions: pd.DataFrame, reference: bool = False) -> dict[str, float | None]:
    """The metrics of one test or validation split; None where one is undefined, like the recall of an absent class."""
    return values_of(SPECS[truth.task].measures(truth, predictions, reference))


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
    finished = sorted(map(int, predictions["fold"].unique()))
    scores = score_splits(truth.task, tested_parts(truth, folds, predictions), len(finished), independent, reference)
    about = {"task": truth.task, "complete": len(finished) == planned}
    about |= {"folds_finished": finished, "folds_planned": int(planned)}
    return about | scores | {"baselines": baselines_over_folds(truth, folds, finished)}


def score_splits(
    task: str,
    splits: Iterable[tuple[Truth, pd.DataFrame]],
    count: int,
    independent: int | None = None,
    reference: bool = False,
) -> dict[str, Any]:
    """The `metrics` over `count` test splits, and the task's tallies. One split gets its intervals from its groups."""

    def score(split: tuple[Truth, pd.DataFrame]) -> tuple[dict[str, float | None], dict[str, Any], dict[str, Any]]:
        measures = SPECS[task].measures(*split, reference)
        values = values_of(measures)
        intervals = intervals_of_one_split(split[0], measures, values) if count == 1 else {}
        return values, intervals, SPECS[task].tallies(*split, reference)

    # `reference` redirects the process's standard output, which threads would share.
    each = list((map if reference else in_threads)(score, splits))
    metrics = {}
    for name in dict.fromkeys(name for values, _, _ in each for name in values):
        metrics[name] = over_folds([values.get(name) for values, _, _ in each], independent)
        interval = metrics[name]["ci95"] or each[0][1].get(name)
        metrics[name]["ci95"] = interval and within_limits(name, interval)
    scores = {"metrics": metrics}
    for name in each[0][2] if each else []:
        scores[name] = pd.concat([tallies[name] for *_, tallies in each]).groupby(level=0).sum().to_dict("index")
    return scores


def baselines_over_folds(
    truth: Truth, folds: pd.DataFrame, numbers: Iterable[int]
) -> dict[str, dict[str, float | None]]:
    """Each is fitted on all of a fold that is not tested: what is kept for validation is an entrant's own choice."""

    def of_fold(number: int) -> dict[str, dict[str, float | None]]:
        own = folds[folds["fold"] == number]
        training, test = (truth.only(own["id"][(own["part"] == "test") == is_test]) for is_test in (False, True))
        return SPECS[truth.task].baselines(training, test) if len(training.table) else {}

    return mean_of_baselines(list(in_threads(of_fold, numbers)))


def mean_of_baselines(each: list[dict[str, dict[str, float | None]]]) -> dict[str, dict[str, float | None]]:
    return {
        name: {metric: over_folds([other[name].get(metric) for other in each])["mean"] for metric in scores}
        for name, scores in (each[0] if each else {}).items()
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
    summary: dict[str, Any] = {
        "mean": float(known.mean()) if len(known) else None,
        "std": None,
        "ci95": None,
        "folds": values,
    }
    if len(known) > 1:
        std = float(known.std(ddof=1))
        count = min(len(known), independent or len(known))
        summary |= {"std": std, "ci95": t_interval(known.mean(), std / count**0.5, count - 1)}
    return summary


def has_labels(truth: Truth, ids: pd.Series) -> bool:
    """False for the test split of a hidden benchmark."""
    return "hidden" not in truth.table or not truth.table["hidden"][among(truth.table["id"], ids)].any()
