"""Predictors that never see an image. A score means something only beside theirs."""

import numpy as np
import pandas as pd

from plantbench.metrics.measures import class_codes
from plantbench.metrics.stages import pot_rows
from plantbench.tables.truth import Truth, probability_columns


def commonest_class(training: Truth, test: Truth) -> pd.DataFrame:
    """Its probabilities are the shares of the classes."""
    counts = training.table["label"].value_counts().reindex(test.classes, fill_value=0).to_numpy()
    return _predictions(test, np.broadcast_to(counts / counts.sum(), (len(test.table), len(counts))))


def usual_stage(training: Truth, test: Truth) -> pd.DataFrame:
    """The stage that most training pots were in, at the same time after their first frame."""
    hours, codes = _hours_filmed(training.table), class_codes(training.table["label"], test.classes)
    one_hot = np.eye(len(test.classes))
    # Each pot votes for its first stage, and changes its vote halfway between two frames that differ.
    at_first, moments, changes = np.zeros(len(test.classes)), [], []
    for rows in pot_rows(training.table):
        at_first[codes[rows[0]]] += 1
        steps = np.flatnonzero(np.diff(codes[rows]))
        before, after = rows[steps], rows[steps + 1]
        moments.append((hours[before] + hours[after]) / 2)
        changes.append(one_hot[codes[after]] - one_hot[codes[before]])
    moment = np.concatenate(moments)
    order = np.argsort(moment, kind="stable")
    votes = np.vstack([at_first, np.concatenate(changes)[order]]).cumsum(axis=0)
    votes = votes[np.searchsorted(moment[order], _hours_filmed(test.table))] + 0.5  # No stage is held impossible.
    return _predictions(test, votes / votes.sum(axis=1, keepdims=True))


def _hours_filmed(frames: pd.DataFrame) -> np.ndarray:
    return ((frames["time"] - frames.groupby("pot")["time"].transform("min")) / pd.Timedelta(hours=1)).to_numpy()


def _predictions(test: Truth, probabilities: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(probabilities, test.table.index, probability_columns(test.classes))
    predicted = pd.Series(test.classes).take(probabilities.argmax(axis=1)).set_axis(table.index)
    return table.assign(id=test.table["id"], predicted=predicted)


def mean_count(training: Truth, test: Truth) -> dict[str, float | None]:
    """The count errors of always answering with the mean number of plants in a training image."""
    usual = _plants(training)["label"].value_counts().reindex(test.classes, fill_value=0) / len(training.samples)
    plants = _plants(test)
    errors = usual.sum() - plants["id"].value_counts().reindex(test.samples["id"], fill_value=0)
    scores: dict[str, float | None] = {"count_mae": float(errors.abs().mean()), "count_bias": float(errors.mean())}
    if len(test.classes) > 1:
        biases = usual - plants["label"].value_counts().reindex(test.classes, fill_value=0) / len(test.samples)
        scores |= {f"count_bias/{name}": float(bias) for name, bias in biases.items()}
    return scores


def _plants(truth: Truth) -> pd.DataFrame:
    return truth.table.loc[truth.table["label"].notna() & ~truth.table["crowd"], ["id", "label"]]
