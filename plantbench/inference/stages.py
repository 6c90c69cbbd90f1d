"""`predict` with a stage model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from plantbench.errors import InputError
from plantbench.formats import read_dataset
from plantbench.formats.images import color_of_row, is_dark
from plantbench.formats.stage_labels import NO_LABELS, with_labels
from plantbench.inference.job import PredictionJob
from plantbench.metrics.predicted_onsets import doubtful_first, predicted_onsets
from plantbench.outputs import Outputs
from plantbench.tables.dataset import Dataset

_POTS_PER_CHUNK = 64
_MOMENTS_DRAWN = 30


def predict_stages(job: PredictionJob) -> None:
    dataset = _read_frames(job)
    frames, own_columns = dataset.images, _own_columns(job, dataset)
    # A camera at a time: its pots share their image files, and each pot is decoded from all of its frames.
    by_pot = frames.groupby("pot")
    cameras = by_pot["camera"].transform("min") if "camera" in frames else by_pot.ngroup() // _POTS_PER_CHUNK
    onsets, predictor = [], job.model.predictor
    for camera, own in frames.groupby(cameras):
        table = job.model.predict(job.tree.root, own, job.result.unreadable, f"Predicting {camera}")
        if table.empty:
            continue
        job.add_to_table("predictions", table.join(own_columns, on="id"))
        job.result.images += own["image"].nunique()
        job.result.counts.update(table.sort_values("time").groupby("pot")["predicted"].last())
        shown = table if predictor.source.depth == "height" else table[~table["dark"]]
        onsets.append(predicted_onsets(shown, predictor.classes))
        if job.overlays:
            _draw_some_moments(job, job.overlays, own, table)
    if onsets := [table for table in onsets if len(table)]:
        job.add_to_table("predicted_onsets", doubtful_first(pd.concat(onsets)))


def _read_frames(job: PredictionJob) -> Dataset:
    pair_seconds = job.run.config["data"]["pair_seconds"]
    settings = replace(job.reading, labels=NO_LABELS, pair_seconds=pair_seconds, depth=job.model.needs_depth)
    dataset = read_dataset(job.tree, settings)
    frames = dataset.images
    if not {"pot", "time"} <= set(frames) or frames.empty:
        dataset.refuse_errors()
        raise InputError(
            f"{dataset.root}: read as {dataset.format}, which is not a time-lapse. "
            "Write pots.csv with `plantbench pots`."
        )
    job.model.check_depth(dataset.root, frames)
    job.note_faults(dataset.errors)
    return dataset


def _own_columns(job: PredictionJob, dataset: Dataset) -> pd.DataFrame:
    """By id, what `kinetics` needs beside the model's answers: each pot's tray, and what a person has said of it."""
    columns = dataset.images.set_index("id").filter(["tray"]).dropna(axis=1, how="all")
    settings = replace(job.reading, stages=job.model.predictor.classes)
    labelled = replace(dataset, faults=[], left_out_pots={})
    try:
        labelled = with_labels(labelled, job.tree, settings)
        labelled.refuse_errors()
    except InputError as error:
        job.result.notes.append(f"Your own labels are not in predictions.csv, since they cannot be read. {error}")
        return columns
    frames = labelled.images.set_index("id")
    if "label" in frames and labelled.stages == settings.stages:
        columns["labelled"] = frames["label"]
    if labelled.left_out_pots:
        columns["status"] = frames["pot"].map(labelled.left_out_pots)
    return columns


def _draw_some_moments(job: PredictionJob, outputs: Outputs, frames: pd.DataFrame, table: pd.DataFrame) -> None:
    """Draw the lit ones of a few evenly spaced moments, rather than a picture for each of thousands."""
    times = np.sort(table["time"].unique())
    shown = table[table["time"].isin(times[np.linspace(0, len(times) - 1, _MOMENTS_DRAWN).astype(int)])]
    frames = frames[frames["id"].isin(shown["id"])]
    images = frames.drop_duplicates("image").itertuples()
    lit = [row.image for row in images if not is_dark(color_of_row(job.tree.root, row, 1 / 8))]
    job.draw_labels(outputs, frames[frames["image"].isin(lit)], shown, shown["pot"] + "\n" + shown["predicted"])
