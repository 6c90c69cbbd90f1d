"""COCO's precision and recall with each group counted a given number of times, for many resamplings at once."""

from dataclasses import dataclass

import numpy as np

from plantbench.metrics.measures import RECALLS

_CELLS = 2**18  # Arrays of this size stay in the processor's cache.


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
        count, plants = len(weights), np.maximum(plants, 1)[:, None]
        times = np.take(weights.astype(np.int32), self.groups, axis=1)
        every = times.cumsum(axis=1, dtype=np.int32)
        # The hits that it takes to reach each of COCO's recalls, with the rounding of its own division.
        needed = np.ceil(RECALLS * plants - 1e-6)
        needed = (needed + (needed / plants < RECALLS)).astype(np.int64)
        # With an offset for each resampling, one search and one maximum serve them all.
        offsets = (int(plants.max()) + 2) * np.arange(count)[:, None]
        wanted = (needed + offsets).ravel()
        result = np.zeros((count, len(self.hit)))
        for overlap, (hits, excused) in enumerate(zip(self.hit, self.excused, strict=True)):
            rows = np.flatnonzero(hits)
            if not len(rows):
                continue
            made = (times * ~excused).cumsum(axis=1, dtype=np.int32) if excused.any() else every
            # A last column, which every recall reaches and whose precision is 0, ends each resampling.
            right, precision = np.empty((count, len(rows) + 1), np.int64), np.zeros((count, len(rows) + 1), np.float32)
            np.take(times, rows, axis=1).cumsum(axis=1, out=right[:, :-1])
            np.divide(right[:, :-1], np.take(made, rows, axis=1).clip(min=1), out=precision[:, :-1], dtype=np.float32)
            right[:, -1] = plants[:, 0] + 1
            right += offsets
            best = np.maximum.reduceat(precision.ravel(), np.searchsorted(right.ravel(), wanted)).reshape(count, -1)
            result[:, overlap] = np.maximum.accumulate(best[:, ::-1], axis=1).mean(axis=1)
        return result
