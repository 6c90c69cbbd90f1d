"""Commands that train, or use what was trained."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import plantbench
from plantbench.cli.app import OVERRIDES, Device, Json, Pots, app, print_json
from plantbench.cli.reading import ALL, reading_options

if TYPE_CHECKING:
    from plantbench.experiment.sweep import Outcome
    from plantbench.runs.folder import Run

PANEL = "Train and predict"
Folds = Annotated[str, typer.Option(help="One fold's model, or the mean of several: 0,1,2 or all.")]
Scale = Annotated[
    str, typer.Option(help="For photographs of another size than in training: auto, frame, pixels, or a factor.")
]
Thresholds = Annotated[
    list[str] | None, typer.Option(help="The score from which plants are counted: 0.3, or SPECIES=0.3 for each.")
]


def _threshold(texts: list[str] | None) -> float | dict[str, float] | None:
    if not texts:
        return None
    try:
        by_name = {name: float(value) for name, _, value in (text.rpartition("=") for text in texts)}
    except ValueError as error:
        raise plantbench.InputError(f"--threshold {' '.join(texts)}: write it like 0.3, or like dock=0.3.") from error
    if "" in by_name and len(texts) > 1:
        raise plantbench.InputError("Give one --threshold for all species, or name the species in each.")
    return by_name.get("", by_name)


def _print_scores(run: Run, more: list[str]) -> None:
    from plantbench.reports.findings import print_scores

    scores, notes = run.scores, [*more, *run.record["notes"], f"Report: {run.path / 'report.html'}"]
    print_scores(run.name, scores, notes)


def _print_sweep(outcomes: list[Outcome]) -> None:
    from plantbench.reports.text import SIMULATED, TextTable, folds_done, with_spread, with_unit
    from plantbench.scoring import shown
    from plantbench.specs import SPECS

    shared = set.intersection(*(set(outcome.overrides) for outcome in outcomes if outcome.overrides))
    rows, notes = [], []
    for outcome in outcomes:
        job = " ".join(word for word in outcome.overrides if word not in shared)
        run = plantbench.Run(outcome.run) if outcome.run else None
        scores, metric = run.scores if run else {}, outcome.metric or ""
        test = scores["metrics"].get(headline := SPECS[run.task].headline) if run else None
        rows.append(
            [
                job,
                run.name if run else "–",
                "failed" if outcome.error else folds_done(scores),
                f"{with_unit(metric)} {shown(metric, outcome.objective)}" if outcome.objective is not None else "–",
                f"{with_unit(headline)} {with_spread(headline, test)}" if test else "–",
            ]
        )
        if outcome.error:
            notes.append(f"{job} failed: {outcome.error}")
        if scores.get("simulated"):
            notes.append(SIMULATED)
    header = ["Job", "Run", "State", "Validation (job)", "Test (run)"]
    TextTable(f"Sweep of {len(outcomes)} jobs", header, rows, list(dict.fromkeys(notes)), names=3).print()


@app.command(rich_help_panel=PANEL)
def demo(out: Path = Path("demo"), json: Json = False) -> None:
    """Simulate data, run all three tasks, and write one report."""
    runs = plantbench.demo(out)
    if json:
        return print_json({run.task: run.scores for run in runs})
    for run in runs:
        _print_scores(run, [])
    print(f"\nAll three on one page: {out / 'report.html'}")
    print(f"To practise on unlabelled frames: plantbench review {out / 'practice'} --out {out / 'review'}")


@app.command(context_settings=OVERRIDES, add_help_option=False, rich_help_panel=PANEL)
def run(context: typer.Context, json: Json = False) -> None:
    """Train and score every fold: experiment=NAME data.root=PATH, any overrides, and -m to sweep."""
    from plantbench.experiment.sweep import run_hydra
    from plantbench.reports.text import with_unit
    from plantbench.scoring import shown

    outcomes, swept = run_hydra(context.args), bool({"-m", "--multirun"} & set(context.args))
    if not outcomes or (not swept and outcomes[0].error):  # Hydra or the job has said all there is to say
        raise typer.Exit(outcomes[0].status if outcomes else 0)
    if json:
        jobs = [
            asdict(outcome) | {"scores": outcome.run and plantbench.Run(outcome.run).scores} for outcome in outcomes
        ]
        print_json(jobs if swept else jobs[0]["scores"])
    elif swept:
        _print_sweep(outcomes)
    elif (only := outcomes[0]).run and only.metric:
        validation = f"Validation {with_unit(only.metric)}: {shown(only.metric, only.objective)}"
        _print_scores(plantbench.Run(only.run), [] if only.objective is None else [validation])
    raise typer.Exit(max(outcome.status for outcome in outcomes))


@app.command(context_settings=OVERRIDES, rich_help_panel=PANEL)
def resume(context: typer.Context, run: Path, json: Json = False) -> None:
    """Finish a run from its stored settings. Overrides may say where the data is now, or test=true."""
    finished = plantbench.resume(run, *context.args)
    if json:
        return print_json(finished.scores)
    _print_scores(finished, [])


@app.command(context_settings=OVERRIDES, rich_help_panel=PANEL)
def prepare(context: typer.Context) -> None:
    """Fill the cache and fetch weights, for offline nodes. Takes the overrides of run."""
    for path in plantbench.prepare(*context.args):
        print(f"Cached {path.stat().st_size / 1e6:,.0f} MB in {path}")


@app.command(rich_help_panel=PANEL)
@reading_options(*ALL)
def predict(
    run: Path,
    path: Annotated[Path, typer.Argument(help="An image, a folder of them, or a time-lapse.")],
    out: Annotated[Path, typer.Option(help="The folder for tables and overlays.")],
    fold: Folds = "0",
    overlays: bool = True,
    species: Annotated[Path | None, typer.Option(help="A species run, to name each detected plant.")] = None,
    area: Annotated[float | None, typer.Option(help="Square metres in one image, or in its region.")] = None,
    region: Annotated[str | None, typer.Option(help="Count only here: 'x,y x,y' corners, or a polygon.")] = None,
    track: Annotated[bool, typer.Option("--track", help="Follow plants through each tray's images.")] = False,
    scale: Scale = "auto",
    threshold: Thresholds = None,
    correct: Annotated[int, typer.Option(help="Copy this many of the most doubtful photographs, for correcting.")] = 0,
    pots: Pots = None,
    device: Device = "auto",
    json: Json = False,
    **reading: Any,
) -> None:
    """Apply a run to new images or time-lapses, and write CSV tables and overlays."""
    from plantbench.reports.findings import NOT_TESTED
    from plantbench.reports.text import SIMULATED, TextTable
    from plantbench.specs import SPECS

    reading |= {"scale": scale, "threshold": _threshold(threshold), "correct": correct}
    result = plantbench.predict(
        run, path, out, fold, overlays, species, area, region, track, pots, device=device, **reading
    )
    unreadable = [str(error) for error in result.unreadable]
    if json:
        about = {"unreadable": unreadable, "simulated": result.simulated, "notes": result.notes}
        print_json({"images": result.images, "counts": result.counts, "cautions": result.cautions, **about})
    else:
        unit = SPECS[plantbench.Run(run).task].counted_unit
        header, rows = ["", unit], [[name, f"{count:,}"] for name, count in sorted(result.counts.items())]
        if area and result.images:
            header.append("Mean per m²")
            for row in rows:
                row.append(f"{result.counts[row[0]] / result.images / area:,.2f}")
        if result.cautions:
            header.append("Caution")
            for row in rows:
                caution = result.cautions.get(row[0], "")
                if caution not in ("", NOT_TESTED):
                    row[1:] = ["–"] * len(row[1:])
                row.append(caution)
        notes = [SIMULATED, *result.notes] if result.simulated else result.notes
        notes = [*notes, f"Tables are in {out}"]
        TextTable(f"{result.images:,} images", header, rows, notes, texts=int(bool(result.cautions))).print()
    if unreadable:
        raise plantbench.InputError(
            "\n".join([f"{len(unreadable):,} left out, as {out / 'unreadable.csv'} lists:", *unreadable[:20]])
        )


@app.command(rich_help_panel=PANEL)
@reading_options(*ALL)
def evaluate(
    run: Path,
    path: Annotated[Path, typer.Argument(help="A labelled dataset, in any format that run reads.")],
    fold: Folds = "0",
    format: Annotated[str | None, typer.Option(help="Recognised from the layout unless given.")] = None,
    labels: Annotated[Path | None, typer.Option(help="A time-lapse's labels, if they are not in its folder.")] = None,
    pots: Pots = None,
    skip_faulty: Annotated[bool, typer.Option("--skip-faulty", help="Leave out whatever has an error.")] = False,
    scale: Scale = "auto",
    threshold: Thresholds = None,
    device: Device = "auto",
    json: Json = False,
    **reading: Any,
) -> None:
    """Score a trained run on other labelled data."""
    from plantbench.reports.findings import print_scores

    reading |= {"scale": scale, "threshold": _threshold(threshold)}
    scores = plantbench.evaluate(
        run, path, fold, format, labels, pots, skip_faulty=skip_faulty, device=device, **reading
    )
    if json:
        print(*scores["notes"], sep="\n", file=sys.stderr)
        return print_json(scores)
    print_scores(f"{run.resolve().name} on {path}", scores, scores["notes"])


@app.command(rich_help_panel=PANEL)
def export(run: Path, out: Annotated[Path, typer.Option(help="The .onnx file.")], fold: int = 0) -> None:
    """Write a fold's network as ONNX, with its classes and preprocessing."""
    print(f"Wrote {out}. It differs from torch by {plantbench.export(run, out, fold):.1g}.")
