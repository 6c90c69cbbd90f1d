"""Emergence curves and their figures, as figure files and a page."""

import re
import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.markers import CARETLEFTBASE

from plantbench.reports.kinetics_text import lots_table, tests_table
from plantbench.reports.pages import Chapter, Picture, Section, page
from plantbench.reports.plots import PALETTE, legend, printable

# Lots differ in line and marker as well as in colour, so a figure can be read in grey.
_LINES = ["-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (7, 3))]
_MARKERS = "osD^vP"
_CAPTION = (
    "Left: the seeds that had reached the stage, with 95% bands. Right: t50 of the emerged with its 95% interval; "
    "small circles are single trays or dishes, and an arrowhead is a bound."
)


def kinetics_files(
    lots: pd.DataFrame,
    replicates: pd.DataFrame,
    curves: pd.DataFrame,
    tests: pd.DataFrame,
    unit: str,
    method: str,
    notes: list[str],
) -> dict[str, bytes]:
    """The page, and a PDF and an SVG file for each stage, by file name."""
    files: dict[str, bytes] = {}
    sections = []
    for number, (stage, own) in enumerate(lots.groupby("stage", sort=False), 1):
        figure = _stage_figure(own, replicates[replicates["stage"] == stage], curves[curves["stage"] == stage], unit)
        name = re.sub(r"\W+", "_", stage)[:50]
        files |= {f"figures/{number}_{name}.{suffix}": contents for suffix, contents in figure.items()}
        tables = [lots_table(lots, stage, unit)]
        if len(own_tests := tests[tests["stage"] == stage]):
            tables.append(tests_table(own_tests))
        sections.append(Section(stage, figure=Picture.of(figure["svg"], "svg+xml", _CAPTION), tables=tables))
    first = lots[lots["stage"] == lots["stage"].iloc[0]]
    summary = f"{first['sown'].sum():,} seeds in {len(first):,} lot(s)."
    chapter = Chapter("Emergence kinetics", summary, [*sections, Section("Method", method)], notes)
    return files | {"kinetics.html": page("Emergence kinetics", [chapter])}


def _stage_figure(lots: pd.DataFrame, replicates: pd.DataFrame, curves: pd.DataFrame, unit: str) -> dict[str, bytes]:
    """A row of two panels for every six lots."""
    files: dict[str, bytes] = {}
    groups = [lots[first : first + len(_LINES)] for first in range(0, len(lots), len(_LINES))]
    stage = lots["stage"].iloc[0] + (" (simulated)" if "simulated" in lots else "")
    latest = curves["time"].max()
    with printable(files, 7, 3 * len(groups), ("pdf", "svg")) as figure:
        for row, group in zip(figure.subfigures(len(groups), squeeze=False).flat, groups, strict=True):
            left, right = row.subplots(1, 2, width_ratios=(2, 1))
            lines = []
            for number, lot in enumerate(group.to_dict("records")):
                style = {"color": PALETTE[number], "marker": _MARKERS[number], "markersize": 4}
                lines.append(_draw_curve(left, curves[curves["lot"] == lot["lot"]], number, style))
                _draw_t50(right, lot, replicates["t50_emerged"][replicates["lot"] == lot["lot"]], number, style)
            left.set(xlabel=unit, ylabel=textwrap.fill(f"{stage}, % of sown", 40))
            left.set(xlim=(0, 1.02 * latest or 1), ylim=(-2, 102))
            right.set_yticks(range(len(group)), [textwrap.fill(name, 18) for name in group["lot"]])
            right.set(xlabel=f"t50, {unit}", ylim=(len(group) - 0.4, -0.6))
            legend(left, lines, list(group["lot"]))
    return files


def _draw_curve(axes: Any, curve: pd.DataFrame, number: int, style: dict[str, Any]) -> Any:
    axes.fill_between(curve["time"], curve["low"], curve["high"], color=style["color"], alpha=0.15, linewidth=0)
    every = (0.02 * number, 0.12) if len(curve) > 20 else None
    return axes.plot(curve["time"], curve["percent"], linestyle=_LINES[number], markevery=every, **style)[0]


def _draw_t50(axes: Any, lot: dict[str, Any], replicates: pd.Series, number: int, style: dict[str, Any]) -> None:
    value, low, high = (lot.get(f"t50_emerged{ending}", np.nan) for ending in ("", "_low", "_high"))
    if pd.isna(value):
        axes.plot([high], [number], **style | {"marker": CARETLEFTBASE, "markersize": 9})
        return
    axes.plot([low, high], [number] * 2, color=style["color"])
    axes.plot([value], [number], **style | {"markersize": 6})
    if len(replicates) > 1:
        axes.plot(replicates, [number + 0.22] * len(replicates), "o", color="#555555", fillstyle="none", markersize=3.5)
