"""Datasets of windows: several frames of one pot."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from plantbench.batches import CropExample, WindowBatch, WindowExample
from plantbench.datamodules.examples import CropExamples, Examples, generator_of, row_of
from plantbench.datamodules.neighbours import placement, under_leaves
from plantbench.datamodules.sampler import ExampleKey
from plantbench.metrics.stages import pot_rows
from plantbench.preprocessing.windows import Window, Windowing


class FixedWindows(Examples):
    """The windows from which a split is predicted."""

    def __init__(self, crops: CropExamples, windows: list[Window]) -> None:
        self.crops, self.windows = crops, windows

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, key: ExampleKey | int) -> WindowExample:
        window = self.windows[row_of(key)]
        return WindowExample([self.crops[row] for row in window.rows.tolist()], window)

    def collate(self, examples: Sequence[WindowExample]) -> WindowBatch:
        return WindowBatch.collate(examples)


class RandomWindows(Examples):
    """Windows to train on, so many that an epoch has as many frames as the split. A window is augmented as a whole.

    The fraction `overgrown` of them is made up: a pot that stays empty, while another's leaves grow over it. That is
    done only if some pot of the split never leaves the first stage, which shows that this stage is bare soil.
    """

    def __init__(self, crops: CropExamples, frames: pd.DataFrame, windowing: Windowing, overgrown: float = 0) -> None:
        self.crops, self.windowing = crops, windowing
        self.pots, self.times = pot_rows(frames), frames["time"].to_numpy()
        windows_per_pot = [math.ceil(len(rows) / windowing.length) for rows in self.pots]
        self.pot_of_example = np.repeat(np.arange(len(self.pots)), windows_per_pot)
        self.bare = [bare for rows in self.pots if len(bare := rows[crops.labels[rows] == 0])]
        self.overgrown = overgrown if any(not crops.labels[rows].any() for rows in self.pots) else 0

    def __len__(self) -> int:
        return len(self.pot_of_example)

    def __getitem__(self, key: ExampleKey | int) -> WindowExample:
        generator = generator_of(key)
        window = self.windowing.for_training(self.pots[self.pot_of_example[row_of(key)]], self.times, generator)
        frames = self.crops.augmented_alike(window.rows.tolist(), generator)
        if generator.random() < self.overgrown:
            frames = self._next_door(frames, window, generator)
        return WindowExample(frames, window)

    def _next_door(self, plant: list[CropExample], window: Window, generator: np.random.Generator) -> list[CropExample]:
        """Frames of some pot from before it emerged, with this plant growing beside it."""
        bare = self.bare[generator.integers(len(self.bare))]
        pot = self.crops.augmented_alike(np.sort(generator.choice(bare, len(plant))).tolist(), generator)
        matrix = placement(self.crops.source.size, generator)
        frames, leaves = [], None
        for frame, neighbour, stage in zip(pot, plant, self.crops.labels[window.rows], strict=True):
            # A seedling that has only just emerged might land within the pot, where it would be the pot's own.
            if stage > 1 and not neighbour.crop.dark:
                leaves = neighbour.crop
            frames.append(frame._replace(crop=under_leaves(frame.crop, leaves, matrix)) if leaves else frame)
        return frames

    def collate(self, examples: Sequence[WindowExample]) -> WindowBatch:
        return WindowBatch.collate(examples)
