"""The report of one or more runs."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import yaml

from plantbench.outputs import OutputFile, Outputs
from plantbench.reports.breakdown import breakdowns, pooled, published
from plantbench.reports.pages import Chapter, Section, page
from plantbench.reports.text import SIMULATED, TextTable, as_range, folds_done, with_spread, with_unit
from plantbench.runs.folder import Run
from plantbench.scoring import shown
from plantbench.specs import SPECS


def report(runs: Sequence[Run | Path | str], out: Path | str, root: Path | str | None = None) -> Path:
    """Write one self-contained page.

    Args:
        runs: The runs, or their folders.
        out: The HTML file.
        root: Where the images are now, if they have moved.
    """
    opened, file = [Run(run) for run in runs], OutputFile("report", out)
    chapters = [_chapter(run, Path(root or run.record["root"])) for run in opened]
    file.write(page(", ".join(run.name for run in opened), chapters))
    return file.path


def write_own_report(run: Run, root: Path) -> None:
    """A run's report.html is one of its files, like scores.json. `report` may write it again."""
    Outputs("report", run.path).write("report.html", page(run.name, [_chapter(run, root)]), checked=False)


def _chapter(run: Run, root: Path) -> Chapter:
    from plantbench.reports import mistakes, plots  # matplotlib is slow to import

    scores, headline, samples = run.scores, SPECS[run.task].headline, run.truth.samples
    summary = f"{run.task.capitalize()} on {len(samples):,} samples in {samples['group'].nunique():,} groups"
    summary += f", cv={run.config['cv']['scheme']}, {folds_done(scores)}."
    sections, details = [], []
    if scores["metrics"]:
        summary += f" Test {with_unit(headline)}: {with_spread(headline, scores['metrics'][headline])}."
        truth, predictions = pooled(run, run.predictions)
        sections.append(Section("Scores", tables=[_by_fold(scores, by_class=False), *published(run)]))
        if (table := _by_fold(scores, by_class=True)).rows:
            sections.append(Section("Scores of each class or size", tables=[table], folded=len(table.rows) > 8))
        if tables := breakdowns(truth, predictions):
            details.append(Section("Where it does well and badly", "All test splits together.", tables))
        for name in SPECS[run.task].report_sections:
            details += mistakes.SECTIONS[name](truth, predictions, root)
    if histories := [history for fold in run.all_folds if len(history := fold.history)]:
        sections.append(Section("Learning curves", plots=plots.learning_curves(histories, headline)))
    warnings = [SIMULATED] if run.record["simulated"] else []
    if not scores["complete"]:
        warnings.append(f"This run is {folds_done(scores)}, and cannot be ranked.")
    return Chapter(run.name, summary, sections + details + _reproduction(run), warnings + run.truth.notes)


def _by_fold(scores: dict, by_class: bool) -> TextTable:
    folds = scores["folds_finished"] if len(scores["folds_finished"]) > 1 else []
    header = ["", "Mean ± deviation", "95% interval", *(f"Fold {fold}" for fold in folds)] if folds else ["", "Score"]
    rows = [
        [
            with_unit(name),
            with_spread(name, metric),
            as_range(name, metric["ci95"]),
            *(shown(name, v) for v in metric["folds"]),
        ][: len(header)]
        for name, metric in scores["metrics"].items()
        if ("/" in name) == by_class
    ]
    return TextTable("", header, rows)


def _reproduction(run: Run) -> list[Section]:
    rows = []
    for fold in run.all_folds:
        if fold.trained:
            status = fold.status
            hardware = "{devices} × {device}, {threads} threads, {precision}".format(**status["hardware"])
            rows.append(
                [
                    str(fold.number),
                    hardware,
                    " ".join(status["replay"]) or "–",
                    f"{status['steps']:,}",
                    f"{status['seconds']:,.0f}",
                ]
            )
    versions = ", ".join(f"{name} {version}" for name, version in run.record["versions"].items())
    notes = [f"Data fingerprint {run.record['fingerprint'][:16]}. {versions}."]
    table = TextTable("", ["Fold", "Hardware", "To replay a time budget", "Steps", "Seconds"], rows, notes, names=3)
    return [
        Section("Reproduce", tables=[table], code=shlex.join(["plantbench", "run", *run.record["overrides"]])),
        Section(
            "All settings",
            code=yaml.safe_dump(run.record["settings"], sort_keys=False, allow_unicode=True),
            folded=True,
        ),
    ]
