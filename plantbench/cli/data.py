"""Commands on datasets and tables."""

from json import loads
from pathlib import Path
from typing import Annotated, Any

import typer

import plantbench
from plantbench.cli.app import Json, Pots, Stages, app, names, print_json
from plantbench.cli.reading import ALL, SHEETS, TIMES, reading_options

PANEL = "Data"


@app.command(rich_help_panel=PANEL)
@reading_options(*ALL)
def inspect(
    path: Path,
    out: Annotated[Path | None, typer.Option(help="Also write a page of samples and distributions.")] = None,
    format: Annotated[str | None, typer.Option(help="Recognised from the layout unless given.")] = None,
    group: Annotated[str | None, typer.Option(help="A column, or a regular expression on the path.")] = None,
    stages: Stages = None,
    pots: Pots = None,
    json: Json = False,
    **reading: Any,
) -> None:
    """What is in this dataset, and what is wrong with it. Exits with 2 if a fault would stop a run."""
    from plantbench.commands.inspection import summary_tables

    settings = plantbench.Reading(format, names(stages), pots=str(pots) if pots else None, **reading)
    summary = plantbench.inspect(path, out, group, settings)
    if json:
        print_json(summary)
    for table in [] if json else summary_tables(summary):
        table.print()
    raise typer.Exit(2 if summary["faults"] else 0)


@app.command(rich_help_panel=PANEL)
@reading_options(*SHEETS)
def track(
    path: Path, out: Annotated[Path, typer.Option(help="The CSV file.")], json: Json = False, **reading: Any
) -> None:
    """Give each box of a dataset with trays and dates the id of its plant."""
    table = plantbench.track(path, out, **reading)
    found = {"boxes": len(table), "plants": table["plant"].nunique(), "trays": table["tray"].nunique()}
    if json:
        return print_json(found)
    print("{boxes:,} boxes show {plants:,} plants in {trays:,} trays.".format(**found), f"Wrote {out}")


@app.command(rich_help_panel=PANEL)
@reading_options(*TIMES)
def pots(
    path: Annotated[Path, typer.Argument(help="A time-lapse.")],
    grid: Annotated[list[str], typer.Option(help="Rows by columns, like 7x12.")],
    corners: Annotated[
        list[str], typer.Option(help="'x,y x,y x,y x,y' round one tray, from pot A1 along row A. Repeat for each tray.")
    ],
    tray: Annotated[list[str] | None, typer.Option(help="A name for each tray.")] = None,
    camera: Annotated[str | None, typer.Option(help="Its folder, where PATH has several.")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder or CSV file; PATH by default.")] = None,
    **reading: Any,
) -> None:
    """Write pots.csv, and a numbered overlay to check it by."""
    table = plantbench.pots(path, grid, corners, out, tray or (), camera, **reading)
    print(f"Wrote {len(table)} pots to {table.attrs['file']}. Check their names on the overlay beside it.")


@app.command(rich_help_panel=PANEL)
@reading_options(*ALL)
def review(
    path: Annotated[Path, typer.Argument(help="A time-lapse.")],
    out: Annotated[Path, typer.Option(help="The folder for the page.")],
    predictions: Annotated[Path | None, typer.Option(help="A stage model's predictions.csv, for suggestions.")] = None,
    stages: Stages = None,
    corners: Annotated[bool, typer.Option(help="Mark the trays, although there is a pots.csv.")] = False,
    pots: Pots = None,
    **reading: Any,
) -> None:
    """A page on which to click the trays' corners, and then to set and correct each pot's onsets."""
    from plantbench.reports.text import print_lines

    result = plantbench.review(path, out, predictions, names(stages) or None, corners, pots, **reading)
    if result.saves == "pots.csv":
        task, then = "click each tray's corners", ", and repeat this command for the onsets"
    else:
        task, then = f"check the onsets of {len(result.suggested):,} pots", ""
    print_lines([*result.notes, f"Open {result.page} and {task}.", f"Move the saved {result.saves} into {path}{then}."])


@app.command(rich_help_panel=PANEL)
@reading_options(*SHEETS)
def kinetics(
    table: Annotated[Path, typer.Argument(help="Predicted or labelled stages, onset times, or counts.")],
    samples: Annotated[Path | None, typer.Option(help="A sheet of pot, lot and sown (the sowing time).")] = None,
    out: Annotated[Path | None, typer.Option(help="The folder for CSV files, a workbook, a page and figures.")] = None,
    stages: Stages = None,
    seeds: Annotated[int | None, typer.Option(help="For counts: seeds sown in each lot.")] = None,
    until: Annotated[str | None, typer.Option(help="For onset times: when the pots were last seen.")] = None,
    lot: Annotated[str | None, typer.Option(help="The columns that make a lot, with commas between, or all.")] = None,
    replicate: Annotated[str | None, typer.Option(help="The columns that name a tray or dish, or none.")] = None,
    onsets: Annotated[str | None, typer.Option(help="For predicted stages: your own onsets.csv, or none.")] = None,
    unit: Annotated[str | None, typer.Option(help="hours or days.")] = None,
    seeds_per_replicate: Annotated[int | None, typer.Option(help="For counts: seeds sown in each dish.")] = None,
    sown: Annotated[str | None, typer.Option(help="For counts by date: the date of sowing.")] = None,
    counts: Annotated[str | None, typer.Option(help="new or cumulative, where the heading does not say.")] = None,
    json: Json = False,
    **reading: Any,
) -> None:
    """Onset times, emergence curves and t50 by lot."""
    from plantbench.reports.kinetics_text import lots_table, tests_table
    from plantbench.reports.text import print_lines

    reading |= {"lot": names(lot), "seeds_per_replicate": seeds_per_replicate, "sown": sown, "counts": counts}
    reading |= {"replicate": names(replicate), "onsets": onsets, "unit": unit}
    result = plantbench.kinetics(table, samples, out, names(stages) or None, seeds, until, **reading)
    if json:
        tables = {
            name: loads(getattr(result, name).to_json(orient="records")) for name in ("lots", "tests", "replicates")
        }
        return print_json({"unit": result.unit, **tables, "method": result.method, "notes": result.notes})
    for stage in result.lots["stage"].unique():
        lots_table(result.lots, stage, result.unit, intervals=["t50_emerged"]).print()
        if len(tests := result.tests[result.tests["stage"] == stage]):
            tests_table(tests[: None if len(tests) <= 7 else 1]).print()
    print_lines(["", *result.notes, *([f"Curves: {out / 'kinetics.html'}"] if out else [])])


@app.command(rich_help_panel=PANEL)
@reading_options("column")
def census(
    predicted: Annotated[Path, typer.Argument(help="The folder that predict wrote for a detector.")],
    out: Annotated[Path, typer.Option(help="The folder for CSV files, a workbook, a page and figure files.")],
    samples: Annotated[Path | None, typer.Option(help="A sheet of image, treatment, plot, area and quadrat.")] = None,
    checked: Annotated[Path | None, typer.Option(help="Hand counts of a random sample: image, species, count.")] = None,
    control: Annotated[str | None, typer.Option(help="The treatment that the others are given in percent of.")] = None,
    area: Annotated[float | None, typer.Option(help="Square metres in a photograph, if predict was not told.")] = None,
    check: Annotated[int | None, typer.Option(help="Photographs of each treatment to draw for counting.")] = None,
    json: Json = False,
    **reading: Any,
) -> None:
    """Plants per square metre by treatment and species, with plots as the replicates."""
    from plantbench.reports.census_tables import census_tables
    from plantbench.reports.text import print_lines

    result = plantbench.census(predicted, out, samples, checked, control=control, area=area, check=check, **reading)
    if json:
        table = loads(result.table.to_json(orient="records"))
        return print_json({"census": table, "method": result.method, "notes": result.notes})
    for shown in census_tables(result.table):
        shown.print()
    print_lines(["", *result.notes, f"Page: {out / 'census.html'}"])
