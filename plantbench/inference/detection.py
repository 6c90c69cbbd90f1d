"""`predict` with a detector: its boxes, the counted plants and their census."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.inference.corrections import doubts, write_annotations, write_for_correction
from plantbench.inference.counting import Counting, trays_and_times
from plantbench.inference.job import PredictionJob
from plantbench.inference.scaling import middle_sizes
from plantbench.phenotyping.appearance import appearance, differences
from plantbench.phenotyping.census import census
from plantbench.predictors.detection import DetectionPredictor
from plantbench.preprocessing.sources import Item
from plantbench.reports.findings import count_cautions
from plantbench.reports.pictures import COLORS, write_overlays
from plantbench.specs.detection import AS_ONE_CLASS
from plantbench.tables.dataset import BOX

_OTHER_SIZE = 1.5  # how many times larger or smaller than in any training image plants must be for a warning


def predict_detection(job: PredictionJob) -> None:
    species = (job.classifier or job.model).predictor.classes
    counting = Counting(job.tree.root, species, job.classifier, job.region, job.result.unreadable)
    scores = job.run.scores if "counts" in job.run.scores else job.run.score(job.run.predictions)  # as in format 1
    job.result.cautions = count_cautions(scores, species, job.classifier.run.scores if job.classifier else None)
    if not job.classifier:
        job.result.notes += [note for note in job.run.record["notes"] if note.startswith(AS_ONE_CLASS)]
    series = trays_and_times(job.tree, job.reading) if job.track else None
    chunks = []
    for images, plants in _counted_chunks(job, counting):
        if series is None:  # A tracked plant's species waits for its last view.
            _write(job, counting, images, plants)
            plants = plants[["image", "species", *BOX]]
        chunks.append((images, plants))
    if not chunks:
        return
    images, plants = (pd.concat(tables, ignore_index=True) for tables in zip(*chunks, strict=True))
    if series is not None:
        plants = counting.tracked(images.join(series, on="image"), plants)
        _write(job, counting, images, plants)
    _write_by_doubt(job, species, images, plants)


def _counted_chunks(job: PredictionJob, counting: Counting) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """The images that could be read, and the plants that were counted in them."""
    for images in job.image_chunks():
        if job.region is not None:
            _check_region(job.region, images)
        images, table = _judged(job, job.model.zoomed(job.tree.root, images).reset_index(drop=True))
        if len(table):
            yield images[images["image"].isin(table["image"].unique())], counting.plants(images, table)


def _judged(job: PredictionJob, images: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The images with their `doubt` and with how they are `unlike_training`, and their predictions."""
    predictor = job.model.predictor
    assert isinstance(predictor, DetectionPredictor)
    unlike: list[list[str]] = [[] for _ in range(len(images))]

    def compare(row: int, scene: Item) -> None:
        unlike[row] += differences(appearance(scene.pixels), predictor.appearance)

    table = job.predict(images, on_pixels=compare)
    if table.empty:
        return images, table
    if job.model.scaling:
        plants, usual = table[table["counted"]], job.model.scaling.plant_sizes
        several = plants[plants.groupby("image")["score"].transform("size") >= 3]
        zooms = np.sqrt(images["zoom_x"] * images["zoom_y"])
        for row, size in enumerate(images["image"].map(middle_sizes(several, several["image"])) * zooms):
            if size > usual.max() * _OTHER_SIZE:
                unlike[row].append("larger plants")
            elif size < usual.min() / _OTHER_SIZE:
                unlike[row].append("smaller plants")
    doubt = images["image"].map(doubts(table, predictor.thresholds)).astype(float).fillna(0).round(2)
    return images.assign(doubt=doubt, unlike_training=[", ".join(words) for words in unlike]), table


def _write_by_doubt(job: PredictionJob, species: list[str], images: pd.DataFrame, plants: pd.DataFrame) -> None:
    """What lists the photographs that most need a person's eye first."""
    images = images.assign(is_unlike=images["unlike_training"] != "")
    images = images.sort_values(["is_unlike", "doubt"], ascending=False, kind="stable")
    if len(unlike := images[images["is_unlike"]]):
        examples = listed((f"{row.image} ({row.unlike_training})" for row in unlike.itertuples()), 3)
        job.result.notes.append(
            f"{len(unlike):,} of {len(images):,} photographs are unlike any in training, so check their counts: "
            f"{examples}. photographs.csv lists them first."
        )
    columns = ["image", "width", "height", "doubt", "unlike_training"]
    region = "" if job.region is None else " ".join(f"{x:g},{y:g}" for x, y in job.region)
    job.add_to_table("photographs", images[columns].assign(area=job.area, region=region))
    if job.outputs:
        write_annotations(job.outputs, "annotations", images, plants, species)
        if job.correct:
            write_for_correction(job.outputs, job.tree.root, images[: job.correct], plants, species)


def _check_region(region: np.ndarray, images: pd.DataFrame) -> None:
    """The part of a region that is outside the image would count as ground without plants."""
    right, bottom = region.max(axis=0)
    outside = images[(images["width"] < right) | (images["height"] < bottom) | (region.min() < 0)]
    if len(outside):
        image = outside.iloc[0]
        raise InputError(
            f"{image['image']}: --region reaches outside this {image['width']}×{image['height']} image. "
            "Give its corners in pixels of the original."
        )


def _write(job: PredictionJob, counting: Counting, images: pd.DataFrame, plants: pd.DataFrame) -> None:
    job.add_to_table("plants", plants.filter(["image", "plant", "species", *BOX, "score"]))
    counts = census(plants, images["image"], counting.species, job.area)
    if job.result.cautions:
        counts["caution"] = counts["species"].map(job.result.cautions)
    job.add_to_table("census", counts)
    job.result.images += len(images)
    job.result.counts.update(dict.fromkeys(counting.species, 0) | plants["species"].value_counts().to_dict())
    if job.overlays:
        has_colors = len(counting.species) <= len(COLORS)  # A legend then names them, and no text hides a plant.
        text = "" if has_colors else plants["species"]
        if "plant" in plants:
            text = (plants["plant"].str[-4:].str.lstrip("0") + " " + text).str.strip()
        marks = plants.assign(kind=plants["species"], text=text)
        legend = has_colors and len(counting.species) > 1
        write_overlays(job.overlays, job.tree.root, images, marks, counting.species, counting.region, legend=legend)
