"""Emergence kinetics from counts in intervals.

A table has `start, end, count`: so many seedlings reached a stage after `start` and by `end`. An infinite `end` holds
those that had not when last seen, at `start`.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares, minimize
from scipy.special import chdtrc, expit, logit

from plantbench.phenotyping.holm import holm

_Z = 1.959964
_REPLICATES = 1000
_FEWEST = 3  # seedlings for a curve to be fitted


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


def log_logistic(time: np.ndarray, slope: float, t50: float) -> np.ndarray:
    """Also known as the Hill curve."""
    with np.errstate(divide="ignore"):
        return expit(slope * (np.log(time) - np.log(t50)))


@dataclass
class Fit:
    """Maximum likelihood for a share `ever` that emerges along a log-logistic curve."""

    ever: float
    slope: float
    t50: float
    t50_ci: tuple[float, float]
    slope_ci: tuple[float, float]
    log_likelihood: float

    def curve(self, time: np.ndarray) -> np.ndarray:
        return self.ever * log_logistic(time, self.slope, self.t50)


def fit_censored(counts: pd.DataFrame) -> Fit | None:
    start, end, count = counts.loc[counts["count"] > 0, ["start", "end", "count"]].to_numpy(float).T
    seen = np.isfinite(end)
    if count[seen].sum() < _FEWEST:
        return None

    def badness(at: np.ndarray) -> float:
        ever, slope, t50 = expit(at[0]), np.exp(at[1]), np.exp(at[2])
        before = ever * log_logistic(start, slope, t50)
        chance = np.where(seen, ever * log_logistic(end, slope, t50), 1) - before
        return -float(count @ np.log(chance.clip(1e-300)))

    logs = np.log((start + end)[seen] / 2)
    middle = np.average(logs, weights=count[seen])
    spread = np.sqrt(np.average((logs - middle) ** 2, weights=count[seen])) + 0.01
    first = [logit(np.clip(count[seen].sum() / count.sum(), 0.01, 0.99)), np.log(1.8 / spread), middle]
    limits = [(-15, 15), (-3, 6), (middle - 5, middle + 5)]
    best = minimize(
        badness, first, method="L-BFGS-B", jac="3-point", bounds=limits, options={"ftol": 1e-15, "gtol": 1e-8}
    )

    # Wald intervals on the logarithms. Where all emerge, `ever` is at its limit and has no variance.
    steps = np.eye(3)[int(best.x[0] > 8) :] * 1e-4
    curvature = [
        [
            (badness(best.x + a + b) - badness(best.x + a - b) - badness(best.x - a + b) + badness(best.x - a - b))
            / 4e-8
            for b in steps
        ]
        for a in steps
    ]
    regular = np.linalg.eigvalsh(curvature).min() > 1e-3
    errors = np.sqrt(np.diag(np.linalg.inv(curvature))[-2:]) if regular else np.full(2, np.nan)
    slope_ci, t50_ci = (
        tuple(np.exp(value + _Z * error * np.array([-1, 1]))) for value, error in zip(best.x[1:], errors, strict=True)
    )
    return Fit(float(expit(best.x[0])), float(np.exp(best.x[1])), float(np.exp(best.x[2])), t50_ci, slope_ci, -best.fun)


def cumulative(counts: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The times of the looks, and (rows, times) the share of each row that is up by then, spread evenly in between."""
    start, end = counts["start"].to_numpy(float), counts["end"].to_numpy(float)
    times = np.unique(np.r_[start, end[np.isfinite(end)]])
    return times, ((times - start[:, None]) / (end - start)[:, None]).clip(0, 1)


def _time_of(level: np.ndarray, curves: np.ndarray, times: np.ndarray) -> np.ndarray:
    """When each of the rising `curves` reaches its level, interpolated; NaN if it never does."""
    reached = curves >= level[:, None] - 1e-9
    after, rows = reached.argmax(axis=1).clip(1), np.arange(len(curves))
    low, high = curves[rows, after - 1], curves[rows, after]
    time = times[after - 1] + (level - low) / (high - low) * (times[after] - times[after - 1])
    return np.where(reached.any(axis=1), time, np.nan)


def _hill(times: np.ndarray, share: np.ndarray, t50: float) -> dict[str, float]:
    tight: Any = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-14)
    fit = least_squares(
        lambda at: log_logistic(times, *np.exp(at)) - share, np.log([5, t50]), "3-point", ([-3, -20], [6, 20]), **tight
    )
    slope, middle = np.exp(fit.x)
    return {"hill_b": slope, "hill_c": middle, "hill_t90_t10": middle * (9 ** (1 / slope) - 9 ** (-1 / slope))}


def indices(counts: pd.DataFrame, fit: Fit | None, at_midpoints: bool) -> dict[str, float]:
    """Mean time and speed take each onset at its interval's middle or, as counts by hand do, at its end."""
    count, seen = counts["count"].to_numpy(float), np.isfinite(counts["end"].to_numpy(float))
    sown, emerged = count.sum(), count[seen].sum()
    share = emerged / sown
    centre = (share + _Z**2 / (2 * sown)) / (1 + _Z**2 / sown)  # Wilson's interval
    half = _Z * np.sqrt(share * (1 - share) / sown + _Z**2 / (4 * sown**2)) / (1 + _Z**2 / sown)
    found = {"sown": int(sown), "emerged": int(emerged), "final_percent": 100 * share}
    found |= {"final_percent_low": 100 * max(centre - half, 0), "final_percent_high": 100 * min(centre + half, 1)}
    if not emerged:
        return found

    # The first row is the lot as counted; the others are resamplings of its seeds.
    draws = np.vstack([count, np.random.default_rng(0).multinomial(int(sown), count / sown, _REPLICATES)])
    times, shares = cumulative(counts)
    curves, up = draws @ shares, draws[:, seen].sum(axis=1)
    when = (counts[["start", "end"]].mean(axis=1) if at_midpoints else counts["end"]).to_numpy(float)[seen]
    with np.errstate(invalid="ignore", divide="ignore"):
        estimates = {
            "t50_emerged": _time_of(up / 2, curves, times),
            "t50_sown": _time_of(np.full(len(up), sown / 2), curves, times),
            "mean_time": draws[:, seen] @ when / up,
            "t90_t10": _time_of(0.9 * up, curves, times) - _time_of(0.1 * up, curves, times),
            "speed": draws[:, seen] @ (1 / when),
        }
        found["time_variance"] = count[seen] @ (when - estimates["mean_time"][0]) ** 2 / (emerged - 1)
    for name, values in estimates.items():
        # Resamplings that never get there are the latest, and may leave the interval without an end.
        low, high = np.sort(values[1:])[[_REPLICATES // 40, -1 - _REPLICATES // 40]]
        found |= {name: values[0], f"{name}_low": low, f"{name}_high": high}
    if fit:
        found |= _hill(times[times > 0], curves[0, times > 0] / emerged, found["t50_emerged"])
        found |= {
            "fit_ever": fit.ever,
            "fit_slope": fit.slope,
            "fit_slope_low": fit.slope_ci[0],
            "fit_slope_high": fit.slope_ci[1],
        }
        found |= {"fit_t50": fit.t50, "fit_t50_low": fit.t50_ci[0], "fit_t50_high": fit.t50_ci[1]}
    return found


def between_lots(lots: dict[str, pd.DataFrame], fits: dict[str, Fit]) -> list[dict[str, Any]]:
    """Likelihood-ratio tests of one curve against one for each lot: for all lots, then for each pair."""
    pairs = list(combinations(fits, 2)) if 2 < len(fits) <= 12 else []
    tests: list[dict[str, Any]] = []
    for names in [tuple(fits), *pairs] if len(fits) > 1 else []:
        together = fit_censored(pd.concat([lots[name] for name in names]))
        assert together
        statistic = max(0, 2 * (sum(fits[name].log_likelihood for name in names) - together.log_likelihood))
        freedom = 3 * (len(names) - 1)
        tests.append(
            {"lots": ", ".join(names), "chi2": statistic, "df": freedom, "p": float(chdtrc(freedom, statistic))}
        )
    adjusted = [test["p"] for test in tests[:1]] + holm([test["p"] for test in tests[1:]])
    return [test | {"p_holm": p} for test, p in zip(tests, adjusted, strict=True)]
