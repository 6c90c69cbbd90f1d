"""Rows that simulate whole experiments, to see whether intervals and tests keep their promises."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.bench import Bench, Line
from plantbench.phenotyping.densities import as_counted, corrected
from plantbench.phenotyping.kinetics import Lot
from plantbench.phenotyping.lot_tests import between_lots


def checked_intervals(
    missed: float, trials: int, plots: int = 4, photographs: int = 20, mean: float = 15, plot_spread: float = 0.1
) -> dict[str, float]:
    """One treatment of a weed trial, in which 8 photographs are also counted by hand.

    Weeds come in patches: a photograph's count has a coefficient of variation of about 0.6 within its plot. The
    detector misses each plant with the chance `missed`, and adds 3% of false ones.
    """
    generator, found = np.random.default_rng(18), []
    plot = np.repeat(np.arange(plots), photographs)
    is_checked = (np.arange(len(plot)) % photographs * plots + plot) < 8
    for _ in range(trials):
        of_plots = generator.gamma(plot_spread**-2, mean * plot_spread**2, plots)
        true = generator.poisson(generator.gamma(3, of_plots[plot] / 3))
        count = generator.binomial(true, 1 - missed) + generator.poisson(0.03 * mean, len(plot))
        table = pd.DataFrame({"plot": plot, "area": 1, "count": count, "checked": np.where(is_checked, true, np.nan)})
        found.append([each.interval for each in (corrected(table), as_counted(table), as_counted(table, "checked"))])
    low, high = np.array(found).T
    covered, widths = ((low <= mean) & (mean <= high)).mean(axis=1), (high - low).mean(axis=1)
    return {"checked_coverage": covered[0], "unchecked_coverage": covered[1], "width_ratio": widths[0] / widths[2]}


def census_intervals(bench: Bench) -> Iterator[Line]:
    """Coverage and width of `census --checked` in 500 simulated trials."""
    designs: dict[str, dict[str, float]] = {
        "4 plots of 20 photographs": {},
        "plots that differ by 30%": {"plot_spread": 0.3},
        "half a plant in a photograph": {"mean": 0.5},
        "60 plots of one photograph": {"plots": 60, "photographs": 1},
    }
    for name, design in designs.items():
        for missed in (1 / 3, 0.03, 1):
            found = checked_intervals(missed, 500, **design)  # type: ignore[arg-type]
            yield Line(
                f"simulated trials, {name}, {missed:.0%} missed",
                f"covers {found['checked_coverage']:.1%}; {found['width_ratio']:.2f} of the hand counts' width",
                f"covers {found['unchecked_coverage']:.1%} unchecked",
            )


def tray_experiments(trays: int, slower: float, experiments: int) -> dict[str, float]:
    """Two lots, each on trays of 84 pots that are filmed hourly by day for ten days.

    Onsets are log-logistic about 72 h. Trays differ by 5% in time, and by 0.3 in the log odds of emerging at all.
    """
    generator, looks = np.random.default_rng(19), np.arange(241.0)
    looks = np.r_[looks[looks % 24 < 16], np.inf]
    found = []
    for _ in range(experiments):
        lots = {}
        for name, median in (("first", 72), ("second", 72 * slower)):
            of_trays = median * np.exp(generator.normal(0, 0.05, (trays, 1)))
            hours = of_trays * np.exp(generator.logistic(0, 0.1, (trays, 84)))
            emerges = generator.logistic(size=(trays, 84)) < generator.normal(1.7, 0.3, (trays, 1))
            after = np.searchsorted(looks, np.where(emerges, hours, 1e9)).ravel()
            table = pd.DataFrame({"start": looks[after - 1], "end": looks[after], "count": 1})
            lots[name] = Lot(table.assign(replicate=np.repeat(np.arange(trays), 84)), at_midpoints=True)
        t50 = lots["first"].indices()
        is_covered = t50["t50_emerged_low"] <= 72 <= t50["t50_emerged_high"]
        found.append((between_lots(lots, shared_trays=False)[0]["p"] < 0.05, is_covered))
    return dict(zip(("called_different", "coverage"), np.mean(found, axis=0), strict=True))


def tray_effects(bench: Bench) -> Iterator[Line]:
    """False differences, coverage of t50 and power of `kinetics` in 500 simulated experiments."""
    for trays in (3, 4):
        same, *others = (tray_experiments(trays, slower, 500) for slower in (1, 1.15, 1.3))
        yield Line(
            f"simulated experiments, {trays} trays a lot",
            f"{same['called_different']:.1%} false, covers {same['coverage']:.1%}; power for 15% and 30% slower: "
            + ", ".join(f"{each['called_different']:.0%}" for each in others),
        )
