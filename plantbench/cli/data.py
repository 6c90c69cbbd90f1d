"""Commands on datasets and tables."""

from json import loads
from pathlib import Path
from typing import Annotated

import typer

import plantbench
from plantbench.cli.app import Json, Pots, Stages, TimeFormat, app, names, print_json

PANEL = "Data"


@app.command(rich_help_panel=PANEL)
def inspect(
    path: Path,
    out: Annotated[Path | None, typer.Option(help="Also write a page of samples and distributions.")] = None,
    format: Annotated[str | None, typer.Option(help="Recognised from the layout unless given.")] = None,
    group: Annotated[str | None, typer.Option(help="A column, or a regular expression on the path.")] = None,
    stages: Stages = None,
    pots: Pots = None,
    time_format: TimeFormat = None,
    json: Json = False,
) -> None:
    """What is in this dataset, and what is wrong with it. Exits with 2 if a fault would stop a run."""
    from plantbench.commands.inspection import summary_tables

    settings = plantbench.Reading(format, names(stages), pots=str(pots) if pots else None, time_format=time_format)
    summary = plantbench.inspect(path, out, group, settings)
    if json:
        print_json(summary)
    for table in [] if json else summary_tables(summary):
        table.print()
    raise typer.Exit(2 * any(fault["severity"] == "error" for fault in summary["faults"]))


@app.command(rich_help_panel=PANEL)
def track(path: Path, out: Annotated[Path, typer.Option(help="The CSV file.")], json: Json = False) -> None:
    """Give each box of a dataset with trays and dates the id of its plant."""
    table = plantbench.track(path, out)
    found = {"boxes": len(table), "plants": table["plant"].nunique(), "trays": table["tray"].nunique()}
    if json:
        return print_json(found)
    print("{boxes:,} boxes show {plants:,} plants in {trays:,} trays.".format(**found), f"Wrote {out}")


@app.command(rich_help_panel=PANEL)
def pots(
    path: Annotated[Path, typer.Argument(help="A time-lapse.")],
    grid: Annotated[list[str], typer.Option(help="Rows by columns, like 7x12.")],
    corners: Annotated[
        list[str], typer.Option(help="'x,y x,y x,y x,y' round one tray, from pot A1 along row A. Repeat for each tray.")
    ],
    tray: Annotated[list[str] | None, typer.Option(help="A name for each tray.")] = None,
    camera: Annotated[str | None, typer.Option(help="Its folder, where PATH has several.")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder or CSV file; PATH by default.")] = None,
    time_format: TimeFormat = None,
) -> None:
    """Write pots.csv, and a numbered overlay to check it by."""
    table = plantbench.pots(path, grid, corners, out, tray or (), camera, time_format)
    print(f"Wrote {len(table)} pots to {table.attrs['file']}. Check their names on the overlay beside it.")


@app.command(rich_help_panel=PANEL)
def kinetics(
    table: Annotated[Path, typer.Argument(help="Predicted or labelled stages, onset times, or counts.")],
    samples: Annotated[Path | None, typer.Option(help="A sheet of pot, lot and sown (the sowing time).")] = None,
    out: Annotated[Path | None, typer.Option(help="The folder for CSV files, a workbook and a page.")] = None,
    stages: Stages = None,
    seeds: Annotated[int | None, typer.Option(help="For counts: seeds sown in each lot.")] = None,
    until: Annotated[str | None, typer.Option(help="For onset times: when the pots were last seen.")] = None,
    json: Json = False,
) -> None:
    """Onset times, emergence curves and t50 by lot."""
    from plantbench.reports.kinetics_page import lots_table

    result = plantbench.kinetics(table, samples, out, names(stages) or None, seeds, until)
    if json:
        tables = {name: loads(getattr(result, name).to_json(orient="records")) for name in ("lots", "tests")}
        return print_json({"unit": result.unit, **tables, "notes": result.notes})
    for stage in result.lots["stage"].unique():
        shown = lots_table(result.lots, stage, result.unit, intervals=["t50_emerged"])
        shown.notes = [
            f"One curve for all lots: p = {p:.2g}" for p in result.tests["p"][result.tests["stage"] == stage][:1]
        ]
        shown.print()
    print("", *result.notes, *([f"Curves: {out / 'kinetics.html'}"] if out else []), sep="\n")
