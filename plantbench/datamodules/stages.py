"""The datamodule for seedling growth stages."""

from functools import cached_property
from pathlib import Path
from typing import Any

from torch import nn

from plantbench.datamodules.classification import ClassificationDataModule
from plantbench.errors import InputError
from plantbench.preprocessing.sources import PotCrops
from plantbench.specs import SPECS


class StageDataModule(ClassificationDataModule):
    """Each pot in each frame of a time-lapse, in colour and, if the camera recorded it, with depth.

    Its batches are `CropBatch`es. Give the network `in_channels` inputs.

    Args:
        root: The time-lapse's folder, laid out as docs/data.md describes.
        fold: Which fold's training, validation and test splits are served.
        size: The side of a pot's crop in pixels. With None it follows the pots, from 64 to 128.
        batch_size: The examples in a training batch, over all devices.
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
        depth: bool = True,
        depth_as: str = "height",
        skip_dark: bool = True,
        balance_classes: bool = False,
        **settings: Any,
    ) -> None:
        if depth_as not in ("height", "raw"):
            raise InputError(f"data.depth_as={depth_as} is not one of height, raw.")
        super().__init__(root, fold, size, batch_size, depth=depth, **settings)
        self.depth_as = depth_as if depth and "depth" in self.dataset.truth.table else None
        self.skip_dark, self.balance_classes = skip_dark, balance_classes

    @cached_property
    def known_classes(self) -> list[str]:
        """Every stage, even one that no training pot reaches: ordinal losses count the stages in between."""
        return self.classes

    @cached_property
    def source(self) -> PotCrops:
        return PotCrops(self.input_size, self.depth_as)

    def needs_float32(self, network: nn.Module) -> bool:
        """In bfloat16, raw depth has steps of 4 mm, which is as much as a seedling's first growth."""
        return self.depth_as == "raw" and not getattr(network, "keeps_input_in_float32", False)
