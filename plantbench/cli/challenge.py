"""Commands that report, compare and rank."""

import sys
from enum import StrEnum
from json import loads
from pathlib import Path
from typing import Annotated, Any

import typer

import plantbench
from plantbench.cli.app import OVERRIDES, Json, app, print_json
from plantbench.cli.reading import reading_options

PANEL = "Report, compare and rank"
Against = Annotated[Path, typer.Option(help="The benchmark's folder.")]
Metric = Annotated[str | None, typer.Option(help="The task's headline metric by default.")]
Absent = Annotated[
    bool, typer.Option("--absent-is-empty", help="In COCO results, an image without results had no plants.")
]


class Format(StrEnum):
    terminal = "terminal"
    markdown = "markdown"
    latex = "latex"


@app.command(rich_help_panel=PANEL)
def report(
    runs: list[Path],
    out: Annotated[Path, typer.Option(help="The HTML file.")],
    root: Annotated[Path | None, typer.Option(help="Where the images are now, if they have moved.")] = None,
) -> None:
    """Write one self-contained page."""
    print(f"Wrote {plantbench.report(runs, out, root)}")


@app.command(rich_help_panel=PANEL)
def compare(runs: list[Path], metric: Metric = None, format: Format = Format.terminal, json: Json = False) -> None:
    """Compare runs on the same folds with the first."""
    from plantbench.challenge.comparing import comparison_table

    comparison = plantbench.compare(runs, metric)
    if json:
        return print_json(comparison)
    table = comparison_table(comparison)
    if format == Format.terminal:
        return table.print()
    print(table.latex() if format == Format.latex else table.markdown(), end="")


class TableFormat(StrEnum):
    text = "text"
    markdown = "markdown"
    latex = "latex"
    csv = "csv"


@app.command(rich_help_panel=PANEL)
def table(
    runs: Annotated[list[Path], typer.Argument(help="Runs, or the folders of sweeps.")],
    metric: Annotated[list[str] | None, typer.Option(help="Repeat it for each column. The first is compared.")] = None,
    baseline: Annotated[str | None, typer.Option(help="A row, like 'model=timm optim.lr=1e-3', or a run.")] = None,
    format: TableFormat = TableFormat.text,
    plot: Annotated[Path | None, typer.Option(help="A .png, .svg or .pdf of score by data.train_fraction.")] = None,
    best: Annotated[bool, typer.Option("--best", help="Print only the run that is best on validation.")] = False,
    json: Json = False,
) -> None:
    """A row for each setting of a sweep, with mean ± sd over seeds and the difference from a baseline."""
    results = plantbench.table(runs, metric, baseline, plot)
    if best:
        print(results.best)
    elif json:
        print_json({"rows": loads(results.rows.to_json(orient="records", double_precision=15)), "notes": results.notes})
    elif format == TableFormat.text:
        results.text_table().print()
    else:
        print(getattr(results, format)(), end="")
        if format == TableFormat.csv:
            print(*results.notes, sep="\n", file=sys.stderr)


@app.command(context_settings=OVERRIDES, rich_help_panel=PANEL)
def freeze(
    context: typer.Context,
    hidden: Annotated[bool, typer.Option("--hidden", help="One test split, whose labels stay in private/.")] = False,
) -> None:
    """Fix truth, folds and protocol as a benchmark: experiment=NAME data.root=PATH out=BENCHMARK."""
    benchmark = plantbench.freeze(*context.args, hidden=hidden)
    print(f"Wrote {benchmark.path}, version {benchmark.identity}, with {len(benchmark.tests):,} test samples.")
    print("codabench.zip, which holds the test labels, is its bundle for Codabench.", *benchmark.notes, sep="\n")


@app.command(rich_help_panel=PANEL)
@reading_options("column")
def submit(
    source: Annotated[Path, typer.Argument(help="A run, a predictions CSV or COCO results.")],
    against: Against,
    name: Annotated[str, typer.Option(help="The team.")],
    out: Annotated[Path, typer.Option(help="The .zip file.")],
    absent_is_empty: Absent = False,
    method: Annotated[str | None, typer.Option(help="A few words on the model, for the leaderboard.")] = None,
    pretraining: Annotated[str | None, typer.Option(help="The data or weights that it started from.")] = None,
    link: Annotated[str | None, typer.Option(help="The address of its code or paper.")] = None,
    **reading: Any,
) -> None:
    """Check predictions against a benchmark, and pack them."""
    reading |= {"method": method, "pretraining": pretraining, "link": link}
    print(f"Checked, and wrote {plantbench.submit(source, against, name, out, absent_is_empty, **reading)}")


@app.command(rich_help_panel=PANEL)
@reading_options("column")
def score(
    source: Annotated[Path, typer.Argument(help="A submission, a predictions CSV, COCO results or a run.")],
    against: Against,
    reference: Annotated[bool, typer.Option("--reference", help="Score boxes with pycocotools itself.")] = False,
    codabench: Annotated[
        Path | None, typer.Option(help="Also write the flat scores.json that Codabench reads.")
    ] = None,
    absent_is_empty: Absent = False,
    json: Json = False,
    **reading: Any,
) -> None:
    """Score predictions against a benchmark's truth."""
    from plantbench.reports.findings import print_scores

    scores = plantbench.score(source, against, reference, codabench, absent_is_empty, **reading)
    if json:
        return print_json(scores)
    print_scores(source.name, scores, scores.get("notes", []))


@app.command(rich_help_panel=PANEL)
def leaderboard(
    folder: Annotated[Path, typer.Argument(help="A folder of submissions.")],
    against: Against,
    out: Annotated[Path, typer.Option(help="The folder for the site, CSV and Markdown.")],
    metric: Metric = None,
    json: Json = False,
) -> None:
    """Rank submissions, with intervals, and mark those that cannot be told apart. Exits with 2 if any was refused."""
    from plantbench.challenge.ranking import leaderboard_table

    board = plantbench.leaderboard(folder, against, out, metric)
    if json:
        print_json(board)
    else:
        leaderboard_table(board).print()
    raise typer.Exit(2 * bool(board["refused"]))
