"""COCO's precision and recall with each group counted a given number of times, for many resamplings at once."""

from dataclasses import dataclass

import numpy as np

from plantbench.metrics.measures import RECALLS

_CELLS = 2**17  # Arrays of this size stay in the processor's cache.


@dataclass
class ClassMatches:
    """One class's plants, and its detections from the highest score down."""

    plant_groups: np.ndarray  # (plants,)
    groups: np.ndarray  # (detections,)
    hit: np.ndarray  # (IoU, detections)
    excused: np.ndarray  # (IoU, detections), by a crowd

    def recall(self, weights: np.ndarray) -> np.ndarray:
        """(resamplings, IoU) from (resamplings, groups). It is NaN where no plant of the class was drawn."""
        size = weights.shape[1]
        found = np.stack([np.bincount(self.groups[hits], minlength=size) for hits in self.hit], axis=1)
        with np.errstate(invalid="ignore"):
            return (weights @ found) / self._plants(weights)[:, None]

    def average_precision(self, weights: np.ndarray) -> np.ndarray:
        """Like `recall`."""
        step = max(1, _CELLS // max(len(self.groups), 1))
        plants = self._plants(weights)
        parts = [
            self._average_precision(weights[start : start + step], plants[start : start + step])
            for start in range(0, len(weights), step)
        ]
        return np.where(plants[:, None] > 0, np.concatenate(parts), np.nan)

    def _plants(self, weights: np.ndarray) -> np.ndarray:
        return weights @ np.bincount(self.plant_groups, minlength=weights.shape[1])

    def _average_precision(self, weights: np.ndarray, plants: np.ndarray) -> np.ndarray:
        """Arrays are (resamplings, detections or hits)."""
        times, plants = weights.astype(np.int32).take(self.groups, axis=1), np.maximum(plants, 1)[:, None]
        every, result = times.cumsum(axis=1, dtype=np.int32), np.zeros((len(weights), len(self.hit)))
        # How many of COCO's recalls each number of hits reaches, with the rounding of COCO's own division.
        recalls = (np.arange(int(plants.max()) + 1) / plants).clip(max=1)
        last = (100 * recalls + 1e-9).astype(np.int32)
        reached = (last + (RECALLS.take(last) <= recalls)).astype(np.float32)
        starts = recalls.shape[1] * np.arange(len(weights))[:, None]
        for overlap, (hits, excused) in enumerate(zip(self.hit, self.excused, strict=True)):
            rows = np.flatnonzero(hits)
            if not len(rows):
                continue
            made = (times * ~excused).cumsum(axis=1, dtype=np.int32) if excused.any() else every
            right = times.take(rows, axis=1).cumsum(axis=1, dtype=np.int32)
            precision = np.divide(right, np.maximum(made.take(rows, axis=1), 1), dtype=np.float32)
            best = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
            # Each recall is read at the first hit that reaches it.
            newly_reached = np.diff(reached.take(right + starts), axis=1, prepend=np.float32(0))
            result[:, overlap] = np.einsum("rh,rh->r", newly_reached, best)
        return result / len(RECALLS)
