"""`predict` with a species model."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from plantbench.errors import listed
from plantbench.files import progress
from plantbench.formats import TIME_LAPSES, listing, read_dataset, recognise
from plantbench.formats.stage_labels import NO_LABELS
from plantbench.inference.job import PredictionJob
from plantbench.samples.cut_outs import cut_outs
from plantbench.tables.truth import probability_columns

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
            job.draw_labels(job.overlays, samples, table, table["predicted"] + confidence.map(" {:.0%}".format))


def _sample_chunks(job: PredictionJob) -> Iterator[pd.DataFrame]:
    """The cut-outs of the images that have boxes, and the images without any labels as they are."""
    format = recognise(job.tree)
    has_no_boxes = format in (None, "folders", *TIME_LAPSES) or (format == "csv" and not listing.has_boxes(job.tree))
    if has_no_boxes and not job.tree.given_labels:
        yield from job.image_chunks()
        return
    dataset = read_dataset(job.tree, replace(job.reading, labels=NO_LABELS))
    if dataset.boxes is None:
        job.note_faults(dataset.errors)
        yield from job.image_chunks(dataset.images["image"].unique().tolist() if job.tree.given_labels else None)
        return
    whole = [] if job.tree.given_labels else dataset.unlabelled
    job.note_faults([fault for fault in dataset.errors if not fault.file.endswith("/")])  # not folders without labels
    if whole:
        job.result.notes.append(
            f"{len(whole):,} image(s) have no labels, and are classified whole: {listed(whole, 3)}."
        )
    if empty := sorted(set(dataset.images["image"]) - set(dataset.boxes["image"]) - set(whole)):
        job.result.notes.append(f"{len(empty):,} image(s) have no plants, by their labels: {listed(empty, 3)}.")
    samples = cut_outs(dataset.images, dataset.boxes)
    chunks = samples.groupby(samples.groupby("image").ngroup() // _PHOTOGRAPHS_PER_CHUNK)
    yield from (rows for _, rows in progress(chunks, "Predicting"))
    yield from job.image_chunks(whole)
