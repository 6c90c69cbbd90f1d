"""A table of figures for the terminal, Markdown or LaTeX. Whatever users named stays text in each."""

import re
from dataclasses import dataclass, field
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from plantbench.scoring import is_fraction, shown

_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "–": "--", "[": "{[}", "]": "{]}", "*": "{*}",
} | {character: "\\" + character for character in "&%$#_{}"}  # fmt: skip
SIMULATED = "Simulated data: these figures say nothing about real plants."


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def _markdown(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|#~$!])", r"\\\1", _one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


@dataclass
class TextTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    names: int = 1  # how many columns, from the left, hold words rather than figures

    def print(self) -> None:
        console = Console(highlight=False, markup=False, emoji=False)
        if not console.is_terminal:
            console.width = 200
        sides: list[Any] = ["left"] * self.names + ["right"] * len(self.header)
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
        for note in self.notes:
            console.print(_one_line(note), soft_wrap=True)

    def markdown(self) -> str:
        rule = ["---"] * self.names + ["--:"] * (len(self.header) - self.names)
        header, *rows = ([_markdown(cell) for cell in row] for row in [self.header, *self.rows])
        table = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])
        return "\n\n".join([f"**{_markdown(self.title)}**", table, *map(_markdown, self.notes)]) + "\n"

    def latex(self) -> str:
        escapes = str.maketrans(_LATEX)
        header, *rows = (
            " & ".join(_one_line(cell).translate(escapes) for cell in row) + r" \\" for row in [self.header, *self.rows]
        )
        caption = _one_line(" ".join([self.title + ".", *self.notes])).translate(escapes)
        sides = "l" * self.names + "r" * (len(self.header) - self.names)
        start = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{{sides}}}",
            r"\hline",
        ]
        return "\n".join([*start, header, r"\hline", *rows, r"\hline", r"\end{tabular}", r"\end{table}", ""])


def with_unit(metric: str) -> str:
    return f"{metric} (%)" if is_fraction(metric) else metric


def with_spread(metric: str, summary: dict[str, Any]) -> str:
    return shown(metric, summary["mean"]) + ("" if summary["std"] is None else f" ± {shown(metric, summary['std'])}")


def as_range(metric: str, interval: list[float] | None, sign: str = "") -> str:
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


def scores_table(name: str, scores: dict[str, Any], notes: list[str], most: int = 30) -> TextTable:
    """Figures for single classes are left to `scores.json` when there are more than `most` rows."""
    metrics = {key: value for key, value in scores["metrics"].items() if value["mean"] is not None}
    if len(metrics) > most:
        metrics = {key: value for key, value in metrics.items() if "/" not in key or key.startswith("recall50")}
    rows = [[with_unit(key), with_spread(key, value), as_range(key, value["ci95"])] for key, value in metrics.items()]
    title = f"{name}: {scores['task']}, {folds_done(scores)}"
    if scores["simulated"]:
        title += ", simulated data"
    header = ["Test score", "Mean ± deviation", "95% interval"]
    return TextTable(title, header, rows, notes if rows else [*notes, "No test scores."])
