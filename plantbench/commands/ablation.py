"""`plantbench table`: a row for each setting of a sweep, averaged over seeds and compared with a baseline."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.imports import import_function
from plantbench.phenotyping.holm import holm
from plantbench.reports.results_table import Results
from plantbench.reports.text import SIMULATED
from plantbench.runs.folder import Run, mean_validation
from plantbench.runs.variants import Variant, as_number, find_runs, variants_of
from plantbench.scoring import own_score, tested_parts
from plantbench.scoring.comparison import Resampled
from plantbench.specs import SPECS


def table(
    runs: Run | Path | str | Sequence[Run | Path | str],
    metrics: str | Sequence[str] | None = None,
    baseline: Run | Path | str | None = None,
    plot: Path | str | None = None,
) -> Results:
    """Summarise runs, with one row for all those that differ only in their seed.

    Args:
        runs: Runs, or the folders of sweeps.
        metrics: The columns; the first is compared with the baseline. The default is three of the task's.
            `module.function` is a metric of your own, which is computed from the saved test predictions.
        baseline: The row to compare with, as settings like `"model=timm optim.lr=1e-3"` or as one of its runs.
            The default is the first row.
        plot: A .png, .svg or .pdf file for the first metric against the amount of training data, if the runs differ
            in `data.train_fraction`.

    Returns:
        The table. It has test scores, or validation scores if no run was tested.
    """
    found, notes = find_runs([runs] if isinstance(runs, Run | Path | str) else runs), list[str]()
    if len(tasks := {run.task for run in found}) > 1:
        raise InputError(f"These runs are of different tasks ({listed(sorted(tasks))}). Make a table for each.")
    split = "test" if any(run.scores["metrics"] for run in found) else "validation"
    variants = variants_of(_comparable(found, split, notes))
    spec = SPECS[variants[0].runs[0].task]
    names = [metrics] if isinstance(metrics, str) else list(metrics or spec.main_metrics)
    scorers = dict(_scorer(name, split, variants) for name in names)
    objective = spec.objective_metric(variants[0].runs[0].config["objective"])

    rows = []
    for variant in variants:
        row: dict[str, Any] = {**variant.name, "seeds": len(variant.runs)}
        for name, scorer in scorers.items():
            row |= _over_seeds(name, [scorer(run) for run in variant.runs])
        row["validation"] = _mean([mean_validation(run.all_folds, objective) for run in variant.runs])
        row["training_samples"] = _training_samples(variant.runs[0])
        row["simulated"] = variant.runs[0].record["simulated"]
        rows.append(row | {"run": str(variant.runs[0].path)})
    frame, compared = pd.DataFrame(rows), _baseline_row(variants, baseline)
    if split == "test" and len(variants) > 1:
        frame = frame.join(_differences(variants, compared, next(iter(scorers)), notes))
    if frame["simulated"].any():
        notes.append(SIMULATED)
    results = Results(frame, list(variants[0].name), list(scorers), split, objective, compared, notes)
    if plot:
        results.plot(Path(plot))
    return results


def _folds_done(run: Run, split: str) -> tuple[int, ...]:
    if split == "test":
        return tuple(run.scores["folds_finished"]) if run.scores["metrics"] else ()
    return tuple(fold.number for fold in run.all_folds if fold.status.get("validation"))


def _comparable(runs: list[Run], split: str, notes: list[str]) -> list[Run]:
    """The complete runs, each once. If none is complete, as with `cv.only`, those that have come furthest."""
    done = [_folds_done(run, split) for run in runs]
    kept = [run for run, folds in zip(runs, done, strict=True) if len(folds) == run.record["folds"]]
    if not kept:
        furthest = max(done, key=len)
        if not furthest:
            raise InputError("None of these runs has a test or a validation score yet. Finish them first.")
        kept = [run for run, folds in zip(runs, done, strict=True) if folds == furthest]
        notes.append(f"The runs are partial: only fold(s) {listed(furthest, 20)} of {kept[0].record['folds']} count.")
    if unfinished := [run.name for run in runs if run not in kept]:
        notes.append(f"Left out, for lack of {split} scores in some folds: {listed(unfinished)}.")
    unique: dict[str, Run] = {}
    for run in kept:
        if unique.setdefault(run.record["identity"], run).path.resolve() != run.path.resolve():
            notes.append(f"{run.name} has the settings and seed of another run, and is left out.")
    return list(unique.values())


def _scorer(metric: str, split: str, variants: list[Variant]) -> tuple[str, Callable[[Run], float | None]]:
    """The metric's column, and the function that gives a run's mean over its folds."""
    runs = [run for variant in variants for run in variant.runs]
    if split == "test":
        known = [name for run in runs for name in run.scores["metrics"]]
    else:
        known = [name for run in runs for fold in run.all_folds for name in fold.status.get("validation", {})]
    if metric in known and split == "test":
        return metric, lambda run: run.scores["metrics"].get(metric, {}).get("mean")
    if metric in known:
        return metric, lambda run: mean_validation(run.all_folds, metric)
    if "." not in metric or "/" in metric or split != "test":
        raise InputError(
            f"--metric {metric} is not one of these runs' {split} metrics: {listed(dict.fromkeys(known), 60)}."
        )
    function = import_function(metric, f"--metric {metric}")

    def from_predictions(run: Run) -> float | None:
        parts = tested_parts(run.truth, run.folds, run.predictions)
        return _mean([own_score(function, metric, truth, rows.reset_index(drop=True)) for truth, rows in parts])

    return f"own/{metric.rpartition('.')[2]}", from_predictions


def _mean(values: list[float | None]) -> float:
    return float(pd.Series(values, dtype=float).mean())


def _over_seeds(metric: str, values: list[float | None]) -> dict[str, float]:
    return {metric: _mean(values), f"{metric}_sd": float(pd.Series(values, dtype=float).std())}


def _training_samples(run: Run) -> float:
    return float((run.folds["part"] == "train").sum() / run.record["folds"])


def _baseline_row(variants: list[Variant], baseline: Run | Path | str | None) -> int:
    if baseline is None:
        return 0
    if isinstance(baseline, Run) or Path(baseline).is_dir():
        identity = Run(baseline).record["identity"]
        matches = [n for n, each in enumerate(variants) if identity in [run.record["identity"] for run in each.runs]]
    else:
        wanted = [word.partition("=")[::2] for word in str(baseline).split()]
        matches = [n for n, each in enumerate(variants) if all(_is_same(each.name.get(k), v) for k, v in wanted)]
    if len(matches) != 1:
        raise InputError(
            f"--baseline {baseline} matches {len(matches)} rows, and must match one. "
            f"The rows are: {'; '.join(map(str, variants[:30]))}."
        )
    return matches[0]


def _is_same(value: str | None, typed: str) -> bool:
    return value == typed or (
        value is not None and as_number(typed) is not None and as_number(typed) == as_number(value)
    )


def _differences(variants: list[Variant], baseline: int, metric: str, notes: list[str]) -> pd.DataFrame:
    """Each row's paired difference from the baseline row, where the two were tested on the same samples."""
    differences = pd.DataFrame(np.nan, range(len(variants)), ["difference", "ci95_low", "ci95_high", "p", "p_holm"])
    first = variants[baseline].runs[0]
    paired = [n for n, each in enumerate(variants) if each.runs[0].record["benchmark"] == first.record["benchmark"]]
    if len(paired) < len(variants):
        notes.append("Rows with other test splits than the baseline's cannot be paired with it.")
    others = [number for number in paired if number != baseline]
    if not others:
        return differences
    try:
        resampled = Resampled(first.truth, first.folds[first.folds["fold"].isin(_folds_done(first, "test"))], metric)
        resampled.refuse_one_group()
    except InputError as error:
        notes.append(f"No differences are given. {error}")
        return differences
    entries: dict[int, list[int]] = {}
    for number in paired:
        for run in variants[number].runs:
            entries.setdefault(number, []).append(len(resampled.means))
            resampled.add(run.predictions, run.path)
    for number in others:
        difference, (low, high), p = resampled.difference(entries[number], entries[baseline])
        differences.loc[number, ["difference", "ci95_low", "ci95_high", "p"]] = difference, low, high, p
    differences.loc[others, "p_holm"] = holm(differences["p"][others].tolist())

    seeds = [len(entries[number]) for number in paired]
    notes.append("Intervals and p-values cover which groups were tested, by resampling whole groups.")
    if min(seeds) > 1:
        notes.append("They also cover the variation between seeds.")
    elif max(seeds) > 1:
        notes.append("They cover the variation between seeds only where the row or the baseline has several.")
    else:
        notes.append("With one seed, they do not cover how a model varies with its seed.")
    return differences
