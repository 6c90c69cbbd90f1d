"""Stage metrics. `raw` and `smoothed` are worked out here from the probabilities, never taken on trust."""

import numpy as np
import pandas as pd

from plantbench.metrics.measures import Measure, aligned, class_codes, group_codes, mean_of, ratio_of
from plantbench.metrics.onsets import onset_measures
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
    smoothed, hours_wrong, onsets = raw.copy(), np.zeros(groups.max() + 1), np.zeros(groups.max() + 1)
    pots = pot_rows(table)
    for rows in pots:
        smoothed[rows] = paper_filter(raw[rows])
        # A frame lasts until the next. For a path that never goes back, this is the sum of the errors of its onsets.
        # It never falls when a right frame is made wrong, and nor can a prediction add onsets to be divided by.
        hours_wrong[groups[rows[0]]] += np.abs(true[rows] - said[rows])[:-1] @ np.diff(hours[rows])
        onsets[groups[rows[0]]] += true[rows].max() - true[rows[0]]

    found |= {"raw_accuracy": mean_of(raw == true, groups), "smoothed_accuracy": mean_of(smoothed == true, groups)}
    for name in sorted(table["species"].dropna().unique()) if "species" in table else []:
        found[f"smoothed_accuracy/{name}"] = mean_of(smoothed == true, groups, (table["species"] == name).to_numpy())
    found |= {"accuracy": mean_of(said == true, groups), "onset_mae_hours": ratio_of(hours_wrong, onsets)}
    return found | onset_measures(true, said, hours, pots, groups, truth.classes)
