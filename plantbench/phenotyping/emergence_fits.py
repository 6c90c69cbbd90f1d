"""Smooth emergence curves, fitted to counts in intervals as `phenotyping.kinetics` describes them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares, minimize
from scipy.special import expit, logit

Z95 = 1.959964
_FEWEST = 3  # seedlings for a curve to be fitted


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

    def surprise(at: np.ndarray) -> float:
        """The negative log-likelihood."""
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
        surprise, first, method="L-BFGS-B", jac="3-point", bounds=limits, options={"ftol": 1e-15, "gtol": 1e-8}
    )

    # Wald intervals on the logarithms. Where all emerge, `ever` is at its limit and has no variance.
    steps = np.eye(3)[int(best.x[0] > 8) :] * 1e-4
    curvature = [
        [
            (surprise(best.x + a + b) - surprise(best.x + a - b) - surprise(best.x - a + b) + surprise(best.x - a - b))
            / 4e-8
            for b in steps
        ]
        for a in steps
    ]
    regular = np.linalg.eigvalsh(curvature).min() > 1e-3
    errors = np.sqrt(np.diag(np.linalg.inv(curvature))[-2:]) if regular else np.full(2, np.nan)
    slope_ci, t50_ci = (
        tuple(np.exp(value + Z95 * error * np.array([-1, 1]))) for value, error in zip(best.x[1:], errors, strict=True)
    )
    return Fit(float(expit(best.x[0])), float(np.exp(best.x[1])), float(np.exp(best.x[2])), t50_ci, slope_ci, -best.fun)


def fit_hill(times: np.ndarray, share: np.ndarray, t50: float) -> dict[str, float]:
    tight: Any = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-14)
    fit = least_squares(
        lambda at: log_logistic(times, *np.exp(at)) - share, np.log([5, t50]), "3-point", ([-3, -20], [6, 20]), **tight
    )
    slope, middle = np.exp(fit.x)
    return {"hill_b": slope, "hill_c": middle, "hill_t90_t10": middle * (9 ** (1 / slope) - 9 ** (-1 / slope))}
