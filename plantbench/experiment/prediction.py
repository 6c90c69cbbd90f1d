"""`plantbench predict`: a run applied to new images, a few at a time, so that memory does not grow with them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from plantbench.commands.pot_grids import points
from plantbench.errors import InputError
from plantbench.experiment.counting import Counting, trays_and_times
from plantbench.experiment.ensemble import Ensemble, Folds
from plantbench.files import progress, whole, write_text
from plantbench.formats import FORMATS, SIMULATED_RESULTS, is_simulated, read_dataset
from plantbench.formats.checks import image_ids
from plantbench.formats.images import is_dark, read_color
from plantbench.formats.stage_labels import NO_LABELS
from plantbench.formats.survey import survey
from plantbench.formats.tree import PREDICTED, Tree, Unreadable
from plantbench.phenotyping.census import census
from plantbench.reports.pictures import write_overlays
from plantbench.runs.folder import Run
from plantbench.samples.cut_outs import cut_outs
from plantbench.tables.dataset import BOX, Dataset, Reading
from plantbench.tables.truth import probability_columns
from plantbench.tables.writing import spreadsheet_csv

_CHUNK = 256  # images
_TABLES = ["predictions", "plants", "census", "unreadable"]


@dataclass
class Predicted:
    """Where the tables are, how many samples or plants each class got, and the files that could not be used."""

    out: Path
    images: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    unreadable: list[Unreadable] = field(default_factory=list)
    simulated: bool = False


class _Tables(ExitStack):
    """CSV files that grow chunk by chunk, and appear when all is done."""

    def __init__(self, out: Path) -> None:
        super().__init__()
        self.out, self.files = out, dict[str, BinaryIO]()

    def add(self, name: str, rows: pd.DataFrame) -> None:
        first = name not in self.files
        if first:
            self.files[name] = self.enter_context(self.enter_context(whole(self.out / f"{name}.csv")).open("wb"))
        self.files[name].write(spreadsheet_csv(rows, header=first))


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
) -> Predicted:
    """Write `predictions.csv` and overlays to `out`; for a detector also `plants.csv` and `census.csv`.

    `species` is a second run that names each detected plant. `area` is the square metres counted in one image.
    """
    run, tree, result = Run(run), Tree(Path(path)), Predicted(Path(out))
    if run.task != "detection" and (species or area or region or track):
        raise InputError(f"{run.path} is a {run.task} run; --species, --area, --region and --track need a detector.")
    if species and Run(species).task != "species":
        raise InputError(f"--species {Run(species).path} is not a species run.")
    if area is not None and not area > 0:
        raise InputError(f"--area {area} must be above 0 square metres.")
    outline = _polygon(region) if region else None
    theirs = [file for name in _TABLES if (file := result.out / f"{name}.csv").exists()]
    if theirs and not (result.out / PREDICTED).exists():
        raise InputError(f"{theirs[0]} was not written by `predict`, and would be replaced. Choose another --out.")
    if not tree.images and not tree.entry:
        raise InputError(f"{path}: there are no images in this folder or below it.")

    model = Ensemble(run, fold)
    result.simulated, result.unreadable = is_simulated(tree.root) or run.record["simulated"], tree.unopened
    result.out.mkdir(parents=True, exist_ok=True)
    (result.out / PREDICTED).touch()
    (result.out / SIMULATED_RESULTS).unlink(missing_ok=True)
    if result.simulated:
        write_text(result.out / SIMULATED_RESULTS, "The images or the model behind these tables are simulated.\n")
    with _Tables(result.out) as tables:
        if run.task == "stages":
            data = run.config["data"]
            settings = Reading(
                labels=NO_LABELS,
                pots=str(Path(pots).resolve()) if pots else None,
                time_format=time_format,
                pair_seconds=data["pair_seconds"],
                depth=bool(model.first.source.depth),
            )
            _stages(model, read_dataset(tree, settings), tables, result, overlays)
        elif run.task == "species":
            _species(model, tree, tables, result, overlays)
        else:
            classifier = Ensemble(Run(species), "all" if fold == "all" else 0) if species else None
            counting = Counting(tree.root, (classifier or model).first.classes, classifier, outline, result.unreadable)
            series = trays_and_times(pd.Series(tree.images, tree.images), time_format) if track else None
            _detection(model, tree, counting, series, area, tables, result, overlays)
        result.unreadable[:] = {str(error): error for error in result.unreadable}.values()
        if result.unreadable:
            tables.add(
                "unreadable", pd.DataFrame([error.args for error in result.unreadable], columns=["file", "cause"])
            )
    for name in set(_TABLES) - set(tables.files):
        (result.out / f"{name}.csv").unlink(missing_ok=True)  # from an earlier call
    return result


def _polygon(region: str) -> np.ndarray:
    corners = points(region, "--region")
    if len(corners) < 2:
        raise InputError(f"--region '{region}' needs two opposite corners, or the corners of a polygon.")
    return corners if len(corners) > 2 else np.c_[corners[[0, 1, 1, 0], 0], corners[[0, 0, 1, 1], 1]]


def _chunks(tree: Tree, result: Predicted) -> Iterator[pd.DataFrame]:
    names = pd.Series(tree.images)
    ids = image_ids(names)
    for start in progress(range(0, len(names), _CHUNK), "Predicting"):
        files = survey(tree.root, names[start : start + _CHUNK].tolist(), None).rename_axis("image").reset_index()
        files["id"] = ids[start : start + _CHUNK].to_numpy()
        result.unreadable += [Unreadable(row.image, row.problem) for row in files.itertuples() if row.problem]
        if len(readable := files[files["problem"] == ""]):
            yield readable


def _errors(dataset: Dataset) -> list[Unreadable]:
    errors = (fault for fault in dataset.faults if fault.severity == "error")
    return [
        Unreadable(fault.file, f"{fault.place}: {fault.message}" if fault.place else fault.message) for fault in errors
    ]


def _species(model: Ensemble, tree: Tree, tables: _Tables, result: Predicted, overlays: bool) -> None:
    """Whole images are classified; in a dataset with boxes, its cut-outs."""
    chunks: Iterator[pd.DataFrame] = _chunks(tree, result)
    if any(FORMATS[name].recognises(tree) for name in ("supervisely", "oppd", "coco", "voc", "yolo")):
        dataset = read_dataset(tree)
        result.unreadable += _errors(dataset)
        samples = cut_outs(dataset.images, dataset.boxes)
        chunks = (rows for _, rows in progress(samples.groupby(samples.groupby("image").ngroup() // 32), "Predicting"))
    for samples in chunks:
        if len(table := model.predict(tree.root, samples, result.unreadable)):
            tables.add("predictions", table)
            result.images += table["image"].nunique()
            result.counts.update(table["predicted"])
            if overlays:
                sure = table[probability_columns(model.first.classes)].max(axis=1).map(" {:.0%}".format)
                _draw(model, tree.root, samples, table.assign(text=table["predicted"] + sure), result.out)


def _draw(model: Ensemble, root: Path, samples: pd.DataFrame, table: pd.DataFrame, out: Path) -> None:
    """Each sample's `text`, on its box or else on its whole image."""
    marks = samples.drop(columns="text", errors="ignore").merge(
        table[["id", "text"]].assign(kind=table["predicted"]), on="id"
    )
    if "xmin" not in marks:
        marks = marks.assign(xmin=0, ymin=0, xmax=marks["width"], ymax=marks["height"])
    room = 1200 if "camera" in marks else 320  # px; a tray has many names to show
    write_overlays(out / "overlays", root, marks.drop_duplicates("image"), marks, model.first.classes, shortest=room)


def _detection(
    model: Ensemble,
    tree: Tree,
    counting: Counting,
    series: pd.DataFrame | None,
    area: float | None,
    tables: _Tables,
    result: Predicted,
    overlays: bool,
) -> None:
    def found() -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        for images in _chunks(tree, result):
            if len(table := model.predict(tree.root, images, result.unreadable)):
                tables.add("predictions", table)
                yield images[images["image"].isin(table["image"].unique())], counting.plants(images, table)

    chunks = found() if series is None else list(found())
    if series is not None and chunks:  # a plant's species waits for its last view
        images, plants = (pd.concat(parts, ignore_index=True) for parts in zip(*chunks, strict=True))
        chunks = [(images, counting.tracked(images.join(series, on="image"), plants))]
    for images, plants in chunks:
        tables.add("plants", plants.filter(["image", "plant", "species", *BOX, "score"]))
        tables.add("census", census(plants, images["image"], counting.species, area))
        result.images += len(images)
        result.counts.update(dict.fromkeys(counting.species, 0) | plants["species"].value_counts().to_dict())
        text = plants["species"] if len(counting.species) > 1 else ""
        if "plant" in plants:
            text = plants["plant"].str[-4:].str.lstrip("0") + " " + text
        if overlays:
            marks = plants.assign(kind=plants["species"], text=text)
            write_overlays(result.out / "overlays", tree.root, images, marks, counting.species, counting.region)


def _stages(model: Ensemble, dataset: Dataset, tables: _Tables, result: Predicted, overlays: bool) -> None:
    frames = dataset.images
    if not {"pot", "time"} <= set(frames) or frames.empty:
        dataset.refuse_errors()
        raise InputError(
            f"{dataset.root}: read as {dataset.format}, which is not a time-lapse. "
            "Write pots.csv with `plantbench pots`."
        )
    if model.first.source.depth and "depth" not in frames:
        raise InputError(
            f"{dataset.root}: there is no depth, and this model needs it. Train one with data.depth=false."
        )
    result.unreadable += _errors(dataset)
    # A camera at a time: its pots share their frames, and each pot is decoded from all of its own.
    cameras = (
        frames.groupby("pot")["camera"].transform("min") if "camera" in frames else frames.groupby("pot").ngroup() // 64
    )
    for camera, own in frames.groupby(cameras):
        if len(table := model.predict(dataset.root, own, result.unreadable, f"Predicting {camera}")):
            tables.add("predictions", table)
            result.images += own["image"].nunique()
            result.counts.update(table.sort_values("time").groupby("pot")["predicted"].last())
            if overlays:  # the lit ones of 30 moments, rather than a picture for each of thousands
                times = np.sort(table["time"].unique())
                shown = table[table["time"].isin(times[np.linspace(0, len(times) - 1, 30).astype(int)])]
                own = own[own["id"].isin(shown["id"])]
                lit = [name for name in own["image"].unique() if not is_dark(read_color(dataset.root, name, 1 / 8))]
                own = own[own["image"].isin(lit)]
                _draw(model, dataset.root, own, shown.assign(text=shown["pot"] + "\n" + shown["predicted"]), result.out)
