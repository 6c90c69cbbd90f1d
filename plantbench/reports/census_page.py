"""A census as a figure and a page."""

import math
import textwrap
from typing import Any

import numpy as np
import pandas as pd

from plantbench.reports.census_tables import census_tables
from plantbench.reports.pages import Chapter, Picture, Section, page
from plantbench.reports.plots import PALETTE, printable


def census_files(census: pd.DataFrame, plots: pd.DataFrame, method: str, notes: list[str]) -> dict[str, bytes]:
    """The contents of the `html`, `pdf`, `svg` and `png` files."""
    files: dict[str, bytes] = {}
    species, treatments = census["species"].unique(), list(census["treatment"].unique())
    columns = min(len(species), 3 if len(species) != 4 else 2)
    rows = math.ceil(len(species) / columns)
    height = rows * (0.9 + 0.28 * len(treatments)) + 0.2
    with printable(files, 7 if columns > 1 else 5, height, ("pdf", "svg", "png")) as figure:
        panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
        for axes, name in zip(panels, species, strict=False):
            _draw(axes, census[census["species"] == name], plots[plots["species"] == name], treatments)
        for axes in panels[len(species) :]:
            axes.remove()
        panels[0].set_yticks(range(len(treatments)), [textwrap.fill(name, 28) for name in treatments])
        panels[0].set_ylim(len(treatments) - 0.4, -0.6)
        figure.supxlabel("plants per m²" + (" (simulated)" if "simulated" in census else ""), fontsize=9)
    caption = "Squares: the mean of each treatment, with its 95% interval. Circles: single plots"
    caption += ", as the model counted them before correction." if census["checked"].any() else "."
    sections = [
        Section("Plants per square metre", figure=Picture.of(files["svg"], "svg+xml", caption)),
        Section("By species", tables=census_tables(census)),
        Section("Method", method),
    ]
    first = census.drop_duplicates("treatment")
    summary = f"{len(first):,} treatments, {first['plots'].sum():,} plots, {first['photographs'].sum():,} photographs."
    return files | {"html": page("Census", [Chapter("Census", summary, sections, notes)])}


def _draw(axes: Any, census: pd.DataFrame, plots: pd.DataFrame, treatments: list[str]) -> None:
    axes.set_title(textwrap.fill(census["species"].iloc[0], 26), fontsize=9, fontweight="bold")
    if census["per_m2"].isna().all():
        text = textwrap.fill(f"Not reported: {census['note'].iloc[0]}", 22)
        axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", va="center")
        axes.set_xticks([])
        return
    plots = plots[plots["treatment"].isin(census["treatment"][census["per_m2"].notna()])]
    beside = pd.Index(treatments).get_indexer(plots["treatment"]) + 0.25
    axes.plot(plots["model_per_m2"], beside, "o", color="#666666", fillstyle="none", markersize=3.5, clip_on=False)
    positions = np.arange(len(census)) - 0.05
    axes.hlines(positions, census["low"], census["high"], color=PALETTE[0])
    axes.plot(census["per_m2"], positions, "s", color=PALETTE[0], markersize=5, clip_on=False)
    axes.set_xlim(left=0)
