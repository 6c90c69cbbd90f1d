"""A table of figures for the terminal, Markdown or LaTeX. Whatever users named stays text in each."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from plantbench.metrics.names import is_fraction, usual_name
from plantbench.scoring import shown

_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "–": "--", "[": "{[}", "]": "{]}", "*": "{*}",
} | {character: "\\" + character for character in "&%$#_{}"}  # fmt: skip
SIMULATED = "Simulated data: these figures say nothing about real plants."
_RESAMPLED = "With one test split, the intervals come from resampling its groups."
BASELINES = {
    "commonest_class": "The commonest class",
    "usual_stage": "The stage usual at that time",
    "mean_count": "The mean count",
}


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def _markdown(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|#~$!])", r"\\\1", _one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _console() -> Console:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def print_lines(lines: list[str]) -> None:
    console = _console()
    for line in lines:
        console.print(_one_line(line), soft_wrap=True)


@dataclass
class TextTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    names: int = 1  # how many columns, from the left, hold words rather than figures
    texts: int = 0  # and how many from the right

    @property
    def is_figure(self) -> list[bool]:
        """For each column."""
        return [self.names <= number < len(self.header) - self.texts for number in range(len(self.header))]

    def print(self) -> None:
        console = _console()
        sides: list[Any] = ["right" if is_figure else "left" for is_figure in self.is_figure]
        columns = [
            Column(Text(_one_line(name)), justify=side, overflow="fold")
            for name, side in zip(self.header, sides, strict=False)
        ]
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in self.rows:
            table.add_row(*(Text(_one_line(cell)) for cell in row))
        console.print(Text("\n" + _one_line(self.title), "bold"))
        if self.rows:
            console.print(table)
        print_lines(self.notes)

    def markdown(self) -> str:
        rule = ["--:" if is_figure else "---" for is_figure in self.is_figure]
        header, *rows = ([_markdown(cell) for cell in row] for row in [self.header, *self.rows])
        table = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])
        return "\n\n".join([f"**{_markdown(self.title)}**", table, *map(_markdown, self.notes)]) + "\n"

    def latex(self) -> str:
        escapes = str.maketrans(_LATEX)
        header, *rows = (
            " & ".join(_one_line(cell).translate(escapes) for cell in row) + r" \\" for row in [self.header, *self.rows]
        )
        caption = _one_line(" ".join([self.title + ".", *self.notes])).translate(escapes)
        sides = "".join("r" if is_figure else "l" for is_figure in self.is_figure)
        start = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{{sides}}}",
            r"\hline",
        ]
        return "\n".join([*start, header, r"\hline", *rows, r"\hline", r"\end{tabular}", r"\end{table}", ""])


def with_unit(metric: str) -> str:
    return f"{usual_name(metric)} (%)" if is_fraction(metric) else usual_name(metric)


def with_spread(metric: str, summary: dict[str, Any]) -> str:
    return shown(metric, summary["mean"]) + ("" if summary["std"] is None else f" ± {shown(metric, summary['std'])}")


def as_range(metric: str, interval: list[float] | None, sign: str = "") -> str:
    if interval and not sign and interval[0] == interval[1]:  # Folds that agree exactly show no certainty.
        return "–"
    if interval and is_fraction(metric):  # A t interval knows no limits, but a percentage or a difference of two does.
        interval = [min(max(end, -1 if sign else 0), 1) for end in interval]
    return " to ".join(shown(metric, end, sign) for end in interval) if interval else "–"


def as_p_value(p: float | None) -> str:
    if p is None:
        return "–"
    return f"{p:.3f}" if p >= 0.001 else "<0.001"


def folds_done(scores: dict[str, Any]) -> str:
    finished, planned = len(scores["folds_finished"]), scores["folds_planned"]
    if not scores["complete"]:
        return f"partial: {finished} of {planned} folds"
    return "1 fold" if finished == 1 else f"{finished} folds"


def scores_table(name: str, scores: dict[str, Any], most: int = 30) -> TextTable:
    """Figures for single classes are left to `scores.json` when there are more than `most` rows."""
    metrics = {key: value for key, value in scores["metrics"].items() if value["mean"] is not None}
    if len(metrics) > most:
        metrics = {key: value for key, value in metrics.items() if "/" not in key or key.startswith("recall50")}
    title = f"{name}: {scores['task']}, {folds_done(scores)}"
    if scores["simulated"]:
        title += ", simulated data"
    table = metrics_table(scores, list(metrics))
    table.header, table.rows = (
        [*table.header, "Key"],
        [[*row, key] for row, key in zip(table.rows, metrics, strict=True)],
    )
    return replace(table, title=title, notes=table.notes if metrics else ["No test scores."], texts=1)


def metrics_table(scores: dict[str, Any], names: list[str]) -> TextTable:
    """Each of these metrics with its interval, and beside it the predictors that see no image."""
    metrics, baselines = scores["metrics"], scores.get("baselines", {})
    baselines = {name: own for name, own in baselines.items() if any(key in own for key in names)}
    rows = [
        [
            with_unit(key),
            with_spread(key, metrics[key]),
            as_range(key, metrics[key]["ci95"]),
            *(shown(key, own.get(key)) for own in baselines.values()),
        ]
        for key in names
    ]
    has_spread = any(metrics[key]["std"] is not None for key in names)
    header = ["Test score", "Mean ± deviation" if has_spread else "Model", "95% interval"]
    notes = []
    if baselines:
        notes.append("The columns after the interval are answers that need no image, fitted on the training labels.")
    if names and not has_spread:
        has_interval = any(metrics[key]["ci95"] for key in names)
        notes.append(_RESAMPLED if has_interval else "The test split is a single group, so there is no interval.")
    return TextTable("", [*header, *(BASELINES[name] for name in baselines)], rows, notes)
