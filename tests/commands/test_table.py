"""`plantbench table`."""

import shutil
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind
from sklearn.metrics import accuracy_score

import plantbench
from plantbench.scoring.comparison import Resampled
from plantbench.splits import Scheme, make_folds
from tests.tools import command, truth_of, write


@pytest.fixture(scope="module")
def sweep(recipes, tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    swept = ["optim=adamw_cosine,muon_cosine", "optim.lr=0.1,0.02", "seed=0,1", "cv.folds=2", "optim.warmup_steps=0"]
    command("run", "-m", *recipes["species"], *swept, f"out={out}")
    return out


def accuracies(sweep):
    """Each run's mean over folds, by scikit-learn."""
    rows = []
    for run in map(plantbench.Run, sweep.glob("species-*")):
        folds = run.predictions.merge(run.truth.table, on="id").groupby("fold")
        accuracy = np.mean([accuracy_score(fold["label"], fold["predicted"]) for _, fold in folds])
        rows.append((run.config["optim"]["name"], run.config["optim"]["lr"], accuracy))
    return pd.DataFrame(rows, columns=["name", "lr", "accuracy"]).groupby(["name", "lr"])["accuracy"]


def test_rows_are_named_by_what_differs_and_average_the_seeds(sweep):
    said = command("table", sweep, "--format", "csv", "--baseline", "optim=muon_cosine optim.lr=2e-2")
    table, expected = pd.read_csv(StringIO(said.out)), accuracies(sweep)
    assert table.iloc[:, :3].to_numpy().tolist() == [
        [optim, lr, 2] for optim in ("adamw_cosine", "muon_cosine") for lr in (0.02, 0.1)
    ]
    assert list(table)[:2] == ["optim", "optim.lr"]
    assert expected.std().max() > 0
    assert table["accuracy"].tolist() == pytest.approx(expected.mean().tolist())
    assert table["accuracy_sd"].tolist() == pytest.approx(expected.std().tolist())
    differences = (expected.mean() - expected.mean()["muon", 0.02]).to_numpy()
    assert table["difference"][[0, 1, 3]].tolist() == pytest.approx(differences[[0, 1, 3]])
    assert table["simulated"].all() and "Simulated data" in said.err


@pytest.mark.parametrize(
    ("format", "cell"), [("text", "muon_cosine"), ("markdown", r"| muon\_cosine |"), ("latex", r"muon\_cosine &")]
)
def test_each_format_has_the_rows_and_the_notes(sweep, format, cell):
    said = command("table", sweep, "--format", format, "--metric", "loss", "--metric", "recall/ALOMY").out
    assert all(
        text in said for text in (cell, "Difference in loss", "recall: ALOMY", "between seeds", "Simulated data")
    )


def test_the_best_run_is_chosen_on_validation(sweep):
    validation = {}
    for run in map(plantbench.Run, sweep.glob("species-*")):
        setting = run.config["optim"]["name"], run.config["optim"]["lr"]
        validation.setdefault(setting, []).extend(fold.status["validation"]["accuracy"] for fold in run.all_folds)
    best = plantbench.Run(command("table", sweep, "--best").out.strip()).config
    assert np.mean(validation[best["optim"]["name"], best["optim"]["lr"]]) == max(map(np.mean, validation.values()))
    assert best["seed"] == 0


def test_an_unfinished_run_and_a_copy_are_left_out_and_named(sweep):
    shutil.copytree(sweep, "sweep")
    first, second, *_ = sorted(Path("sweep").glob("species-*"))
    shutil.copytree(second, "sweep/z-copy")
    (first / "fold-1/predictions.parquet").unlink()
    (first / "scores.json").unlink()
    results = plantbench.table("sweep")
    assert results.rows["seeds"].sum() == 7
    assert first.name in results.notes[0] and "z-copy" in results.notes[1]


def test_a_metric_of_ones_own_is_computed_from_saved_predictions(sweep):
    write(Path("late.py"), "def right(labels, predictions):\n    return (labels.label == predictions.predicted).mean()")
    rows = plantbench.table(sweep, ["accuracy", "late.right"]).rows
    assert rows["own/right"].tolist() == pytest.approx(rows["accuracy"].tolist())


def test_untested_runs_give_validation_scores_and_a_learning_curve(recipes):
    swept = ["data.train_fraction=0.3,1", "cv.only=0", "test=false"]
    command("run", "-m", *recipes["species"], *swept, "out=sweep")
    assert "Validation scores" in command("table", "sweep", "--plot", "curve.svg").out
    results = plantbench.table("sweep", "loss", plot="curve.svg")
    runs = [plantbench.Run(path) for path in results.rows["run"]]
    assert results.rows["data.train_fraction"].tolist() == ["0.3", "1"]
    assert results.rows["loss"].tolist() == [run.fold(0).status["validation"]["loss"] for run in runs]
    assert "simulated data" in Path("curve.svg").read_text()
    write(Path("mine.png"), "mine")
    assert "would be replaced" in command("table", "sweep", "--plot", "mine.png", status=2).err
    assert Path("mine.png").read_text() == "mine"


def test_runs_on_other_folds_are_shown_but_not_paired(sweep, runs):
    results = plantbench.table([sweep, runs["species"]])
    assert results.rows["cv.folds"].tolist() == ["2"] * 4 + ["3"]
    assert results.rows["difference"].notna().tolist() == [False, True, True, True, False]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--baseline optim.lr=0.1", "matches 2 rows"),
        ("--metric acuracy", "not one of"),
        ("--plot a.png", "data.train_fraction"),
    ],
)
def test_a_wrong_option_is_refused(sweep, arguments, cause):
    assert cause in command("table", sweep, *arguments.split(), status=2).err


def test_where_only_seeds_vary_the_interval_is_welchs():
    """Every group has the same score within a run, so resampling the groups adds nothing."""
    ids = np.arange(2000)
    truth = truth_of("species", ["a", "b"], id=[f"{n:04d}" for n in ids], group=(ids // 100).astype(str), label="a")
    folds = make_folds(truth, Scheme(folds=2, val_fraction=0))
    tests, resampled = folds.query("part == 'test'").sort_values("id"), Resampled(truth, folds, "accuracy")
    ours, theirs = [80, 83, 85, 81], [70, 78, 75]
    for percent in ours + theirs:
        resampled.add(tests.assign(predicted=np.where(ids % 100 < percent, "a", "b")), Path())
    _, interval, p = resampled.difference([0, 1, 2, 3], [4, 5, 6])
    welch = ttest_ind(np.divide(ours, 100), np.divide(theirs, 100), equal_var=False)
    assert [*interval, p] == pytest.approx([*welch.confidence_interval(), welch.pvalue])
