"""Naming the species of each cut-out."""

import numpy as np
import pandas as pd

from plantbench.batches import ClassificationBatch
from plantbench.predictors.classification import ClassificationPredictor


class SpeciesPredictor(ClassificationPredictor):
    """A sample's output is its probability for each class."""

    task = "species"

    def predict_batch(self, batch: ClassificationBatch) -> list[np.ndarray]:
        return list(self.probabilities(batch))

    def average(self, outputs: list[np.ndarray]) -> np.ndarray:
        return np.mean(outputs, axis=0)

    def table(self, samples: pd.DataFrame, outputs: list[np.ndarray]) -> pd.DataFrame:
        probabilities = self.probability_table(outputs)
        predicted = np.array(self.classes)[probabilities.to_numpy().argmax(axis=1)]
        return samples[["id", "image"]].reset_index(drop=True).assign(predicted=predicted).join(probabilities)
