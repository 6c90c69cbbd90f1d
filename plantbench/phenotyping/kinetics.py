"""Emergence kinetics from counts in intervals.

A table has `start, end, count`: so many seedlings reached a stage after `start` and by `end`. An infinite `end` holds
those that had not when last seen, at `start`. A column `replicate` may name each row's tray or dish.
"""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtrit

from plantbench.phenotyping.emergence_fits import Z95, Fit, fit_censored, fit_hill

_RESAMPLINGS = 1000
_CELLS_AT_ONCE = 10**6
_TIMES = ("t50_emerged", "t50_sown", "mean_time", "t90_t10", "speed")


def onset_intervals(frames: pd.DataFrame, stages: list[str]) -> pd.DataFrame:
    """`pot, stage, start, end` from usable frames with `pot, hours, code`.

    An onset lies between the last frame before it and the first that shows it, however long the night or gap between.
    """
    tables = []
    for code, stage in enumerate(stages[1:], 1):
        end = frames["hours"].where(frames["code"] >= code, np.inf).groupby(frames["pot"]).min()
        start = frames["hours"].where(frames["hours"] < frames["pot"].map(end), 0).groupby(frames["pot"]).max()
        tables.append(pd.DataFrame({"stage": stage, "start": start, "end": end}).reset_index())
    return pd.concat(tables, ignore_index=True)


class Intervals:
    """The distinct intervals of one lot. Its methods take (n, intervals) counts: n versions of the lot at once.

    Args:
        start: Where each interval begins.
        end: Where it ends.
        at_midpoints: Whether mean time and speed take an onset at its interval's middle or, as counts by hand do, at
            its end.
    """

    def __init__(self, start: np.ndarray, end: np.ndarray, at_midpoints: bool) -> None:
        self.seen = np.isfinite(end)
        self.when = ((start + end) / 2 if at_midpoints else end)[self.seen]
        self.times = np.unique(np.r_[0, start, end[self.seen]])
        # A seedling adds a constant slope to the curve, from the start of its interval to the end.
        rows, slopes = np.flatnonzero(self.seen), 1 / (end - start)[self.seen]
        places = np.tile(rows, 2), np.searchsorted(self.times, np.r_[start[rows], end[rows]])
        self._slope_changes = csr_array((np.r_[slopes, -slopes], places), (len(start), len(self.times)))

    def curves(self, counts: np.ndarray) -> np.ndarray:
        """(n, times) how many seedlings are up by each time."""
        slopes = (counts @ self._slope_changes).cumsum(axis=1)[:, :-1]
        return np.c_[np.zeros(len(counts)), (slopes * np.diff(self.times)).cumsum(axis=1)]

    def figures(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        if counts.size > _CELLS_AT_ONCE and len(counts) > 1:
            halves = [self.figures(half) for half in np.array_split(counts, 2)]
            return {name: np.concatenate([half[name] for half in halves]) for name in halves[0]}
        curves, sown, up = self.curves(counts), counts.sum(axis=1), counts[:, self.seen].sum(axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            return {
                "final_percent": 100 * up / sown,
                "t50_emerged": self._time_of(up / 2, curves),
                "t50_sown": self._time_of(sown / 2, curves),
                "mean_time": counts[:, self.seen] @ self.when / up,
                "t90_t10": self._time_of(0.9 * up, curves) - self._time_of(0.1 * up, curves),
                "speed": counts[:, self.seen] @ (1 / self.when),
            }

    def _time_of(self, level: np.ndarray, curves: np.ndarray) -> np.ndarray:
        """When each curve first reaches its level, interpolated. NaN if it never does."""
        reached = (curves >= level[:, None] * (1 - 1e-7)) & (level[:, None] > 0)
        after, rows = reached.argmax(axis=1).clip(1).clip(max=len(self.times) - 1), np.arange(len(curves))
        low, high = curves[rows, after - 1], curves[rows, after]
        before = self.times[after - 1]
        time = before + ((level - low) / (high - low)).clip(max=1) * (self.times[after] - before)
        return np.where(reached.any(axis=1), time, np.nan)


class Lot:
    """One lot's seeds in one stage.

    Attributes:
        replicates: The names of its trays or dishes.
        counts: (replicates, intervals)
        first_look: The time before which nothing was seen, if that is far longer than between the later looks, or 0.
    """

    def __init__(self, table: pd.DataFrame, at_midpoints: bool) -> None:
        by_interval = table.groupby(["start", "end"], as_index=False)
        self.pooled, self.at_midpoints = by_interval["count"].sum(), at_midpoints
        self.start, self.end, self.count = self.pooled.to_numpy(float).T
        self.intervals = Intervals(self.start, self.end, at_midpoints)
        numbers, names = pd.factorize(table["replicate"] if "replicate" in table else np.zeros(len(table)))
        places = numbers, by_interval.ngroup().to_numpy()
        counts = csr_array((table["count"].to_numpy(float), places), (len(names), len(self.count))).toarray()
        self.replicates, self.counts = list(names[counts.any(axis=1)]), counts[counts.any(axis=1)]
        self.sown, self.emerged = self.count.sum(), self.count[self.intervals.seen].sum()
        self.last_look = self.intervals.times[-1]

        later = (self.end - self.start)[self.intervals.seen & (self.start > 0)]
        self._usual_gap = np.median(later) if len(later) else 0
        self._is_unwatched = self.intervals.seen & (self.start == 0) & (self.end > 2 * self._usual_gap)
        self.first_look = self.end[self._is_unwatched].min() if self._is_unwatched.any() else 0.0

    @cached_property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """For each figure that hangs on when the seedlings of the first look came up, the least and the most it is."""
        if not self.count[self._is_unwatched].any():
            return {}
        at_once = Intervals(self.start, np.where(self._is_unwatched, self.end * 1e-6, self.end), self.at_midpoints)
        at_last = Intervals(
            np.where(self._is_unwatched, self.end * (1 - 1e-6), self.start), self.end, self.at_midpoints
        )
        early, late = (each.figures(self.count[None]) for each in (at_once, at_last))
        bounds = {}
        for name in ("t50_emerged", "t50_sown", "mean_time", "t90_t10"):
            low, high = sorted([early[name][0], late[name][0]])
            if name == "t90_t10" and self.count[self._is_unwatched].sum() >= 0.9 * self.emerged:
                high = self.end[self._is_unwatched].max()  # Those seedlings may also have been spread over that time.
            if high - low > max(self._usual_gap, 0.05 * high):
                bounds[name] = round(low, 3), round(high, 3)
        return bounds

    @cached_property
    def fit(self) -> Fit | None:
        return None if "t50_emerged" in self.bounds else fit_censored(self.pooled)

    @cached_property
    def resampled(self) -> dict[str, np.ndarray]:
        """The figures of lots whose seeds are drawn from these at random."""
        generator, rounds = np.random.default_rng(0), -(-_RESAMPLINGS * len(self.count) // _CELLS_AT_ONCE)
        sizes = map(len, np.array_split(np.arange(_RESAMPLINGS), rounds))
        parts = [
            self.intervals.figures(generator.multinomial(int(self.sown), self.count / self.sown, size).astype(float))
            for size in sizes
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    @cached_property
    def by_replicate(self) -> pd.DataFrame:
        """Each replicate's own figures. A t50 from before the first look is left out."""
        figures = pd.DataFrame(self.intervals.figures(self.counts)).assign(replicate=self.replicates)
        figures["sown"], figures["emerged"] = self.counts.sum(axis=1), self.counts[:, self.intervals.seen].sum(axis=1)
        is_unseen = 2 * self.counts[:, self._is_unwatched].sum(axis=1) >= figures["emerged"]
        figures["t50_emerged"] = figures["t50_emerged"].mask(is_unseen)
        return figures[["replicate", "sown", "emerged", "final_percent", "t50_emerged"]]

    @property
    def is_still_rising(self) -> bool:
        """Whether seeds are left, and over a twentieth of the seedlings came in the last tenth of the time."""
        before = np.interp(0.9 * self.last_look, self.intervals.times, self.intervals.curves(self.count[None])[0])
        return bool(self._usual_gap and self.emerged < self.sown and self.emerged - before > 0.05 * self.emerged)

    def band(self, times: np.ndarray) -> pd.DataFrame:
        """The percentage of seeds that are up by each of the times, and its 95% interval."""
        curves = np.array([np.interp(times, self.intervals.times, each) for each in self.intervals.curves(self.counts)])
        total = curves.sum(axis=0).clip(0, self.sown)
        low, high = wilson(total, self.sown)
        if len(curves) > 1:
            margin = _jackknife_margin((total - curves) / (self.sown - self.counts.sum(axis=1, keepdims=True)))
            low, high = np.minimum(low, total / self.sown - margin), np.maximum(high, total / self.sown + margin)
        shares = {"percent": total / self.sown, "low": low.clip(0, 1), "high": high.clip(0, 1)}
        return pd.DataFrame({"time": times, **{name: 100 * values for name, values in shares.items()}})

    def indices(self) -> dict[str, float]:
        """Each interval spans both that over the replicates and that over the seeds, which few replicates can miss."""
        final = self.band(np.array([self.last_look])).iloc[0]
        found: dict[str, float] = {"sown": int(self.sown), "emerged": int(self.emerged)}
        found |= {"replicates": len(self.replicates), "final_percent": 100 * self.emerged / self.sown}
        found |= {"final_percent_low": final["low"], "final_percent_high": final["high"]}
        found |= {"last_look": self.last_look, "still_rising": self.is_still_rising}
        if not self.emerged:
            return found
        values = {name: each[0] for name, each in self.intervals.figures(self.count[None]).items()}
        margins = self._margins_over_replicates()
        for name in _TIMES:
            low, high = self._over_seeds(name)
            if margins:
                low, high = (
                    np.fmin(low, max(values[name] - margins[name], 0)),
                    np.maximum(high, values[name] + margins[name]),
                )
            figure = (np.nan, *self.bounds[name]) if name in self.bounds else (values[name], low, high)
            if name == "speed" and "mean_time" in self.bounds:
                figure = (np.nan,) * 3
            found |= dict(zip((name, f"{name}_low", f"{name}_high"), figure, strict=True))
        squares = self.count[self.intervals.seen] @ (self.intervals.when - found["mean_time"]) ** 2
        found["time_variance"] = squares / (self.emerged - 1) if self.emerged > 1 else np.nan
        return found | self._fitted(values["t50_emerged"])

    def _over_seeds(self, name: str) -> tuple[float, float]:
        # Resamplings that never get there are the latest, and may leave the interval without an end.
        low, high = np.sort(self.resampled[name])[[_RESAMPLINGS // 40, -1 - _RESAMPLINGS // 40]]
        fullest = np.where(self.intervals.seen, self.count, 0).argmax()
        start, end = self.start[fullest], self.end[fullest]
        if name.startswith("t50") and self.count[fullest] > self.emerged / 2 and start <= low <= high <= end:
            return start, end  # Most seedlings came up between two looks, and resampling cannot show when.
        return low, high

    def _margins_over_replicates(self) -> dict[str, float]:
        if len(self.replicates) < 2:
            return {}
        others = self.count - self.counts
        scaled = others * self.sown / others.sum(axis=1, keepdims=True)  # Speed grows with the number of seeds.
        return {name: float(_jackknife_margin(values)) for name, values in self.intervals.figures(scaled).items()}

    def _fitted(self, t50: float) -> dict[str, float]:
        if not self.fit:
            return {}
        times, curve = self.intervals.times, self.intervals.curves(self.count[None])[0]
        found = fit_hill(times[1:], curve[1:] / self.emerged, t50) | {"fit_ever": self.fit.ever}
        for name in ("slope", "t50"):
            value, (low, high) = getattr(self.fit, name), getattr(self.fit, f"{name}_ci")
            if self._fits_of_others:
                logs = np.log([getattr(fit, name) if fit else np.nan for fit in self._fits_of_others])
                factor = np.exp(_jackknife_margin(logs).clip(max=50))
                low, high = np.minimum(low, value / factor), np.maximum(high, value * factor)
            found |= {f"fit_{name}": value, f"fit_{name}_low": low, f"fit_{name}_high": high}
        return found

    @cached_property
    def _fits_of_others(self) -> list[Fit | None]:
        """With each replicate left out in turn or, if there are many, each tenth of them."""
        if len(self.replicates) < 2:
            return []
        parts = np.array_split(self.counts, min(len(self.counts), 10))
        return [fit_censored(self.pooled.assign(count=self.count - part.sum(axis=0))) for part in parts]


def _jackknife_margin(without_each: np.ndarray) -> np.ndarray:
    """Half of a 95% t interval, from a figure's values with each replicate left out in turn along the first axis."""
    replicates = len(without_each)
    return stdtrit(replicates - 1, 0.975) * np.sqrt((replicates - 1) * without_each.var(axis=0))


def wilson(count: np.ndarray, total: float) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's 95% interval for the fraction `count / total`."""
    share, scale = count / total, 1 + Z95**2 / total
    half = Z95 * np.sqrt(share * (1 - share) / total + Z95**2 / (4 * total**2)) / scale
    centre = (share + Z95**2 / (2 * total)) / scale
    return centre - half, centre + half
