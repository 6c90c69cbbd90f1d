"""What the predictors of all tasks have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import nn

from plantbench.errors import InputError
from plantbench.preprocessing.sources import Item


@dataclass
class Predictor(ABC):
    """The caller chooses the precision, puts the network in evaluation mode and turns gradients off.

    Args:
        network: The trained network.
        source: How image files become its input.
        classes: The classes that the table has columns for.
        known: The classes that the network has outputs for, in their order.
    """

    task: ClassVar[str]
    network: nn.Module
    source: Any
    classes: list[str]
    known: list[str]

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def settings(self) -> dict[str, Any]:
        """The further fields of a subclass, which are stored with the model."""
        return {}

    def recipe(self) -> dict[str, Any]:
        """What a program needs, besides `settings`, to repeat this predictor's work around an exported network."""
        return {}

    def loose_samples(self, images: pd.DataFrame, times: Sequence[Any] | None) -> pd.DataFrame:
        """Samples from images that belong to no dataset, with whatever else this task's table needs."""
        if times is not None:
            raise InputError(f"A {self.task} model takes no times.")
        return images

    def for_ensemble(self, members: list[Any]) -> Predictor:
        """The predictor that makes the table from the averaged outputs of these."""
        return self

    def reading_order(self, samples: pd.DataFrame) -> np.ndarray:
        """The rows, in the order in which `batches` can use their pixels without keeping many."""
        return np.arange(len(samples))

    @abstractmethod
    def batches(self, samples: pd.DataFrame, items: Iterable[tuple[int, Item]]) -> Iterator[Any]:
        """Samples, each given as its row and its pixels, in batches that suit the device."""

    @abstractmethod
    def predict_batch(self, batch: Any) -> list[Any]:
        """An output for each sample of the batch."""

    @abstractmethod
    def average(self, outputs: list[Any]) -> Any:
        """Several models' outputs for one sample, as one."""

    @abstractmethod
    def table(self, samples: pd.DataFrame, outputs: list[Any]) -> pd.DataFrame:
        """The predictions table, from an output for each row of `samples`."""
