"""The datamodule for plant detection."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any

from plantbench.batches import DetectionBatch
from plantbench.datamodules.base import PlantDataModule
from plantbench.datamodules.examples import Examples
from plantbench.datamodules.sampler import ExampleKey
from plantbench.datamodules.scenes import DetectionExamples, SceneExamples
from plantbench.errors import InputError
from plantbench.phenotyping.appearance import appearance, usual_ranges
from plantbench.predictors.detection import PIXELS_PER_BATCH
from plantbench.preprocessing.pyramid import Pyramid, fit_pyramid
from plantbench.preprocessing.sources import Scenes, fitted_size
from plantbench.specs import SPECS
from plantbench.tables.dataset import BOX

_IMAGES_FOR_APPEARANCE = 200


class DetectionDataModule(PlantDataModule):
    """Photographs with a box for each plant.

    Training batches are `DetectionBatch`es of crops, or with `sides` of whole images. Validation and test batches are
    `SceneBatch`es of whole images.

    Args:
        root: The dataset's folder, in any format of docs/data.md that has boxes.
        fold: Which fold's training, validation and test splits are served.
        size: The side of a training crop in pixels.
        batch_size: The examples in a training batch, over all devices.
        plant_px: Images are scaled until nine in ten training plants are about this large or larger.
        enlarge: The most by which images are enlarged for that.
        paste: The fraction of crops into which plants from other images are pasted, mostly rare ones.
        sides: The shortest and the longest side to which whole images are fitted, instead of taking crops.
        **settings: Those of `PlantDataModule`, such as `cv` or `augment`. With `classes="all"`, plants keep their
            species instead of forming one class.
    """

    spec = SPECS["detection"]

    def __init__(
        self,
        root: Path | str,
        fold: int = 0,
        size: int | None = 128,
        batch_size: int = 32,
        *,
        plant_px: float = 13,
        enlarge: float = 2.0,
        paste: float = 0.0,
        sides: Sequence[int] | None = None,
        **settings: Any,
    ) -> None:
        if sides is not None and (len(sides) != 2 or not 0 < sides[0] <= sides[1]):
            raise InputError(f"data.sides={sides} must be the shortest and the longest side, such as [600,1024].")
        super().__init__(root, fold, size, batch_size, **settings)
        training = self.splits["train"].table
        plants = training.dropna(subset="label").query("not crowd")
        if plants.empty:
            raise InputError(f"{root}: the training split of fold {fold} has no plants. Use fewer folds, or more data.")
        self.paste = paste
        self.pyramid: Pyramid | None = None
        if sides:
            self._source = Scenes(sides=tuple(sides))
        else:
            crop = size or fitted_size(training)
            scale, self.pyramid = fit_pyramid(plants[BOX].to_numpy(float), crop, plant_px, enlarge)
            self._source = Scenes(scale)

    @property
    def source(self) -> Scenes:
        return self._source

    @property
    def predictor_settings(self) -> dict[str, Any]:
        return {"appearance": self._appearance} | (asdict(self.pyramid) if self.pyramid else {})

    @cached_property
    def _appearance(self) -> dict[str, list[float]]:
        rows = self.dataset.rows_of(self.splits["train"])
        evenly_spread = rows[:: math.ceil(len(rows) / _IMAGES_FOR_APPEARANCE)]
        return usual_ranges([appearance(self.pixels[row].pixels) for row in evenly_spread])

    def describe_examples(self) -> str:
        if self.pyramid:
            return f"crops of {self.pyramid.crop} px, from images scaled by {self.source.scale:.2g}"
        return f"whole images with sides of {self.source.sides} px"

    def train_dataset(self) -> Examples:
        split = self.splits["train"]
        rows = self.dataset.rows_of(split)
        return DetectionExamples(self.pixels, rows, split, self.known_classes, self.augment, self.pyramid, self.paste)

    def validation_batches(self, most_examples: int) -> Iterator[DetectionBatch]:
        """Batches like the training ones from the validation split, unaugmented and the same at every call."""
        split = self.splits["val"]
        rows = self.dataset.rows_of(split)
        examples = DetectionExamples(self.pixels, rows, split, self.known_classes, [], self.pyramid)
        evenly_spread = range(0, len(examples), math.ceil(len(examples) / most_examples))
        for batch in batched(evenly_spread, self.batch_size, strict=False):
            yield examples.collate([examples[ExampleKey(0, 0, row)] for row in batch])

    def evaluation_dataset(self, split: str) -> Examples:
        return SceneExamples(self.pixels, self.dataset.rows_of(self.splits[split]))

    def evaluation_batch_size(self) -> int:
        size = self.dataset.truth.samples[["width", "height"]].mean().to_numpy()
        return max(1, round(PIXELS_PER_BATCH / (size.prod() * self.source.scale_for(size) ** 2)))
