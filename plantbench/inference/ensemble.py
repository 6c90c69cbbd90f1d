"""A run's stored models, applied to image files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plantbench.errors import InputError
from plantbench.files import progress
from plantbench.formats.reading import Root, Unreadable
from plantbench.hardware import Hardware
from plantbench.inference.scaling import Scale, Scaling
from plantbench.inference.storage import load_model
from plantbench.predictors.detection import DetectionPredictor, Threshold
from plantbench.preprocessing.sources import Item, Photographs, Source, stream
from plantbench.runs.folder import Run

Folds = int | str | Sequence[int]


class Ensemble:
    """One fold's model, or the mean of several.

    Args:
        run: The run that holds them.
        folds: A number, a list, a text like `0,1,2`, or `all`.
        device: `auto`, `cpu`, `cuda`, `cuda:1` or `mps`.
        scale: For a detector, how photographs are brought to the scale of its training images.
        threshold: For a detector, the score from which plants are counted: one for all classes, or some by name.

    Attributes:
        notes: What was decided about the scale of the photographs so far.
    """

    def __init__(
        self, run: Run, folds: Folds, device: str = "auto", scale: Scale = "auto", threshold: Threshold | None = None
    ) -> None:
        self.run = run
        self.folds = _fold_numbers(run, folds)
        hardware = Hardware.choose(device)
        self.models = [load_model(run.fold(fold).model, hardware) for fold in self.folds]
        predictors = [model.predictor for model in self.models]
        #: Makes the tables for all of the models.
        self.predictor = predictors[0].for_ensemble(predictors)
        self.notes: list[str] = []
        self.scaling: Scaling | None = None
        if isinstance(self.predictor, DetectionPredictor):
            if threshold is not None:
                self.predictor = self.predictor.with_threshold(threshold)
            if not self.predictor.source.sides:  # Otherwise every image is fitted to those sides anyway.
                self.scaling = Scaling(run, scale, self.notes)
        elif threshold is not None:
            raise InputError(f"{run.path} is a {run.task} run; --threshold needs a detector.")
        if scale != "auto" and self.scaling is None:
            raise InputError(f"--scale has no effect, since {run.path} resizes every image to a size of its own.")

    @property
    def needs_depth(self) -> bool:
        return self.predictor.source.channels == 4

    def check_depth(self, path: Path | str, samples: pd.DataFrame) -> None:
        if self.needs_depth and "depth" not in samples:
            raise InputError(f"{path}: there is no depth, and this model needs it. Train one with data.depth=false.")

    def zoomed(self, root: Root, samples: pd.DataFrame) -> pd.DataFrame:
        """For a detector, the samples with the factors that bring them to the scale of its training images."""
        if self.scaling is None or "zoom_x" in samples:
            return samples
        return self.scaling.zoomed(samples, lambda few: self.predict(root, few, failures=[]))

    def predict(
        self,
        root: Root,
        samples: pd.DataFrame,
        failures: list[Unreadable] | None,
        doing: str = "",
        on_pixels: Callable[[int, Item], None] | None = None,
    ) -> pd.DataFrame:
        """The predictions table.

        Args:
            root: Where the files are.
            samples: What to predict.
            failures: If given, a file that cannot be read is added to it instead of raising.
            doing: The title of a progress bar, if there is to be one.
            on_pixels: Called with each sample's row and its pixels, as the first model gets them.
        """
        samples = self.zoomed(root, samples)
        outputs: dict[int, list[Any]] = {}
        order = self.predictor.reading_order(samples)
        for source in dict.fromkeys(model.predictor.source for model in self.models):
            items: Iterable[tuple[int, Item]] = (
                (int(order[position]), item)
                for position, item in stream(source, root, Photographs(samples.iloc[order], source), failures)
            )
            if on_pixels and source == self.predictor.source:
                items = _watched(items, on_pixels)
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


def _watched(items: Iterable[tuple[int, Item]], watch: Callable[[int, Item], None]) -> Iterator[tuple[int, Item]]:
    for row, item in items:
        watch(row, item)
        yield row, item


def _fold_numbers(run: Run, folds: Folds) -> list[int]:
    if folds == "all":
        return list(range(run.record["folds"]))
    try:
        wanted = folds.split(",") if isinstance(folds, str) else np.atleast_1d(folds)
        return sorted({int(fold) for fold in wanted})
    except ValueError as error:
        raise InputError(f"--fold {folds}: give a number, numbers like 0,1,2, or all.") from error
