"""Emergence curves and their figures."""

from typing import Any

import numpy as np
import pandas as pd

from plantbench.phenotyping.kinetics import Fit, cumulative
from plantbench.reports.pages import Chapter, Picture, Section, page
from plantbench.reports.text import TextTable

_SHOWN = {
    "final_percent": "Final %",
    "t50_emerged": "t50 of emerged",
    "t50_sown": "t50 of sown",
    "mean_time": "Mean time",
    "t90_t10": "t90 − t10",
    "speed": "Speed Σ n/t",
}


def _figure(value: Any) -> str:
    return "–" if pd.isna(value) else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def lots_table(lots: pd.DataFrame, stage: str, unit: str, intervals: list[str] | None = None) -> TextTable:
    rows = []
    for lot in lots[lots["stage"] == stage].to_dict("records"):
        cells = [lot["lot"], f"{lot['emerged']} of {lot['sown']}"]
        for name in _SHOWN:
            value, low, high = (_figure(lot.get(name + end)) for end in ("", "_low", "_high"))
            cells.append(f"{value}\n({low} to {high})" if value != "–" and name in (intervals or _SHOWN) else value)
        rows.append(cells)
    return TextTable(f"{stage}: times in {unit}, with 95% intervals", ["Lot", "Reached", *_SHOWN.values()], rows)


def kinetics_page(
    counts: dict[str, dict[str, pd.DataFrame]],
    fits: dict[str, dict[str, Fit]],
    lots: pd.DataFrame,
    tests: pd.DataFrame,
    unit: str,
    notes: list[str],
) -> bytes:
    from plantbench.reports.plots import PALETTE, legend, plot

    sections = []
    for stage, of_lots in counts.items():
        pictures: list[Picture] = []
        names = list(of_lots)
        for first in range(0, len(names), len(PALETTE)):
            with plot(
                pictures, "Points: as observed. Lines: the fitted curve, which allows for nights and gaps."
            ) as axes:
                points = []
                for color, lot in zip(PALETTE, names[first:], strict=False):
                    times, shares = cumulative(table := of_lots[lot])
                    points += axes.plot(times, 100 * table["count"] @ shares / table["count"].sum(), ".", color=color)
                    if fit := fits[stage].get(lot):
                        axes.plot(fine := np.linspace(0, times.max(), 200), 100 * fit.curve(fine), color=color)
                axes.set(xlabel=unit, ylabel=f"{stage} (% of sown)", ylim=(-2, 102))
                legend(axes, points, names[first : first + len(points)])
        tables = [lots_table(lots, stage, unit)]
        if len(own := tests[tests["stage"] == stage]):
            rows = [[row.lots, f"{row.chi2:.1f}", str(row.df), f"{row.p_holm:.2g}"] for row in own.itertuples()]
            method = "Likelihood-ratio tests of one curve against a curve for each lot. Pairs are Holm-corrected."
            tables.append(TextTable("Do the lots differ?", ["Lots", "χ²", "df", "p"], rows, [method]))
        sections.append(Section(stage, tables=tables, plots=pictures))
    summary = (
        "t50 of emerged is when half of the seedlings that ever reached a stage had done so; t50 of sown, half of all "
        "seeds. Intervals treat seeds as independent, and do not cover a model's mistakes."
    )
    return page("Emergence kinetics", [Chapter("Emergence kinetics", summary, sections, notes)])
