"""`predict` with a stage model."""

import numpy as np
import pandas as pd

from plantbench.errors import InputError
from plantbench.formats import read_dataset
from plantbench.formats.images import is_dark, read_color
from plantbench.formats.stage_labels import NO_LABELS
from plantbench.inference.job import PredictionJob
from plantbench.tables.dataset import Reading

_POTS_PER_CHUNK = 64
_MOMENTS_DRAWN = 30


def predict_stages(job: PredictionJob) -> None:
    frames = _read_frames(job)
    # A camera at a time: its pots share their image files, and each pot is decoded from all of its frames.
    by_pot = frames.groupby("pot")
    cameras = by_pot["camera"].transform("min") if "camera" in frames else by_pot.ngroup() // _POTS_PER_CHUNK
    for camera, own in frames.groupby(cameras):
        table = job.predict(own, f"Predicting {camera}")
        if table.empty:
            continue
        job.result.images += own["image"].nunique()
        job.result.counts.update(table.sort_values("time").groupby("pot")["predicted"].last())
        if job.overlays:
            _draw_some_moments(job, own, table)


def _read_frames(job: PredictionJob) -> pd.DataFrame:
    settings = Reading(
        labels=NO_LABELS,
        pots=str(job.pots.resolve()) if job.pots else None,
        time_format=job.time_format,
        pair_seconds=job.run.config["data"]["pair_seconds"],
        depth=job.model.needs_depth,
    )
    dataset = read_dataset(job.tree, settings)
    frames = dataset.images
    if not {"pot", "time"} <= set(frames) or frames.empty:
        dataset.refuse_errors()
        raise InputError(
            f"{dataset.root}: read as {dataset.format}, which is not a time-lapse. "
            "Write pots.csv with `plantbench pots`."
        )
    job.model.check_depth(dataset.root, frames)
    job.note_errors(dataset)
    return frames


def _draw_some_moments(job: PredictionJob, frames: pd.DataFrame, table: pd.DataFrame) -> None:
    """Draw the lit ones of a few evenly spaced moments, rather than a picture for each of thousands."""
    times = np.sort(table["time"].unique())
    shown = table[table["time"].isin(times[np.linspace(0, len(times) - 1, _MOMENTS_DRAWN).astype(int)])]
    frames = frames[frames["id"].isin(shown["id"])]
    lit = [name for name in frames["image"].unique() if not is_dark(read_color(job.tree.root, name, 1 / 8))]
    job.draw_labels(frames[frames["image"].isin(lit)], shown, shown["pot"] + "\n" + shown["predicted"])
