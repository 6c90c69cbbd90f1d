"""The datamodule for seedling growth stages."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from plantbench.datamodules.classification import ClassificationDataModule
from plantbench.datamodules.examples import Examples
from plantbench.datamodules.windows import FixedWindows, RandomWindows
from plantbench.errors import InputError
from plantbench.preprocessing.sources import PotCrops
from plantbench.preprocessing.windows import Windowing
from plantbench.specs import SPECS


class StageDataModule(ClassificationDataModule):
    """Each pot in each frame of a time-lapse, in colour and, if the camera recorded it, with depth.

    Its batches are `CropBatch`es, or with a `window` above 1, `WindowBatch`es. Give the network `in_channels` inputs.

    Args:
        root: The time-lapse's folder, laid out as docs/data.md describes.
        fold: Which fold's training, validation and test splits are served.
        size: The side of a pot's crop in pixels. With None it follows the pots, from 64 to 128.
        batch_size: The frames, or the windows, in a training batch, over all devices.
        window: The frames of one pot that the network sees together.
        spread: Whether those are spread over the pot's whole time-lapse, instead of being consecutive.
        overgrown: The fraction of training windows that are made up: an empty pot under another pot's leaves.
        depth: Whether depth is used, where there is any.
        depth_as: `height` above the soil in units of 20 mm, or `raw` depth over 65,535.
        skip_dark: Whether dark frames are left out of the training loss, unless height shows the plant in them.
        balance_classes: Whether training examples are drawn so that all classes are equally frequent.
        **settings: Those of `PlantDataModule`, such as `cv`, `augment`, `stages` or `labels`.
    """

    spec = SPECS["stages"]

    def __init__(
        self,
        root: Path | str,
        fold: int = 0,
        size: int | None = None,
        batch_size: int = 32,
        *,
        window: int = 1,
        spread: bool = False,
        overgrown: float = 0.0,
        depth: bool = True,
        depth_as: str = "height",
        skip_dark: bool = True,
        balance_classes: bool = False,
        **settings: Any,
    ) -> None:
        if depth_as not in ("height", "raw"):
            raise InputError(f"data.depth_as={depth_as} is not one of height, raw.")
        if window < 1:
            raise InputError(f"data.window={window} must be 1 or more.")
        if window > 1 and balance_classes:
            raise InputError(
                f"data.balance_classes draws single frames, and data.window={window} holds several stages. "
                "Use loss.class_weights=balanced, or a model of single frames such as model=timm."
            )
        super().__init__(root, fold, size, batch_size, depth=depth, **settings)
        self.depth_as = depth_as if depth and "depth" in self.dataset.truth.table else None
        self.skip_dark, self.balance_classes = skip_dark, balance_classes
        self.window, self.spread, self.overgrown = window, spread, overgrown

    @cached_property
    def known_classes(self) -> list[str]:
        """Every stage, even one that no training pot reaches: ordinal losses count the stages in between."""
        return self.classes

    @cached_property
    def source(self) -> PotCrops:
        return PotCrops(self.input_size, self.depth_as)

    @property
    def predictor_settings(self) -> dict[str, Any]:
        return {"window": self.window, "spread": self.spread}

    @property
    def windowing(self) -> Windowing:
        return Windowing(self.window, self.spread)

    def describe_examples(self) -> str:
        frames = super().describe_examples()
        return frames if self.window == 1 else f"windows of {self.window} {frames}"

    def train_dataset(self) -> Examples:
        if self.window == 1:
            return self.train_crops()
        overgrown = 0 if self.depth_as == "raw" else self.overgrown  # Raw depth does not show what is a leaf.
        return RandomWindows(self.train_crops(), self.splits["train"].table, self.windowing, overgrown)

    def evaluation_dataset(self, split: str) -> Examples:
        if self.window == 1:
            return self.evaluation_crops(split)
        return FixedWindows(self.evaluation_crops(split), self.windowing.for_prediction(self.splits[split].table))

    def mixed_order(self, split: str) -> list[int]:
        if self.window == 1:
            return super().mixed_order(split)
        return np.random.default_rng(0).permutation(len(self.evaluation_dataset(split))).tolist()

    def needs_float32(self, network: nn.Module) -> bool:
        """In bfloat16, raw depth has steps of 4 mm, which is as much as a seedling's first growth."""
        return self.depth_as == "raw" and not getattr(network, "keeps_input_in_float32", False)
