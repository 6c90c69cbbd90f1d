"""From one pot's frames, in time order, to its stages."""

import numpy as np


def paper_filter(stages: np.ndarray) -> np.ndarray:
    """A sliding median of 5, then each stage made uniform between its first and last appearance."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(stages, 2, mode="edge"), 5)
    median = np.sort(windows, axis=1)[:, 2]
    smoothed = median.copy()
    for stage in np.unique(median):
        where = np.flatnonzero(median == stage)
        smoothed[where[0] : where[-1]] = stage
    return smoothed


def advancing_path(probabilities: np.ndarray, times: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The most likely stages that never go back, from (frames, stages) probabilities.

    Staying and advancing cost the same, so neither frame rate nor growth speed enters. A frame that is not
    usable gives no evidence and takes the stage of the nearest one that is.
    """
    seen = np.flatnonzero(usable)
    if not len(seen):
        return np.zeros(len(times), int)
    # The floor keeps one confidently wrong frame, such as a hand in the picture, from outweighing many.
    evidence = np.log(probabilities[seen] + 1e-3)
    total = np.vstack([np.zeros(evidence.shape[1]), evidence.cumsum(axis=0)])
    # gains[s][t]: how much better the first t frames are explained by stages below s than by s itself
    best, gains = total[:, 0], []
    for stage in range(1, evidence.shape[1]):
        gains.append(best - total[:, stage])
        best = total[:, stage] + np.maximum.accumulate(gains[-1])
    path, end = np.zeros(len(seen), int), len(seen)
    for gain in reversed(gains):
        end -= int(gain[end::-1].argmax())
        path[end:] += 1
    midpoints = times[seen][:-1] + np.diff(times[seen]) / 2
    return path[np.searchsorted(midpoints, times)]
