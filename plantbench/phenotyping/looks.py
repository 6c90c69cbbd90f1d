"""When somebody last looked before each onset that they noted, to judge by the noted times alone."""

import numpy as np

_DAY = 24 * 60
_FEWEST = 4  # different times, before their spacing says anything


def minutes_since_last_look(times: np.ndarray) -> np.ndarray:
    """For each of the datetime64 `times`.

    Times that all lie on a grid, such as whole hours, were looked for on that grid. And a part of the day in which
    none was ever noted is a night, if so long a gap would hardly come about by chance.
    """
    minutes = times.astype("datetime64[m]").astype(np.int64)
    distinct = np.unique(minutes)
    if len(distinct) < _FEWEST:
        return np.ones(len(times))
    step = np.gcd.reduce([*np.diff(distinct), _DAY])
    of_day, position = np.unique(minutes % _DAY, return_inverse=True)
    gaps = np.diff(of_day, prepend=of_day[-1] - _DAY)
    by_chance = len(of_day) * (1 - (gaps - step) / _DAY) ** (len(distinct) - 1)
    return np.where(by_chance < 0.01, gaps, step)[position]
