"""Whether lots differ in how many of their seeds emerge, or in when."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from plantbench.phenotyping.emergence_fits import fit_censored
from plantbench.phenotyping.holm import holm
from plantbench.phenotyping.kinetics import Lot

COLUMNS = ["lots", "unit", "chi2", "df", "p_t50", "p_final", "p", "p_holm"]
_MOST_LOTS_FOR_PAIRS = 12


def between_lots(lots: dict[str, Lot], shared_trays: bool) -> list[dict[str, Any]]:
    """A test of all lots together, then of each pair.

    Args:
        lots: By name.
        shared_trays: Whether replicates of the same name are one tray, whose effect can then be taken out.
    """
    if all(len(lot.replicates) == 1 for lot in lots.values()):
        lots = {name: lot for name, lot in lots.items() if lot.fit}
    pairs = list(combinations(lots, 2)) if 2 < len(lots) <= _MOST_LOTS_FOR_PAIRS else []
    tests = []
    for names in [tuple(lots), *pairs] if len(lots) > 1 else []:
        own = [lots[name] for name in names]
        has_replicates = any(len(lot.replicates) > 1 for lot in own)
        test = _over_replicates(own, shared_trays) if has_replicates else _over_seeds(own)
        if not has_replicates and shared_trays and len({lot.replicates[0] for lot in own}) > 1:
            test["p"] = np.nan  # Any difference may be the trays'.
        tests.append({"lots": ", ".join(names), **test})
    known = [test for test in tests[1:] if not np.isnan(test["p"])]
    for test, adjusted in zip(known, holm([test["p"] for test in known]), strict=True):
        test["p_holm"] = adjusted
    return [{"p_holm": test["p"]} | test for test in tests]


def _over_seeds(lots: list[Lot]) -> dict[str, Any]:
    """The likelihood ratio of a curve for each lot against one for all."""
    fits = [lot.fit for lot in lots if lot.fit]
    together = fit_censored(pd.concat([lot.pooled for lot in lots]))
    if len(fits) < len(lots) or together is None:
        return {"unit": "seed", "p": np.nan}
    statistic = max(0, 2 * (sum(fit.log_likelihood for fit in fits) - together.log_likelihood))
    freedom = 3 * (len(lots) - 1)
    return {"unit": "seed", "chi2": statistic, "df": freedom, "p": float(chdtrc(freedom, statistic))}


def _over_replicates(lots: list[Lot], shared_trays: bool) -> dict[str, Any]:
    """Analyses of variance of t50 and of the percentage. `p` is the smaller of the two, corrected for that choice."""
    table = pd.concat([lot.by_replicate.assign(lot=number) for number, lot in enumerate(lots)], ignore_index=True)
    share = table["emerged"].sum() / table["sown"].sum()
    # Replicates can agree by luck, but cannot be expected to agree better than chance among their seeds allows.
    by_chance = [
        np.nanvar(np.log(lot.resampled["t50_emerged"])) * len(lot.replicates) for lot in lots if lot.emerged > 1
    ]
    p_values = {
        "p_t50": _anova(np.log(table["t50_emerged"]), table, shared_trays, np.mean(by_chance) if by_chance else 0),
        "p_final": _anova(
            table["final_percent"] / 100, table, shared_trays, (share * (1 - share) / table["sown"]).mean()
        ),
    }
    known = [p for p in p_values.values() if not np.isnan(p)]
    return {"unit": "replicate", **p_values, "p": min(1, len(known) * min(known)) if known else np.nan}


def _anova(values: pd.Series, table: pd.DataFrame, shared_trays: bool, least_variance: float) -> float:
    """The p-value of `lot`: that of the F test or, if it is larger, that for a known variance of `least_variance`."""
    table, values = table[values.notna()], values.dropna()
    has_blocks = shared_trays and table["replicate"].duplicated().any()
    blocks = table["replicate"] if has_blocks else pd.Series(0, table.index)
    # Taking each block's mean out of both sides fits the blocks without a column for each.
    lots = pd.get_dummies(table["lot"], dtype=float)
    lots, values = (each - each.groupby(blocks).transform("mean") for each in (lots, values))
    if lots.shape[1] < 2:
        return np.nan
    effects, _, between, _ = np.linalg.lstsq(lots.to_numpy(), values.to_numpy(), rcond=1e-9)
    fitted, within = lots.to_numpy() @ effects, len(values) - blocks.nunique() - between
    if between < 1 or within < 1:
        return np.nan
    explained, left = fitted @ fitted, np.square(values - fitted).sum()
    if explained < 1e-18:
        return 1.0
    p = fdtrc(between, within, explained / between / max(left / within, 1e-300))
    return float(max(p, chdtrc(between, explained / max(least_variance, 1e-300))))
