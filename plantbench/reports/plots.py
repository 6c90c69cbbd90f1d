"""Plots, as pictures for a page."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.rcsetup import cycler

from plantbench.metrics.measures import class_codes
from plantbench.metrics.names import is_fraction, usual_name
from plantbench.metrics.stages import pot_rows
from plantbench.reports.pages import Picture
from plantbench.reports.text import with_unit

PALETTE = ["#2f7d4f", "#d95f02", "#3d6fb6", "#b5487f", "#8a6d1b", "#6b5bb5", "#1b9aa0", "#666666"]
_STYLE: Any = {
    "text.parse_math": False,  # a "$" in a name is a dollar sign
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "legend.frameon": False,
    "font.size": 10,
    "svg.hashsalt": "plantbench",
}


@contextmanager
def plot(into: list[Picture], caption: str, height: float = 3.3) -> Iterator[Any]:
    """Yield axes to draw on, and add the result to `into`."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure((5.4, height), layout="constrained")
        yield figure.subplots()
        figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
    into.append(Picture.of(buffer.getvalue(), "svg+xml", caption))


@contextmanager
def printable(into: dict[str, bytes], width: float, height: float, suffixes: tuple[str, ...]) -> Iterator[Figure]:
    """Yield a figure of so many inches, and add it to `into` in each file format. Its text can be edited."""
    with matplotlib.rc_context(_STYLE | {"font.size": 9, "pdf.fonttype": 42, "svg.fonttype": "none"}):
        figure = Figure((width, height), layout="constrained")
        yield figure
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # Laying it out takes longer than drawing it, and once is enough.
        for suffix in suffixes:
            metadata: Any = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(suffix)
            figure.savefig(buffer := io.BytesIO(), format=suffix, metadata=metadata, dpi=200)
            into[suffix] = buffer.getvalue()


def legend(axes: Any, handles: list[Any], names: list[str]) -> None:
    """Above the plot, where it can cover nothing."""
    columns = max(1, min(len(names), 64 // (max(map(len, names), default=0) + 8)))
    axes.figure.legend(handles, names, loc="outside upper center", ncols=columns, fontsize=9)


def counted_against_true(counts: pd.DataFrame) -> list[Picture]:
    """`counts` has each image's `group`, `true` and `counted`. A point for several images is larger."""
    pictures: list[Picture] = []
    tables = {"an image": counts}
    if 1 < counts["group"].nunique() < len(counts) / 2:
        tables["a group"] = counts.groupby("group").sum()
    for unit, table in tables.items():
        with plot(pictures, f"Plants in {unit}. Points on the line are counted exactly.", height=4) as axes:
            points = table.groupby(["true", "counted"]).size().reset_index(name="times")
            most = max(1, points[["true", "counted"]].max(axis=None))
            axes.axline((0, 0), slope=1, color="#999999", linewidth=1, zorder=0)
            axes.scatter(points["true"], points["counted"], 22 * points["times"] ** 0.6, alpha=0.6, linewidths=0)
            limits = (-0.04 * most, 1.05 * most)
            axes.set(xlabel=f"true plants in {unit}", ylabel="counted", xlim=limits, ylim=limits, aspect="equal")
            axes.locator_params(integer=True)
    return pictures


def learning_curves(histories: list[pd.DataFrame], headline: str) -> list[Picture]:
    pictures: list[Picture] = []
    for metric in ("loss", headline):
        curves = {"training": f"train/{metric}", "validation": f"val/{metric}"}
        if not any(column in history for history in histories for column in curves.values()):
            continue
        with plot(pictures, f"{usual_name(metric)} while training, one line for each fold") as axes:
            lines = {}
            for history in histories:
                for (name, column), color in zip(curves.items(), (PALETTE[1], PALETTE[0]), strict=True):
                    if column in history:
                        points = _averaged(history[["epoch", column]].dropna())
                        values = points[column] * (100 if is_fraction(metric) else 1)
                        (lines[name],) = axes.plot(points["epoch"], values, ".-", color=color, alpha=0.75)
            axes.set(xlabel="epoch", ylabel=with_unit(metric))
            legend(axes, list(lines.values()), list(lines))
    return pictures


def _averaged(points: pd.DataFrame, most: int = 40) -> pd.DataFrame:
    """Means of neighbouring rows. Single batches are too noisy to show a trend, and too many for a page."""
    return points.groupby(np.arange(len(points)) * most // max(len(points), most)).mean()


def data_curves(curves: dict[str, pd.DataFrame], metric: str, title: str, file_type: str) -> bytes:
    """Score against the amount of training data, as an image file. Each curve has `samples`, `mean` and `sd`."""
    scale = 100 if is_fraction(metric) else 1
    with matplotlib.rc_context(_STYLE):
        figure = Figure((6.4, 4.2), layout="constrained")
        axes = figure.subplots()
        lines: list[Any] = [
            axes.errorbar(
                points["samples"], scale * points["mean"], scale * points["sd"].fillna(0), fmt="o-", capsize=3
            )
            for points in curves.values()
        ]
        axes.set(xscale="log", xlabel="training samples in a fold", ylabel=with_unit(metric))
        axes.set_title(title, fontsize=10)
        axes.set_xticks(sorted({round(count) for points in curves.values() for count in points["samples"]}))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()
        if len(curves) > 1:
            figure.legend(lines, list(curves), loc="outside lower center", fontsize=8)
        buffer = io.BytesIO()
        figure.savefig(buffer, format=file_type, dpi=200)
    return buffer.getvalue()


def precision_recall(curves: dict[str, tuple[np.ndarray, np.ndarray]], caption: str) -> list[Picture]:
    pictures: list[Picture] = []
    with plot(pictures, caption) as axes:
        lines = [axes.plot(100 * recall, 100 * precision)[0] for recall, precision in curves.values()]
        axes.set(xlabel="recall (%)", ylabel="precision (%)", xlim=(0, 101), ylim=(0, 102))
        legend(axes, lines, list(curves))
    return pictures


def timelines(frames: pd.DataFrame, columns: list[str], stages: list[str], caption: str) -> list[Picture]:
    """For each pot, a band of stages over time for each of `columns`."""
    colors = ["#d9c8ae", *matplotlib.colormaps["viridis_r"](np.linspace(0.08, 0.95, len(stages) - 1))]
    pots, pictures = pot_rows(frames), list[Picture]()
    with plot(pictures, caption, 1.3 + 0.1 * (len(columns) + 1) * len(pots)) as axes:
        for number, rows in enumerate(pots):
            own = frames.iloc[rows]
            days = ((own["time"] - own["time"].min()) / pd.Timedelta(days=1)).to_numpy()
            edges = np.append(days, days[-1] + (np.median(np.diff(days)) if len(days) > 1 else 1))
            for band, column in enumerate(columns):
                codes = class_codes(own[column], stages)
                changes = np.flatnonzero(np.diff(codes, prepend=-1))
                top = number + 0.85 * band / len(columns)
                axes.pcolormesh(
                    edges[[*changes, len(codes)]], [top, top + 0.78 / len(columns)], codes[None, changes],
                    cmap=ListedColormap(colors), vmin=-0.5, vmax=len(stages) - 0.5,
                )  # fmt: skip
        axes.set_yticks(np.arange(len(pots)) + 0.4, [frames["pot"].iloc[rows[0]] for rows in pots], fontsize=8)
        axes.set(xlabel="days from the first frame", ylim=(len(pots), 0))
        legend(axes, [Patch(color=color) for color in colors], stages)
    return pictures


def bars(counts: dict[str, int], unit: str, caption: str) -> list[Picture]:
    pictures: list[Picture] = []
    with plot(pictures, caption, 1 + 0.2 * len(counts)) as axes:
        axes.bar_label(axes.barh(range(len(counts)), list(counts.values())), padding=2, fontsize=8)
        axes.set_yticks(range(len(counts)), list(counts), fontsize=8)
        axes.set(xlabel=unit, ylim=(len(counts) - 0.4, -0.6), xmargin=0.1)
    return pictures


def size_histogram(sides: np.ndarray, caption: str) -> list[Picture]:
    pictures: list[Picture] = []
    with plot(pictures, caption) as axes:
        axes.hist(sides, np.geomspace(sides.min() * 0.9, sides.max() * 1.1, 40))
        axes.set(xscale="log", xlabel="longer side (px)", ylabel="count")
        axes.xaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(matplotlib.ticker.NullFormatter())
    return pictures
