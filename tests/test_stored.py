"""What format version 1 stored opens whole. The files are never regenerated."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import plantbench
from plantbench.splits import Scheme, make_folds

STORED = Path(__file__).parent / "stored" / "v1"


def means(scores):
    return {name: metric["mean"] for name, metric in scores["metrics"].items()}


def test_a_stored_run_benchmark_and_submission_give_the_stored_scores(task):
    run, benchmark = plantbench.Run(STORED / task / "run"), STORED / task / "benchmark"
    stored = means(json.loads((run.path / "scores.json").read_text()))
    assert means(run.score(run.predictions)) == pytest.approx(stored)
    for entry in (STORED / task / "submission.zip", run):
        assert means(plantbench.score(entry, benchmark)) == pytest.approx(stored)
    assert "Worst mistakes" in plantbench.report([run], "report.html").read_text()


def test_the_same_settings_still_give_the_stored_folds(task):
    run = plantbench.Run(STORED / task / "run")
    assert make_folds(run.truth, Scheme(**run.config["cv"])).to_numpy().tolist() == run.folds.to_numpy().tolist()


def test_a_stored_model_predicts_what_it_did(task):
    run = plantbench.Run(STORED / task / "run")
    plantbench.predict(run, STORED / ("timelapse" if task == "stages" else "trays"), "out", overlays=False)
    saved, again = run.predictions, pd.read_csv("out/predictions.csv")
    again = again[again["id"].isin(saved["id"])].sort_values("id", kind="stable")
    if task == "detection":  # the best box of each image; weak ones may swap places on another CPU
        saved, again = (table.drop_duplicates("id") for table in (saved, again))
    numbers = ["score"] if task == "detection" else saved.select_dtypes(float).columns
    np.testing.assert_allclose(again[numbers], saved[numbers], atol=5e-3)
