"""`predict` with a detector: its boxes, the counted plants and their census."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from plantbench.errors import InputError
from plantbench.inference.counting import Counting, trays_and_times
from plantbench.inference.job import PredictionJob
from plantbench.phenotyping.census import census
from plantbench.reports.pictures import write_overlays
from plantbench.tables.dataset import BOX


def predict_detection(job: PredictionJob) -> None:
    species = (job.classifier or job.model).predictor.classes
    counting = Counting(job.tree.root, species, job.classifier, job.region, job.result.unreadable)
    if not job.track:
        for images, plants in _counted_chunks(job, counting):
            _write(job, counting, images, plants)
        return
    series = trays_and_times(job.tree, job.reading)
    chunks = list(_counted_chunks(job, counting))  # A tracked plant's species waits for its last view.
    if chunks:
        images, plants = (pd.concat(tables, ignore_index=True) for tables in zip(*chunks, strict=True))
        _write(job, counting, images, counting.tracked(images.join(series, on="image"), plants))


def _counted_chunks(job: PredictionJob, counting: Counting) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """The images that could be read, and the plants that were counted in them."""
    for images in job.image_chunks():
        if job.region is not None:
            _check_region(job.region, images)
        table = job.predict(images)
        if len(table):
            yield images[images["image"].isin(table["image"].unique())], counting.plants(images, table)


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
    job.add_to_table("census", census(plants, images["image"], counting.species, job.area))
    job.result.images += len(images)
    job.result.counts.update(dict.fromkeys(counting.species, 0) | plants["species"].value_counts().to_dict())
    if job.overlays:
        text = plants["species"] if len(counting.species) > 1 else ""
        if "plant" in plants:
            text = plants["plant"].str[-4:].str.lstrip("0") + " " + text
        marks = plants.assign(kind=plants["species"], text=text)
        write_overlays(job.overlays, job.tree.root, images, marks, counting.species, counting.region)
