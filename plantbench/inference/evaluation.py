"""`plantbench evaluate`: a trained run's scores on other labelled data."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats import read_dataset
from plantbench.inference.ensemble import Ensemble, Folds
from plantbench.inference.scaling import Scale
from plantbench.predictors.detection import Threshold
from plantbench.runs.folder import Run
from plantbench.runs.overlap import seen_in_training
from plantbench.samples.groups import is_about_groups
from plantbench.scoring import mean_of_baselines, score_splits
from plantbench.specs import SPECS, Sampling
from plantbench.tables.truth import among, probability_columns


def evaluate(
    run: Run | Path | str,
    path: Path | str,
    fold: Folds = 0,
    format: str | None = None,
    labels: Path | str | None = None,
    pots: Path | str | None = None,
    time_format: str | None = None,
    skip_faulty: bool = False,
    device: str = "auto",
    *,
    scale: Scale = "auto",
    threshold: Threshold | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Predict all of a labelled dataset, and score the predictions. Nothing is written.

    Args:
        run: A trained run, or its folder.
        path: The dataset, in any format of docs/data.md. Classes are matched by name.
        fold: One fold's model, or the mean of several: a list, a text like `0,1,2`, or `all`.
        format: The dataset's format, if it is not to be recognised from the layout.
        labels: For a time-lapse, its labels if they are not in its folder.
        pots: For a time-lapse, its pots.csv if that is not in its folder.
        time_format: How file names hold the time, such as `%d.%m.%Y_%H-%M`.
        skip_faulty: Whether samples with an error are left out, instead of stopping the evaluation.
        device: `auto`, `cpu`, `cuda`, `cuda:1` or `mps`.
        scale: For a detector, how photographs of another size are brought to the scale of its training images: `frame`
            if they show as much ground, `pixels` if their pixels are as fine, or a factor. `auto` tries the first two.
        threshold: For a detector, the score from which plants are counted: one for all classes, or some by name.
        **reading: Other settings of `plantbench.Reading`, such as `columns` or `date_order`.

    Returns:
        Scores in the shape of scores.json. It also has the number of `samples`, how many of those were
        `seen_in_training`, and `notes` that say so.
    """
    run = Run(run)
    spec, model, trained_with = SPECS[run.task], Ensemble(run, fold, device, scale, threshold), run.config["data"]
    settings = Sampling(
        format=format,
        labels=str(Path(labels).resolve()) if labels else None,
        pots=str(Path(pots).resolve()) if pots else None,
        time_format=time_format,
        skip_faulty=skip_faulty,
        depth=model.needs_depth,
        stages=run.record["classes"] if run.task == "stages" else trained_with["stages"],
        **{key: trained_with[key] for key in ("classes", "pair_seconds")},
        **reading,
    )
    dataset = read_dataset(path, settings)
    truth = spec.truth(dataset, settings)
    model.check_depth(path, truth.table)
    notes = [note for note in truth.notes if not is_about_groups(note)]  # Groups matter only for splitting.

    known = {name for each in model.models for name in each.predictor.known}
    unknown = [name for name in truth.classes if name not in known]
    if len(unknown) == len(truth.classes):
        raise InputError(
            f"{path}: the model knows none of its classes ({listed(unknown)}), only {listed(sorted(known), 50)}. "
            "Classes are matched by name, so rename them."
        )
    if unknown:
        count = int(truth.table["label"].isin(unknown).sum())
        notes.append(f"The model does not know {listed(unknown)}, so all {count:,} of those count as mistakes.")

    predictions = model.predict(dataset.root, spec.samples_to_predict(dataset, truth), None, "Predicting")
    predictions = predictions[among(predictions["id"], truth.samples["id"])]
    notes += model.notes
    added = [name for name in truth.classes if name not in model.predictor.classes]
    truth = replace(truth, classes=[*model.predictor.classes, *added])
    if not spec.predicts_boxes:
        predictions = predictions.assign(**dict.fromkeys(probability_columns(added), 0.0))

    seen = int(np.any([seen_in_training(run, number, truth) for number in model.folds], axis=0).sum())
    if seen:
        notes.insert(
            0,
            f"{seen:,} of these {len(truth.samples):,} samples share their images with the model's training or "
            "validation, so the scores are too high.",
        )
    trainings = [run.truth.only(pd.concat([run.ids(fold, "train"), run.ids(fold, "val")])) for fold in model.folds]
    return {
        "task": run.task,
        "complete": True,
        "folds_finished": model.folds,
        "folds_planned": len(model.folds),
        **score_splits(run.task, [(truth, predictions)], 1),
        "baselines": mean_of_baselines([spec.baselines(training, truth) for training in trainings]),
        "simulated": dataset.simulated or run.record["simulated"],
        "samples": len(truth.samples),
        "seen_in_training": seen,
        "notes": notes,
    }
