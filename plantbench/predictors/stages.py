"""Giving each frame of a pot its growth stage, with the help of the pot's other frames."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from plantbench.batches import ClassificationBatch, CropBatch, WindowBatch
from plantbench.errors import InputError
from plantbench.metrics.stages import pot_rows
from plantbench.phenotyping.decoding import advancing_path, paper_filter
from plantbench.predictors.classification import ClassificationPredictor, crops_per_batch
from plantbench.predictors.windows import filled_windows
from plantbench.preprocessing.sources import Item, PotCrops
from plantbench.preprocessing.windows import Windowing


class FrameOutput(NamedTuple):
    probabilities: np.ndarray  # (stages,)
    usable: bool
    dark: bool


@dataclass
class StagePredictor(ClassificationPredictor):
    """`decoder` is `path` (the likeliest that never goes back), `paper` (its filter) or `raw`.

    `window` and `spread` are those of the `StageDataModule` that the network was trained with.
    """

    task = "stages"
    source: PotCrops
    decoder: str = "path"
    window: int = 1
    spread: bool = False

    def settings(self) -> dict[str, Any]:
        return {"decoder": self.decoder, "window": self.window, "spread": self.spread}

    def reading_order(self, samples: pd.DataFrame) -> np.ndarray:
        if self.window == 1 or samples.empty:
            return super().reading_order(samples)
        windows = Windowing(self.window, self.spread).for_prediction(samples)
        return pd.unique(np.concatenate([window.rows for window in windows]))

    def batches(self, samples: pd.DataFrame, items: Iterable[tuple[int, Item]]) -> Iterator[ClassificationBatch]:
        if self.window == 1:
            return super().batches(samples, items)
        windows = Windowing(self.window, self.spread).for_prediction(samples)
        examples = filled_windows(windows, ((row, self.source.unpack(item)) for row, item in items))
        batch_size = max(1, crops_per_batch(self.source.size, self.device) // self.window)
        return map(WindowBatch.collate, batched(examples, batch_size, strict=False))

    def loose_samples(self, images: pd.DataFrame, times: Sequence[Any] | None) -> pd.DataFrame:
        """With `times`, the images are frames of one pot. Without, each shows a pot of its own."""
        if times is None:
            return images.assign(pot=images["id"], time=pd.Timestamp(0))
        if len(times) != len(images):
            raise InputError(f"There are {len(images)} images and {len(times)} times. Give one time for each.")
        try:
            return images.assign(pot="pot", time=pd.to_datetime(list(times), format="ISO8601"))
        except (TypeError, ValueError) as error:
            raise InputError("Give times as datetimes, or as text like 2022-04-03 14:30.") from error

    def predict_batch(self, batch: CropBatch | WindowBatch) -> list[FrameOutput]:
        if isinstance(batch, WindowBatch):
            outputs = map(FrameOutput, self.probabilities(batch), batch.frames.usable, batch.frames.dark, strict=True)
            return list(compress(outputs, batch.answers))
        return list(map(FrameOutput, self.probabilities(batch), batch.usable, batch.dark, strict=True))

    def average(self, outputs: list[FrameOutput]) -> FrameOutput:
        return outputs[0]._replace(probabilities=np.mean([output.probabilities for output in outputs], axis=0))

    def table(self, samples: pd.DataFrame, outputs: list[FrameOutput]) -> pd.DataFrame:
        table = samples[["id", "pot", "time"]].reset_index(drop=True)
        columns = self.probability_table([output.probabilities for output in outputs])
        probabilities, times = columns.to_numpy(), table["time"].to_numpy()
        usable = np.array([output.usable for output in outputs])

        raw = probabilities.argmax(axis=1)
        decoded = {"raw": raw, "paper": raw.copy(), "path": raw.copy()}
        for rows in pot_rows(table):
            decoded["paper"][rows] = paper_filter(raw[rows])
            decoded["path"][rows] = advancing_path(probabilities[rows], times[rows], usable[rows])
        names = np.array(self.classes)
        table = table.assign(raw=names[raw], smoothed=names[decoded["paper"]], predicted=names[decoded[self.decoder]])
        return table.join(columns).assign(dark=np.array([output.dark for output in outputs]))
