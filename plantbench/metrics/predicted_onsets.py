"""Predicted onsets, and how much the model doubts each."""

import numpy as np
import pandas as pd

from plantbench.metrics.measures import class_codes
from plantbench.metrics.stages import pot_rows
from plantbench.tables.truth import probability_columns


def predicted_onsets(frames: pd.DataFrame, stages: list[str]) -> pd.DataFrame:
    """`pot, stage, after, by, doubt_hours`, from the predictions for the frames that show their plant.

    A stage began `after` one frame and `by` the next. `after` is missing if it is there in the first frame, and `by`
    if it is never reached. `doubt_hours` is the error that the model itself expects: each frame's time, weighted by
    the probability that it lies on the other side of the onset.
    """
    codes, times = class_codes(frames["predicted"], stages), frames["time"].to_numpy()
    not_passed = frames[probability_columns(stages)].to_numpy().cumsum(axis=1)
    found = []
    for rows in pot_rows(frames):
        gaps = np.diff(times[rows]) / np.timedelta64(1, "h")
        durations = (np.r_[0, gaps] + np.r_[gaps, 0]) / 2
        bounds = [pd.NaT, *times[rows], pd.NaT]
        for code, stage in enumerate(stages[1:], 1):
            is_reached = np.maximum.accumulate(codes[rows]) >= code
            before = not_passed[rows, code - 1]
            doubt = durations @ np.where(is_reached, before, 1 - before).clip(0)
            first = np.count_nonzero(~is_reached)
            found.append((frames["pot"].iloc[rows[0]], stage, bounds[first], bounds[first + 1], round(doubt, 2)))
    return pd.DataFrame(found, columns=["pot", "stage", "after", "by", "doubt_hours"])


def doubtful_first(onsets: pd.DataFrame) -> pd.DataFrame:
    """A pot's rows stay together."""
    total = onsets.groupby("pot")["doubt_hours"].transform("sum")
    return onsets.iloc[np.argsort(-total.to_numpy(), kind="stable")]
