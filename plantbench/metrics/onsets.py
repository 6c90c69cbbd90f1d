"""Whether onsets are early or late, invented or missed."""

import numpy as np

from plantbench.metrics.measures import Measure, ratio_of


def onset_measures(
    true: np.ndarray, said: np.ndarray, hours: np.ndarray, pots: list[np.ndarray], groups: np.ndarray, stages: list[str]
) -> dict[str, Measure]:
    """`true`, `said`, `hours` and `groups` have a value for each frame, and `pots` has each pot's frames in order."""
    true_onsets, onsets = (
        np.array([_onsets(codes[rows], hours[rows], len(stages)) for rows in pots]) for codes in (true, said)
    )
    group_of_pot, size = groups[[rows[0] for rows in pots]], groups.max() + 1

    def mean_over(chosen: np.ndarray, values: np.ndarray) -> Measure:
        own = group_of_pot[chosen]
        return ratio_of(np.bincount(own, values[chosen], size), np.bincount(own, minlength=size))

    is_empty, seems_empty = np.isnan(true_onsets[:, 0]), np.isnan(onsets[:, 0])
    found = {
        "false_emergence_rate": mean_over(is_empty, ~seems_empty),
        "missed_emergence_rate": mean_over(~is_empty, seems_empty),
    }
    for stage, truth, predicted in zip(stages[1:], true_onsets.T, onsets.T, strict=True):
        found[f"onset_bias_hours/{stage}"] = mean_over((truth > 0) & ~np.isnan(predicted), predicted - truth)
        found[f"t50_bias_hours/{stage}"] = _difference_of_medians(predicted, truth, group_of_pot)
    return found


def _onsets(codes: np.ndarray, hours: np.ndarray, stages: int) -> np.ndarray:
    """For each stage but the first, the hours that a pot spends before it. NaN if it never gets there."""
    is_before = codes < np.arange(1, stages)[:, None]
    return np.where(is_before.all(axis=1), np.nan, is_before[:, :-1] @ np.diff(hours))


def _difference_of_medians(first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> Measure:
    def measure(weights: np.ndarray | None) -> np.ndarray:
        of_pots = np.ones((1, len(groups))) if weights is None else weights[:, groups]
        difference = _medians(first, of_pots) - _medians(second, of_pots)
        return difference[0] if weights is None else difference

    return measure


def _medians(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The median of the values that are not NaN, for each row of how often they occur."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    if not len(order):
        return np.full(len(counts), np.nan)
    so_far = counts[:, order].cumsum(axis=1)
    half = so_far[:, -1:] / 2
    lower, upper = values[order][(so_far >= half).argmax(axis=1)], values[order][(so_far > half).argmax(axis=1)]
    return np.where(half[:, 0] > 0, (lower + upper) / 2, np.nan)
