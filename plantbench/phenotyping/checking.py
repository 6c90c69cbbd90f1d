"""Which photographs of a trial a person should count, and how many."""

import math

import pandas as pd

from plantbench.files import digest

#: The sample is meant to pin the model's error in a treatment down to this fraction of the trial's mean count.
PRECISION = 0.15
_FEWEST = 8


def turns(photographs: pd.DataFrame) -> pd.Series:
    """Each photograph's turn within its treatment, from 0. Every plot gives a random one before any gives a second.

    The order depends on the names alone, so a larger sample contains every smaller one.
    """
    shuffled = photographs.assign(
        luck=photographs["image"].map(digest), plot_luck=(photographs["treatment"] + photographs["plot"]).map(digest)
    ).sort_values("luck")
    shuffled["round"] = shuffled.groupby(["treatment", "plot"]).cumcount()
    return shuffled.sort_values(["round", "plot_luck"]).groupby("treatment").cumcount().reindex(photographs.index)


def sample_size(photographs: pd.DataFrame, mean_count: float, error_variance: float) -> int:
    """The photographs to count in each treatment.

    Args:
        photographs: With `treatment` and `plot`.
        mean_count: The plants in a photograph.
        error_variance: The variance of the model's error in a photograph.
    """
    by_treatment = photographs.groupby("treatment")
    available, plots = by_treatment.size().max(), by_treatment["plot"].nunique().max()
    needed = 1.96**2 * error_variance / (PRECISION * max(mean_count, 1e-3)) ** 2
    needed = max(needed / (1 + needed / available), _FEWEST)  # A sample that is most of the photographs says more.
    if needed > plots:  # Then every plot gives as many.
        needed = plots * math.ceil(needed / plots)
    return int(min(math.ceil(needed), available))
