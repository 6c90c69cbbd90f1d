"""The report of one or more runs."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from plantbench.metrics.detection import Matching, counts_by_image
from plantbench.metrics.names import explanations
from plantbench.outputs import OutputFile, Outputs
from plantbench.reports.breakdown import breakdowns, pooled, published
from plantbench.reports.findings import count_tables, is_warning, warnings_about
from plantbench.reports.pages import Chapter, Section, page
from plantbench.reports.text import SIMULATED, TextTable, folds_done, metrics_table, with_spread, with_unit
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
    if "baselines" not in scores:  # Format version 1 stored neither them nor the counts.
        scores = run.score(run.predictions)
    summary = f"{run.task.capitalize()} on {len(samples):,} samples in {samples['group'].nunique():,} groups"
    summary += f", cv={run.config['cv']['scheme']}, {folds_done(scores)}."
    sections, details = [], []
    if scores["metrics"]:
        summary += f" Test {with_unit(headline)}: {with_spread(headline, scores['metrics'][headline])}."
        truth, predictions = pooled(run, run.predictions)
        overall = [name for name in scores["metrics"] if "/" not in name]
        tables = [metrics_table(scores, overall), *published(run)]
        sections.append(Section("Scores", tables=tables, terms=explanations(overall)))
        if tables := count_tables(scores):
            counts = counts_by_image(Matching(truth, predictions[predictions["counted"]]))
            sections.append(Section("Counts", tables=tables, plots=plots.counted_against_true(counts)))
        if detailed := [name for name in scores["metrics"] if "/" in name]:
            table, terms = metrics_table(scores, detailed), explanations(detailed)
            sections.append(Section("Scores of each class or size", "", [table], terms, folded=len(detailed) > 8))
        if len(scores["folds_finished"]) > 1:
            sections.append(Section("Scores of each fold", tables=[_by_fold(scores)]))
        if tables := breakdowns(truth, predictions):
            details.append(Section("Where it does well and badly", "All test splits together.", tables))
        for name in SPECS[run.task].report_sections:
            details += mistakes.SECTIONS[name](truth, predictions, root)
    if histories := [history for fold in run.all_folds if len(history := fold.history)]:
        details.append(Section("Learning curves", plots=plots.learning_curves(histories, headline)))
    warnings = [SIMULATED] if run.record["simulated"] else []
    if not scores["complete"]:
        warnings.append(f"This run is {folds_done(scores)}, and cannot be ranked.")
    warnings += [*warnings_about(scores), *filter(is_warning, run.truth.notes)]
    if notes := [note for note in run.truth.notes if not is_warning(note)]:
        details.append(Section("Notes on the data", lines=notes))
    return Chapter(run.name, summary, sections + details + _reproduction(run), warnings)


def _by_fold(scores: dict[str, Any]) -> TextTable:
    metrics = {name: metric for name, metric in scores["metrics"].items() if "/" not in name}
    rows = [[with_unit(name), *(shown(name, value) for value in metric["folds"])] for name, metric in metrics.items()]
    return TextTable("", ["", *(f"Fold {fold}" for fold in scores["folds_finished"])], rows)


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
