"""`predict` with a species model."""

from collections.abc import Iterable

import pandas as pd

from plantbench.files import progress
from plantbench.formats import FORMATS, read_dataset
from plantbench.inference.job import PredictionJob
from plantbench.samples.cut_outs import cut_outs
from plantbench.tables.truth import probability_columns

_FORMATS_WITH_BOXES = ("supervisely", "oppd", "coco", "voc", "yolo")
_PHOTOGRAPHS_PER_CHUNK = 32


def predict_species(job: PredictionJob) -> None:
    for samples in _sample_chunks(job):
        table = job.predict(samples)
        if table.empty:
            continue
        job.result.images += table["image"].nunique()
        job.result.counts.update(table["predicted"])
        if job.overlays:
            confidence = table[probability_columns(job.model.predictor.classes)].max(axis=1)
            job.draw_labels(samples, table, table["predicted"] + confidence.map(" {:.0%}".format))


def _sample_chunks(job: PredictionJob) -> Iterable[pd.DataFrame]:
    """Whole images or, in a dataset with boxes, their cut-outs."""
    if not any(FORMATS[name].recognises(job.tree) for name in _FORMATS_WITH_BOXES):
        return job.image_chunks()
    dataset = read_dataset(job.tree)
    job.note_errors(dataset)
    samples = cut_outs(dataset.images, dataset.boxes)
    chunks = samples.groupby(samples.groupby("image").ngroup() // _PHOTOGRAPHS_PER_CHUNK)
    return (rows for _, rows in progress(chunks, "Predicting"))
