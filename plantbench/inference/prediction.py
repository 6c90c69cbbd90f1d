"""`plantbench predict`: a run applied to new images."""

from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.commands.pot_grids import points
from plantbench.errors import InputError
from plantbench.files import write_text
from plantbench.formats import SIMULATED_RESULTS, is_simulated
from plantbench.formats.tree import PREDICTED, Tree
from plantbench.inference.detection import predict_detection
from plantbench.inference.ensemble import Ensemble, Folds
from plantbench.inference.job import GrowingTables, Predicted, PredictionJob
from plantbench.inference.species import predict_species
from plantbench.inference.stages import predict_stages
from plantbench.runs.folder import Run

_TABLES = ["predictions", "plants", "census", "unreadable"]
PREDICT = {"detection": predict_detection, "species": predict_species, "stages": predict_stages}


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
) -> Predicted:
    """Write `predictions.csv` and overlays, and for a detector also `plants.csv` and `census.csv`.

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

    Returns:
        The counts, and the files that could not be read.
    """
    run, tree, out = Run(run), Tree(Path(path)), Path(out)
    if run.task != "detection" and (species or area or region or track):
        raise InputError(f"{run.path} is a {run.task} run; --species, --area, --region and --track need a detector.")
    if species and Run(species).task != "species":
        raise InputError(f"--species {Run(species).path} is not a species run.")
    if area is not None and not area > 0:
        raise InputError(f"--area {area} must be above 0 square metres.")
    outline = _polygon(region) if region else None
    _refuse_foreign_tables(out)
    if not tree.images and not tree.entry:
        raise InputError(f"{path}: there are no images in this folder or below it.")

    model = Ensemble(run, fold, device)
    classifier = Ensemble(Run(species), "all" if fold == "all" else 0, device) if species else None
    result = Predicted(out, unreadable=tree.unopened, simulated=is_simulated(tree.root) or run.record["simulated"])
    _mark_folder(result)
    with GrowingTables(out) as tables:
        pots = Path(pots) if pots else None
        job = PredictionJob(
            run, model, tree, result, tables.add, overlays, classifier, area, outline, track, pots, time_format
        )
        PREDICT[run.task](job)
        result.unreadable = list({str(error): error for error in result.unreadable}.values())
        if result.unreadable:
            causes = [error.args for error in result.unreadable]
            tables.add("unreadable", pd.DataFrame(causes, columns=["file", "cause"]))
    for name in set(_TABLES) - set(tables.files):
        (out / f"{name}.csv").unlink(missing_ok=True)  # It is from an earlier call.
    return result


def _refuse_foreign_tables(out: Path) -> None:
    existing = [out / f"{name}.csv" for name in _TABLES if (out / f"{name}.csv").exists()]
    if existing and not (out / PREDICTED).exists():
        raise InputError(f"{existing[0]} was not written by `predict`, and would be replaced. Choose another --out.")


def _mark_folder(result: Predicted) -> None:
    result.out.mkdir(parents=True, exist_ok=True)
    (result.out / PREDICTED).touch()
    (result.out / SIMULATED_RESULTS).unlink(missing_ok=True)
    if result.simulated:
        write_text(result.out / SIMULATED_RESULTS, "The images or the model behind these tables are simulated.\n")


def _polygon(region: str) -> np.ndarray:
    corners = points(region, "--region")
    if len(corners) < 2:
        raise InputError(f"--region '{region}' needs two opposite corners, or the corners of a polygon.")
    if len(corners) > 2:
        return corners
    (left, top), (right, bottom) = corners
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
