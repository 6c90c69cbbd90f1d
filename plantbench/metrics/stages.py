"""Stage metrics. `raw` and `smoothed` are worked out here from the probabilities, never taken on trust."""

import numpy as np
import pandas as pd

from plantbench.metrics.measures import Measure, aligned, class_codes, group_codes, mean_of
from plantbench.phenotyping.decoding import paper_filter
from plantbench.tables.truth import Truth, probability_columns


def pot_rows(table: pd.DataFrame) -> list[np.ndarray]:
    """The positions of each pot's frames, in time order."""
    order = np.argsort(table["time"].to_numpy(), kind="stable")
    return [order[rows] for rows in table[["pot"]].iloc[order].groupby("pot").indices.values()]


def measures(truth: Truth, predictions: pd.DataFrame) -> dict[str, Measure]:
    table, predictions, groups = truth.table, aligned(truth, predictions), group_codes(truth.table)
    true, said = (class_codes(names, truth.classes) for names in (table["label"], predictions["predicted"]))
    found, raw = {}, said
    if (columns := probability_columns(truth.classes))[0] in predictions:
        p = predictions[columns].to_numpy()
        raw = p.argmax(axis=1)
        found["loss"] = mean_of(-np.log(p[np.arange(len(p)), true].clip(1e-8)), groups)
    hours = ((table["time"] - table["time"].min()) / pd.Timedelta(hours=1)).to_numpy()
    smoothed, onset_error, onsets = raw.copy(), np.zeros(len(raw)), np.zeros(len(raw))
    for rows in pot_rows(table):
        smoothed[rows] = paper_filter(raw[rows])
        errors = _onset_errors(true[rows], said[rows], hours[rows], len(truth.classes))
        onset_error[rows[0]], onsets[rows[0]] = errors.sum(), len(errors)

    found |= {"raw_accuracy": mean_of(raw == true, groups), "smoothed_accuracy": mean_of(smoothed == true, groups)}
    for name in sorted(table["species"].dropna().unique()) if "species" in table else []:
        found[f"smoothed_accuracy/{name}"] = mean_of(smoothed == true, groups, (table["species"] == name).to_numpy())
    error, count = mean_of(onset_error, groups), mean_of(onsets, groups)
    return found | {
        "accuracy": mean_of(said == true, groups),
        "onset_mae_hours": lambda weights: error(weights) / (count(weights) or np.nan),
    }


def _onset_errors(true: np.ndarray, said: np.ndarray, hours: np.ndarray, stages: int) -> np.ndarray:
    """Hours between the true and the predicted first frame of each stage. One never reached counts from the end."""
    later = np.arange(1, stages)
    first_true, first_said = (np.searchsorted(np.maximum.accumulate(path), later) for path in (true, said))
    # Where both agree that a stage began before the first frame, or never, there is no onset to time.
    timed = (first_true != first_said) | ((first_true > 0) & (first_true < len(true)))
    clock = np.append(hours, hours[-1])
    return np.abs(clock[first_true] - clock[first_said])[timed]
