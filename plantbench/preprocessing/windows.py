"""Which of a pot's frames a network sees together."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from plantbench.metrics.stages import pot_rows

_GLIMPSES = 0.15  # of the spread windows in training


class Window(NamedTuple):
    """Frames of one pot in time order. A pot with too few repeats its last."""

    rows: np.ndarray  # (T,) positions in the table of frames
    hours: np.ndarray  # (T,) since the window's first frame
    answers: np.ndarray  # (T,) bool: the frames that take their prediction from this window


@dataclass(frozen=True)
class Windowing:
    """Windows of `length` frames: consecutive ones, or if they are `spread`, from all of a pot's time-lapse."""

    length: int
    spread: bool = False

    def for_prediction(self, frames: pd.DataFrame) -> list[Window]:
        """Exactly one of them answers for each frame. Those of different pots that share image files are together."""
        times, numbered = frames["time"].to_numpy(), []
        for rows in pot_rows(frames):
            plans = self._interleaved(len(rows)) if self.spread else self._overlapping(len(rows))
            for number, (positions, answers) in enumerate(plans):
                numbered.append((number, self._window(rows[positions], times, answers)))
        return [window for _, window in sorted(numbered, key=lambda pair: pair[0])]

    def _interleaved(self, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        step = math.ceil(count / self.length)
        every_nth = [np.arange(first, count, step) for first in range(step)]
        return [(positions, np.ones(len(positions), bool)) for positions in every_nth]

    def _overlapping(self, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """They overlap by half, and each answers for its middle. So a frame has neighbours on both sides."""
        length = min(self.length, count)
        starts = np.unique(np.r_[np.arange(0, count - length, max(1, length // 2)), count - length])
        borders = np.r_[0, (starts[:-1] + starts[1:] + length) // 2, count]
        windows = starts[:, None] + np.arange(length)
        return list(zip(windows, (windows >= borders[:-1, None]) & (windows < borders[1:, None]), strict=True))

    def for_training(self, rows: np.ndarray, times: np.ndarray, generator: np.random.Generator) -> Window:
        """A random one of the pot whose frames are `rows`."""
        count, length = len(rows), min(self.length, len(rows))
        if self.spread:
            first, end = _random_part(count, generator)
            borders = np.linspace(first, end, min(length, end - first) + 1).astype(int)
            positions = generator.integers(borders[:-1], borders[1:])
        else:
            start = np.clip(generator.integers(count) - length // 2, 0, count - length)
            positions = start + np.arange(length)
        return self._window(rows[positions], times, np.ones(len(positions), bool))

    def _window(self, rows: np.ndarray, times: np.ndarray, answers: np.ndarray) -> Window:
        missing = (0, self.length - len(rows))
        rows = np.pad(rows, missing, mode="edge")
        hours = (times[rows] - times[rows[0]]) / np.timedelta64(1, "h")
        return Window(rows, hours.astype(np.float32), np.pad(answers, missing))


def _random_part(count: int, generator: np.random.Generator) -> tuple[int, int]:
    """The first and the end of most of a film, so that a frame's position does not give its stage away.

    Now and then it is only a glimpse, since a model may be shown a film that begins late, or a single image.
    """
    if generator.random() < _GLIMPSES:
        length = int(count ** generator.random())
        first = int(generator.integers(count - length + 1))
        return first, first + length
    first = int(count * max(0, generator.uniform(-0.25, 0.25)))
    return first, count - int(count * max(0, generator.uniform(-0.4, 0.4)))


def without_frames(window: Window, is_missing: np.ndarray) -> Window:
    """The window with its last remaining frame repeated, in place of those that could not be read."""
    kept = np.flatnonzero(~is_missing)
    padded = np.pad(kept, (0, int(is_missing.sum())), mode="edge")
    answers = np.pad(window.answers[kept], (0, int(is_missing.sum())))
    return Window(window.rows[padded], window.hours[padded] - window.hours[kept[0]], answers)
