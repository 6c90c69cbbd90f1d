"""What format version 1 stored opens whole. The files are never regenerated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import plantbench
from plantbench.splits import Scheme, make_folds
from tests.tools import command

STORED = Path(__file__).parent / "stored" / "v1"


def means(scores):
    return {name: metric["mean"] for name, metric in scores["metrics"].items()}


def test_a_stored_run_benchmark_and_submission_give_the_stored_scores(task):
    run, benchmark = plantbench.Run(STORED / task / "run"), STORED / task / "benchmark"
    stored = means(json.loads((run.path / "scores.json").read_text()))
    scored = [plantbench.score(entry, benchmark) for entry in (STORED / task / "submission.zip", run)]
    for scores in map(means, [run.score(run.predictions), *scored]):
        assert {name: scores[name] for name in stored} == pytest.approx(stored)  # There may be newer metrics too.
    assert "Worst mistakes" in plantbench.report([run], "report.html").read_text()


def test_the_same_settings_still_give_the_stored_test_split(task):
    run = plantbench.Run(STORED / task / "run")
    folds = make_folds(run.truth, Scheme(**run.config["cv"]))
    assert folds["id"][folds["part"] == "test"].tolist() == run.ids(0, "test").tolist()


def test_a_stored_model_predicts_what_it_did(task):
    run = plantbench.Run(STORED / task / "run")
    plantbench.predict(run, STORED / ("timelapse" if task == "stages" else "trays"), "out", overlays=False)
    saved, again = run.predictions, pd.read_csv("out/predictions.csv")
    again = again[again["id"].isin(saved["id"])].sort_values("id", kind="stable")
    if task == "detection":  # the best box of each image; weak ones may swap places on another CPU
        saved, again = (table.drop_duplicates("id") for table in (saved, again))
    numbers = ["score"] if task == "detection" else saved.select_dtypes(float).columns
    np.testing.assert_allclose(again[numbers], saved[numbers], atol=5e-3)


@pytest.mark.parametrize(("task", "data"), [("species", "trays"), ("stages", "timelapse")])
def test_an_unfinished_run_resumes_from_its_checkpoint_to_what_that_release_would_have_reached(task, data):
    shutil.copytree(STORED / task / "unfinished", "run")
    assert "resumes after step 18" in command("resume", "run", f"data.root={STORED / data}").err
    run, expected = plantbench.Run("run"), pd.read_parquet(STORED / task / "never-stopped.parquet")
    # Muon magnifies another CPU's rounding to about 0.001. Losing its momentum would change these by 0.003.
    tolerance = {"species": 2e-3, "stages": 1e-4}[task]
    np.testing.assert_allclose(run.predictions.filter(like="p_"), expected.filter(like="p_"), atol=tolerance)
    assert run.fold(0).history["step"].iloc[[0, -1]].tolist() == [{"species": 6, "stages": 3}[task], 30]


def test_resuming_a_finished_run_trains_nothing():
    shutil.copytree(STORED / "species" / "run", "run")
    before = plantbench.Run("run")
    assert "1 of 1 folds are trained already" in command("resume", "run", f"data.root={STORED / 'trays'}").err
    stored = json.loads((STORED / "species/run/scores.json").read_text())
    assert means(plantbench.Run("run").scores) == pytest.approx(means(stored))
    assert before.fold(0).model.read_bytes() == (STORED / "species/run/fold-0/model.safetensors").read_bytes()


def test_a_run_that_was_split_by_earlier_rules_is_finished_on_its_own_splits(recipes, monkeypatch):
    settings = [*recipes["stages"], "cv.val_fraction=0.01", "out=run"]
    with monkeypatch.context() as earlier:
        earlier.setattr("plantbench.experiment.identity._SPLIT_RULES", 1)
        earlier.setattr("plantbench.splits.Groups._with_every_class", lambda self, queue, *rest: queue[-2:])
        stored = plantbench.run(*settings, "cv.only=0").folds
    assert "keeps the groups and splits" in command("resume", "run").err
    run = plantbench.Run("run")
    assert run.scores["complete"] and run.folds.to_numpy().tolist() == stored.to_numpy().tolist()
