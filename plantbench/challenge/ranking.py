"""Ranking submissions, and comparing runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plantbench.challenge.submission import read_entry, with_truth
from plantbench.errors import InputError
from plantbench.outputs import Outputs
from plantbench.phenotyping.holm import holm
from plantbench.reports.pages import Chapter, Section, page
from plantbench.reports.text import SIMULATED, TextTable, as_p_value, as_range, folds_done, with_unit
from plantbench.runs.folder import Run
from plantbench.scoring import is_fraction, shown
from plantbench.scoring.comparison import COVERS, Resampled
from plantbench.specs import SPECS
from plantbench.tables.writing import spreadsheet_csv

_TIES = "An entry shares a rank, marked =, with the best of its tier unless it is worse than that one at the 5% level."
_SELF_REPORTED = "The test labels of this benchmark are public, so these results are self-reported."


def compare(runs: Sequence[Run | Path | str], metric: str | None = None) -> dict[str, Any]:
    """Each run's paired difference from the first, on the same folds.

    Args:
        runs: Two or more finished runs, or their folders.
        metric: The metric to compare. The default is the task's headline metric.

    Returns:
        Under `runs`, each one's `mean`, and its `difference` from the first with `ci95`, `p` and `p_holm`.
    """
    opened = [Run(run) for run in runs]
    if len(opened) < 2:
        raise InputError("Give two runs or more; the others are compared with the first.")
    first = opened[0]
    for run in opened:
        if run.record["benchmark"] != first.record["benchmark"]:
            raise InputError(
                f"{run.path} and {first.path} have different folds or labels, so their scores cannot be paired. "
                "Run both with the same data and cv settings."
            )
        if not run.scores["complete"] or not run.scores["metrics"]:
            state = "without test scores" if run.scores["complete"] else folds_done(run.scores)
            raise InputError(f"{run.path}: this run is {state}, and cannot be ranked.")
    metric = metric or SPECS[first.task].headline
    resampled = Resampled(first.truth, first.folds, metric)
    for run in opened:
        resampled.add(run.predictions, run.path)
    differences = [resampled.difference(number, 0) for number in range(1, len(opened))]
    distinct = len({run.name for run in opened}) == len(opened)
    rows: list[dict[str, Any]] = [
        {"run": run.name if distinct else str(run.path), "mean": float(mean)}
        for run, mean in zip(opened, resampled.means, strict=True)
    ]
    for row, (difference, interval, p), adjusted in zip(
        rows[1:], differences, holm([p for *_, p in differences]), strict=True
    ):
        row |= {"difference": difference, "ci95": interval, "p": p, "p_holm": adjusted}
    about = {"task": first.task, "metric": metric, "groups": resampled.groups, "simulated": first.record["simulated"]}
    return about | {"covers": COVERS, "runs": rows}


def comparison_table(comparison: dict[str, Any]) -> TextTable:
    metric, (baseline, *others) = comparison["metric"], comparison["runs"]
    rows = [[baseline["run"], shown(metric, baseline["mean"]), "–", "–", "–"]]
    for row in others:
        rows.append(
            [
                row["run"],
                shown(metric, row["mean"]),
                shown(metric, row["difference"], "+"),
                as_range(metric, row["ci95"], "+"),
                as_p_value(row["p_holm"]),
            ]
        )
    title = f"Against {baseline['run']}, on {comparison['groups']:,} test groups"
    header = ["Run", with_unit(metric), "Difference", "95% interval", "p (Holm)"]
    return TextTable(title, header, rows, [COVERS, SIMULATED] if comparison["simulated"] else [COVERS])


def leaderboard(folder: Path | str, against: Path | str, out: Path | str, metric: str | None = None) -> dict[str, Any]:
    """Rank submissions, and write index.html, leaderboard.csv and leaderboard.md.

    Args:
        folder: The folder of submissions.
        against: The benchmark's folder.
        out: The folder for the three files.
        metric: The metric to rank by. The default is the task's headline metric.

    Returns:
        The ranked `entries`, and the files that were `refused` with their causes.
    """
    benchmark, folder, out = with_truth(against), Path(folder), Path(out)
    outputs = Outputs("leaderboard", out, ["leaderboard.csv", "leaderboard.md", "index.html"])
    metric, entries, refused = metric or benchmark.spec.headline, [], {}
    resampled = Resampled(benchmark.truth, benchmark.folds, metric)
    for path in sorted(folder.iterdir()) if folder.is_dir() else []:
        if path.is_file() and not path.name.startswith("."):
            try:
                entry = read_entry(path, benchmark)
                entries.append((path.name, entry.name, resampled.add(entry.predictions, path)))
            except InputError as error:
                refused[path.name] = (
                    str(error).replace(str(path), path.name).replace(str(benchmark.path), benchmark.name)
                )
    if not entries:
        raise InputError("\n".join([f"{folder}: there is no valid submission in this folder.", *refused.values()]))

    rows: list[dict[str, Any]] = []
    leader, rank = None, 1
    for number in np.argsort(np.negative(resampled.means) if is_fraction(metric) else resampled.means, kind="stable"):
        if leader is None or resampled.difference(number, leader)[2] < 0.05:
            leader, rank = number, len(rows) + 1
        file, team, means = entries[number]
        low, high = np.clip(resampled.interval(number), 0, 1 if is_fraction(metric) else None).tolist()
        ranked = {"rank": rank, "team": team, metric: means[metric], "ci95_low": low, "ci95_high": high}
        rows.append(ranked | means | {"file": file})
    for row in rows:
        row["tied"] = sum(other["rank"] == row["rank"] for other in rows) > 1

    flags = {"simulated": benchmark.record["simulated"], "self_reported": benchmark.record["side"] == "open"}
    board = {
        "benchmark": benchmark.name,
        "task": benchmark.truth.task,
        "metric": metric,
        **flags,
        "entries": rows,
        "refused": refused,
    }
    table = leaderboard_table(board)
    outputs.write("leaderboard.csv", spreadsheet_csv(pd.DataFrame(rows).assign(**flags)))
    outputs.write("leaderboard.md", table.markdown().encode())
    sections = [Section("Ranking", tables=[TextTable("", table.header, table.rows, [_TIES, COVERS], table.names)])]
    if refused:
        sections.append(
            Section("Not ranked", tables=[TextTable("", ["Cause"], [[cause] for cause in refused.values()])])
        )
    summary = f"{benchmark.truth.task.capitalize()}: {len(benchmark.tests):,} test samples"
    summary += f" in {resampled.groups:,} groups. Version {benchmark.identity}."
    outputs.write("index.html", page(table.title, [Chapter(table.title, summary, sections, _warnings(board))]))
    return board


def _warnings(board: dict[str, Any]) -> list[str]:
    return [text for flag, text in (("self_reported", _SELF_REPORTED), ("simulated", SIMULATED)) if board[flag]]


def leaderboard_table(board: dict[str, Any]) -> TextTable:
    metric = board["metric"]
    others = [name for name in SPECS[board["task"]].metrics if name != metric]
    rows = [
        [
            f"{row['rank']}{'=' * row['tied']}",
            row["team"],
            shown(metric, row[metric]),
            as_range(metric, [row["ci95_low"], row["ci95_high"]]),
            *(shown(name, row[name]) for name in others),
        ]
        for row in board["entries"]
    ]
    notes = [*_warnings(board), _TIES, COVERS, *(f"Not ranked: {cause}" for cause in board["refused"].values())]
    header = ["Rank", "Team", with_unit(metric), "95% interval", *map(with_unit, others)]
    return TextTable(f"{board['benchmark']} leaderboard", header, rows, notes, names=2)
