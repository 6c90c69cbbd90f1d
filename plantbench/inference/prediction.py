"""`plantbench predict`: a run applied to new images."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from plantbench.errors import InputError
from plantbench.formats import SIMULATED_RESULTS, is_simulated, require_images
from plantbench.formats.annotating import ANNOTATION_FILES
from plantbench.formats.reading import Unreadable
from plantbench.formats.tree import Tree
from plantbench.inference.detection import predict_detection
from plantbench.inference.ensemble import Ensemble, Folds
from plantbench.inference.job import GrowingTables, Predicted, PredictionJob
from plantbench.inference.scaling import Scale
from plantbench.inference.species import predict_species
from plantbench.inference.stages import predict_stages
from plantbench.outputs import Outputs
from plantbench.predictors.detection import Threshold
from plantbench.reports.pictures import overlay_name
from plantbench.runs.folder import Run
from plantbench.tables.dataset import Reading
from plantbench.tables.points import polygon

_TABLES = ["predictions", "plants", "census", "photographs", "predicted_onsets", "unreadable"]
_PREDICT = {"detection": predict_detection, "species": predict_species, "stages": predict_stages}


def predict(
    run: Run | Path | str,
    path: Path | str,
    out: Path | str,
    fold: Folds = 0,
    overlays: bool = True,
    species: Run | Path | str | None = None,
    area: float | None = None,
    region: str | None = None,
    track: bool = False,
    pots: Path | str | None = None,
    time_format: str | None = None,
    device: str = "auto",
    *,
    scale: Scale = "auto",
    threshold: Threshold | None = None,
    correct: int = 0,
    **reading: Any,
) -> Predicted:
    """Write `predictions.csv` and overlays.

    A detector also gives `plants.csv`, `census.csv`, `photographs.csv` and its boxes for annotation tools. A stage
    model gives `predicted_onsets.csv`.

    Args:
        run: A trained run, or its folder.
        path: An image, a folder of images, or a time-lapse.
        out: The folder for tables and overlays.
        fold: One fold's model, or the mean of several: a list, a text like `0,1,2`, or `all`.
        overlays: Whether the predictions are drawn on copies of the images.
        species: For a detector, a species run that names each detected plant.
        area: For a detector, the square metres that are counted in one image.
        region: For a detector, where to count: `"x,y x,y"` for two opposite corners, or the corners of a polygon.
        track: For a detector, whether plants are followed through each tray's images.
        pots: For a time-lapse, its pots.csv if that is not in its folder.
        time_format: How file names hold the time, such as `%d.%m.%Y_%H-%M`.
        device: `auto`, `cpu`, `cuda`, `cuda:1` or `mps`.
        scale: For a detector, how photographs of another size are brought to the scale of its training images: `frame`
            if they show as much ground, `pixels` if their pixels are as fine, or a factor. `auto` tries the first two.
        threshold: For a detector, the score from which plants are counted: one for all classes, or some by name.
        correct: For a detector, how many of the most doubtful photographs are copied to `to_correct` with their boxes.
        **reading: Other settings of `plantbench.Reading`, such as `start` and `interval_minutes`.

    Returns:
        The counts, and the files that could not be read.
    """
    run, out = Run(run), Path(out)
    tree, settings = new_images(run, Path(path), pots, time_format, reading, track)
    if run.task != "detection" and (species or area or region or track or correct):
        raise InputError(
            f"{run.path} is a {run.task} run; --species, --area, --region, --track and --correct need a detector."
        )
    if correct < 0:
        raise InputError(f"--correct {correct} must be a number of photographs.")
    if species and Run(species).task != "species":
        raise InputError(f"--species {Run(species).path} is not a species run.")
    if area is not None and not 0 < area < math.inf:
        raise InputError(f"--area {area} must be a number of square metres above 0.")
    outline = polygon(region, "--region") if region else None
    outputs = Outputs("predict", out, [SIMULATED_RESULTS, *(f"{name}.csv" for name in _TABLES)])
    if run.task == "detection":
        for name in ANNOTATION_FILES:
            outputs.check(f"annotations/{name}")
            if correct:
                outputs.check(f"to_correct/{name}")
    if correct and region:
        raise InputError("--correct needs a box for every plant of a photograph, so it cannot go with --region.")
    if overlays:
        for name in tree.images:
            outputs.check(overlay_name(name))

    model = Ensemble(run, fold, device, scale, threshold)
    classifier = Ensemble(Run(species), "all" if fold == "all" else 0, device) if species else None
    result = Predicted(out, simulated=is_simulated(tree.root) or run.record["simulated"])
    if result.simulated:
        outputs.write(SIMULATED_RESULTS, b"The images or the model behind these tables are simulated.\n")
    with GrowingTables(outputs) as tables:
        job = PredictionJob(run, model, tree, result, tables.add, settings, outputs, outputs if overlays else None)
        carry_out(replace(job, classifier=classifier, area=area, region=outline, track=track, correct=correct))
        if result.unreadable:
            causes = [error.args for error in result.unreadable]
            tables.add("unreadable", pd.DataFrame(causes, columns=["file", "cause"]))
    outputs.remove_stale()
    return result


def new_images(
    run: Run, path: Path, pots: Path | str | None, time_format: str | None, reading: dict[str, Any], track: bool = False
) -> tuple[Tree, Reading]:
    """The files to predict, and how they are read."""
    settings = Reading(pots=str(Path(pots).resolve()) if pots else None, time_format=time_format, **reading)
    if run.task != "stages":
        times = [] if track else ["time_format", "start", "interval_minutes"]
        if unused := [name for name in ("pots", "depth_unit_mm", *times) if getattr(settings, name) is not None]:
            raise InputError(f"--{unused[0].replace('_', '-')} has no effect, since {run.path} is a {run.task} run.")
    tree = Tree(path, settings)
    require_images(tree)
    return tree, settings


def carry_out(job: PredictionJob) -> None:
    job.result.unreadable += [Unreadable(fault.file, fault.message) for fault in job.tree.passed_over]
    _PREDICT[job.run.task](job)
    job.result.notes += job.model.notes
    job.tree.conventions.columns.refuse_unused(job.tree.path)
    job.result.unreadable = list({str(error): error for error in job.result.unreadable}.values())
