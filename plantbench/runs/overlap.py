"""Which samples a stored model has already seen, so that it is not scored on them unawares."""

from pathlib import Path

import pandas as pd

from plantbench.runs.folder import Run
from plantbench.specs import SPECS
from plantbench.tables.dataset import BOX
from plantbench.tables.truth import Truth


def seen_in_training(run: Run, fold: int, truth: Truth) -> pd.Series:
    """For each of `truth.samples`, whether the fold trained or validated on the same pixels.

    The runs that the fold was started from count too, as far as they are still there.
    """
    used = run.folds["id"][(run.folds["fold"] == fold) & (run.folds["part"] != "test")]
    # Plants and pots share their photographs by design, so there only the same place in one is the same sample.
    by_place = _is_cut_out(truth) and _is_cut_out(run.truth) and truth.task == run.task
    theirs = _keys(run.truth, by_place)[run.truth.samples["id"].isin(used)].dropna()
    seen = pd.Series(pd.Index(theirs.unique()).get_indexer(_keys(truth, by_place)) >= 0)
    earlier = run.record.get("starting_models", {}).get(str(fold))
    if earlier and (stored := fold_of_model(Path(earlier))):
        seen |= seen_in_training(*stored, truth)
    return seen


def fold_of_model(path: Path) -> tuple[Run, int] | None:
    """The run and the fold that a file belongs to, if it is a model in a run's folder."""
    number = path.parent.name.removeprefix("fold-")
    if path.name == "model.safetensors" and number.isdecimal() and (path.parent.parent / "run.json").exists():
        return Run(path.parent.parent), int(number)
    return None


def _is_cut_out(truth: Truth) -> bool:
    return SPECS[truth.task].is_cut_out(truth.table)


def _keys(truth: Truth, by_place: bool) -> pd.Series:
    samples = truth.samples
    keys = samples["digest"].astype(str)
    if by_place:
        for side in BOX:
            keys += "_" + samples[side].round().astype(int).astype(str)
    elif _is_cut_out(truth):
        return keys
    # Groups that share an image are joined unless it is blank. So one that is in several shows nothing.
    return keys.where(samples["group"].groupby(keys).transform("nunique") == 1)
