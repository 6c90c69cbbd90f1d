"""Putting windows together from frames that arrive one by one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from plantbench.batches import CropExample, WindowExample
from plantbench.preprocessing.sources import Crop
from plantbench.preprocessing.windows import Window, without_frames


def filled_windows(windows: list[Window], crops: Iterable[tuple[int, Crop]]) -> Iterator[WindowExample]:
    """Each window as soon as its frames are there. A frame is kept only until its last window has gone."""
    windows_of_row: dict[int, list[int]] = defaultdict(list)
    awaited: Counter[int] = Counter()
    for number, window in enumerate(windows):
        for row in set(window.rows.tolist()):
            windows_of_row[row].append(number)
            awaited[number] += 1
    kept: dict[int, Crop] = {}

    def example(window: Window) -> WindowExample:
        return WindowExample([CropExample(kept[row], row=row) for row in window.rows.tolist()], window)

    for row, crop in crops:
        kept[row] = crop
        for number in windows_of_row[row]:
            awaited[number] -= 1
            if not awaited[number]:
                yield example(windows[number])
                for used in set(windows[number].rows.tolist()):
                    if not any(awaited[other] for other in windows_of_row[used] if other != number):
                        kept.pop(used)
    for number in +awaited:  # These wait for a file that could not be read.
        is_missing = np.array([row not in kept for row in windows[number].rows.tolist()])
        if not is_missing.all():
            yield example(without_frames(windows[number], is_missing))
