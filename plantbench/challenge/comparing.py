"""`plantbench compare`: runs on the same folds, each against the first."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from plantbench.errors import InputError
from plantbench.phenotyping.holm import holm
from plantbench.reports.text import SIMULATED, TextTable, as_p_value, as_range, folds_done, with_unit
from plantbench.runs.folder import Run
from plantbench.scoring import shown
from plantbench.scoring.comparison import COVERS, Resampled
from plantbench.specs import SPECS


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
    resampled.refuse_one_group()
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
