"""The onsets that `review` suggests, from a model's predictions or from the green in each pot."""

from bisect import bisect_left
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats.pot_intervals import FRAME_COLUMNS
from plantbench.formats.stage_labels import stage_names
from plantbench.formats.tree import folded
from plantbench.metrics.predicted_onsets import predicted_onsets
from plantbench.phenotyping.sprouts import first_sprout
from plantbench.reviewing.filmstrips import Filmstrip
from plantbench.tables.columns import POT, TIME
from plantbench.tables.dataset import PAPER_STAGES
from plantbench.tables.sheets import Conventions, read_sheet
from plantbench.tables.truth import probability_columns


class Suggestion(NamedTuple):
    """For each stage, the first frame that shows it, or None. Pots are shown in the order of their `doubt`."""

    frames: list[int | None]
    doubt: float
    first_stage_only: bool = False


def from_green(strip: Filmstrip, stages: list[str]) -> Suggestion:
    """Only the first of the stages can be told in this way."""
    frame, doubt = first_sprout(np.array(strip.patches))
    return Suggestion([frame, *[None] * (len(stages) - 1)], doubt, first_stage_only=True)


def read_predictions(path: Path, stages: list[str] | None, pots: list[str], conventions: Conventions) -> pd.DataFrame:
    """The `predicted_onsets` of a predictions.csv, which may be given by its folder."""
    if path.is_dir() or path.name == "predicted_onsets.csv":
        path = (path if path.is_dir() else path.parent) / "predictions.csv"
    sheet = read_sheet(path, {**POT, **TIME, "stage": FRAME_COLUMNS["stage"]}, {"dark": []}, conventions)
    named = [column[2:] for column in sheet.cells if column.startswith("p_")]
    stages = named or stages or PAPER_STAGES
    known = {folded(pot): pot for pot in pots}
    pot = sheet.cells["pot"].map({name: known.get(folded(name)) for name in sheet.cells["pot"].unique()})
    sheet.refuse(pot.isna(), "pot", f"is not one of this time-lapse's pots ({listed(pots, 4)}).")
    frames = pd.DataFrame({"pot": pot, "time": sheet.times("time"), "predicted": stage_names(sheet, stages)})
    for stage, column in zip(stages, probability_columns(stages), strict=True):
        frames[column] = sheet.numbers(column) if named else (frames["predicted"] == stage).astype(float)
    if "dark" in sheet:
        frames = frames[~sheet.booleans("dark", blank=True)]
    onsets = predicted_onsets(frames.dropna(subset="predicted").reset_index(drop=True), stages)
    if onsets.empty:
        raise InputError(f"{path}: there is no prediction for a lit frame.")
    return onsets


def from_model(strip: Filmstrip, onsets: pd.DataFrame) -> Suggestion:
    """From one pot's rows of `read_predictions`."""
    return Suggestion([frame_at(strip, time) for time in onsets["by"]], float(onsets["doubt_hours"].sum()))


def frame_at(strip: Filmstrip, time: pd.Timestamp) -> int | None:
    """The first frame at or after a time, if there is one."""
    if pd.isna(time) or time > strip.times[-1]:
        return None
    return bisect_left(strip.times, time)
