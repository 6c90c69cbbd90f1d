"""What species and stages share: square crops go in, and a probability for each class comes out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
import pandas as pd
import torch

from plantbench.batches import ClassificationBatch, CropBatch, CropExample, hours_of
from plantbench.errors import PlantbenchError
from plantbench.hardware import pixels_per_call
from plantbench.models.calling import logits_of
from plantbench.predictors.base import Predictor
from plantbench.preprocessing.sources import CutOuts, Item, PotCrops
from plantbench.tables.truth import probability_columns


def crops_per_batch(size: int, device: torch.device) -> int:
    """How many crops to predict at once. On a CPU, a batch whose activations stay in its cache is the fastest."""
    return max(1, pixels_per_call(device, on_cpu=2**19, on_gpu=2**23) // size**2)


def crop_batches(
    items: Iterable[tuple[int, Item]], source: CutOuts | PotCrops, device: torch.device
) -> Iterator[CropBatch]:
    for batch in batched(items, crops_per_batch(source.size, device), strict=False):
        yield CropBatch.collate([CropExample(source.unpack(item), row=row) for row, item in batch])


@dataclass
class ClassificationPredictor(Predictor):
    source: CutOuts | PotCrops

    def batches(self, samples: pd.DataFrame, items: Iterable[tuple[int, Item]]) -> Iterator[ClassificationBatch]:
        return crop_batches(items, self.source, self.device)

    def probabilities(self, batch: ClassificationBatch) -> np.ndarray:
        """(B, classes). A class that the network has no output for gets 0."""
        logits = logits_of(self.network, batch.inputs(self.device), hours_of(batch), len(self.known))
        if not logits.isfinite().all():
            raise PlantbenchError("The network's output is not a number: training diverged. Lower optim.lr.")
        probabilities = np.zeros((len(logits), len(self.classes)), np.float32)
        probabilities[:, [self.classes.index(name) for name in self.known]] = logits.softmax(dim=1).cpu().numpy()
        return probabilities

    def probability_table(self, probabilities: Sequence[np.ndarray]) -> pd.DataFrame:
        # Rounded, so that the text of a submission is short and holds the very same numbers.
        return pd.DataFrame(np.array(probabilities, float).round(8), columns=probability_columns(self.classes))
