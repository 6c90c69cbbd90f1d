"""A run's stored models, applied to image files."""

from collections.abc import Iterator, Sequence
from itertools import tee
from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.datamodules.sources import Item, Photographs, stream
from plantbench.errors import InputError
from plantbench.experiment.networks import load_predictor
from plantbench.files import progress
from plantbench.formats.tree import Unreadable
from plantbench.runs.folder import Run
from plantbench.tasks.detecting import DetectionPredictor

Folds = int | str | Sequence[int]


class Ensemble:
    """One fold's model, or the mean of several. `folds` is a number, a list, a text like `0,1,2`, or `all`."""

    def __init__(self, run: Run, folds: Folds) -> None:
        if folds == "all":
            folds = range(run.record["folds"])
        try:
            wanted = folds.split(",") if isinstance(folds, str) else np.atleast_1d(folds)
            self.folds = sorted({int(fold) for fold in wanted})
        except ValueError as error:
            raise InputError(f"--fold {folds}: give a number, numbers like 0,1,2, or all.") from error
        self.predictors = [load_predictor(run.fold(fold).model) for fold in self.folds]
        self.first = self.predictors[0]
        if isinstance(self.first, DetectionPredictor):
            self.first.threshold = float(np.mean([predictor.settings()["threshold"] for predictor in self.predictors]))

    def predict(self, root: Path, samples: pd.DataFrame, failures: list[Unreadable], doing: str = "") -> pd.DataFrame:
        """The predictions table of the samples whose files can be read. Each file is decoded once for all models."""
        outputs: dict[int, list[np.ndarray]] = {}
        for source in dict.fromkeys(predictor.source for predictor in self.predictors):
            rows: list[int] = []

            def items(found: Iterator[tuple[int, Item]], rows: list[int] = rows) -> Iterator[Item]:
                for row, item in found:
                    rows.append(row)
                    yield item

            found = stream(source, root, Photographs(samples, source), failures)
            sharing = [predictor for predictor in self.predictors if predictor.source == source]
            copies = tee(items(progress(found, doing, len(samples)) if doing else found), len(sharing))  # type: ignore[arg-type]
            for number, results in enumerate(
                zip(*(p.outputs(own) for p, own in zip(sharing, copies, strict=True)), strict=True)
            ):
                outputs.setdefault(rows[number], []).extend(results)
        done = sorted(outputs)
        if not done:
            return pd.DataFrame()
        merged = [outputs[row][0] if len(self.predictors) == 1 else self.first.average(outputs[row]) for row in done]
        table = self.first.table(samples.iloc[done], merged)
        table.insert(0, "fold", self.folds[0] if len(self.folds) == 1 else "+".join(map(str, self.folds)))
        return table
