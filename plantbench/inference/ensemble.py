"""A run's stored models, applied to image files."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plantbench.errors import InputError
from plantbench.files import progress
from plantbench.formats.reading import Root, Unreadable
from plantbench.hardware import Hardware
from plantbench.inference.storage import load_model
from plantbench.preprocessing.sources import Item, Photographs, Source, stream
from plantbench.runs.folder import Run

Folds = int | str | Sequence[int]


class Ensemble:
    """One fold's model, or the mean of several.

    Args:
        run: The run that holds them.
        folds: A number, a list, a text like `0,1,2`, or `all`.
        device: `auto`, `cpu`, `cuda`, `cuda:1` or `mps`.
    """

    def __init__(self, run: Run, folds: Folds, device: str = "auto") -> None:
        self.folds = _fold_numbers(run, folds)
        hardware = Hardware.choose(device)
        self.models = [load_model(run.fold(fold).model, hardware) for fold in self.folds]
        predictors = [model.predictor for model in self.models]
        #: Makes the tables for all of the models.
        self.predictor = predictors[0].for_ensemble(predictors)

    @property
    def needs_depth(self) -> bool:
        return self.predictor.source.channels == 4

    def check_depth(self, path: Path | str, samples: pd.DataFrame) -> None:
        if self.needs_depth and "depth" not in samples:
            raise InputError(f"{path}: there is no depth, and this model needs it. Train one with data.depth=false.")

    def predict(
        self, root: Root, samples: pd.DataFrame, failures: list[Unreadable] | None, doing: str = ""
    ) -> pd.DataFrame:
        """The predictions table. Given `failures`, a file that cannot be read is added to it instead of raising."""
        outputs: dict[int, list[Any]] = {}
        order = self.predictor.reading_order(samples)
        for source in dict.fromkeys(model.predictor.source for model in self.models):
            items: Iterable[tuple[int, Item]] = (
                (int(order[position]), item)
                for position, item in stream(source, root, Photographs(samples.iloc[order], source), failures)
            )
            if doing:
                items = progress(items, doing, len(samples))
            for row, found in self._outputs(source, samples, items):
                outputs.setdefault(row, []).extend(found)
        rows = sorted(outputs)
        if not rows:
            return pd.DataFrame()
        if len(self.models) == 1:
            table = self.predictor.table(samples.iloc[rows], [outputs[row][0] for row in rows])
            table.insert(0, "fold", self.folds[0])
        else:
            table = self.predictor.table(samples.iloc[rows], [self.predictor.average(outputs[row]) for row in rows])
            table.insert(0, "fold", "+".join(map(str, self.folds)))
        return table

    def _outputs(
        self, source: Source, samples: pd.DataFrame, items: Iterable[tuple[int, Item]]
    ) -> Iterator[tuple[int, Sequence[Any]]]:
        """Each row, with the outputs of the models that have this preprocessing. They share every batch."""
        models = [model for model in self.models if model.predictor.source == source]
        for batch in models[0].predictor.batches(samples, items):
            by_sample = zip(*(model.predict_batch(batch) for model in models), strict=True)
            yield from zip(batch.rows.tolist(), by_sample, strict=True)


def _fold_numbers(run: Run, folds: Folds) -> list[int]:
    if folds == "all":
        return list(range(run.record["folds"]))
    try:
        wanted = folds.split(",") if isinstance(folds, str) else np.atleast_1d(folds)
        return sorted({int(fold) for fold in wanted})
    except ValueError as error:
        raise InputError(f"--fold {folds}: give a number, numbers like 0,1,2, or all.") from error
