import os
import socket
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import yaml

import plantbench
from plantbench.scoring import score_part
from tests.tools import COMMAND, command, in_a_process, without


@pytest.mark.parametrize(
    "launcher", [["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"], ["hydra/launcher=submitit_local"]]
)
def test_folds_in_parallel_on_a_cold_cache_make_the_serial_run(recipes, launcher, monkeypatch):
    monkeypatch.delenv("PLANTBENCH_THREADS")
    count = 4 if "joblib" in launcher[0] else 2
    overrides = [word for word in recipes["species"] if word != "threads=1"] + [f"cv.folds={count}"]
    in_a_process("run", *overrides, "-m", f"cv.only=range({count})", *launcher, "out=parallel", "cache.dir=cold")
    parallel, serial = plantbench.Run("parallel"), plantbench.run(*overrides)
    assert parallel.predictions.equals(serial.predictions)
    assert parallel.scores == serial.scores


def test_optuna_searches_on_the_validation_objective(recipes):
    search = [
        "hydra/sweeper=optuna",
        "hydra.sweeper.n_trials=3",
        "hydra.sweeper.n_jobs=1",
        "hydra.sweeper.direction=minimize",
    ]
    tuning = ["objective=loss", "test=false", "cv.only=0", "optim.lr=tag(log,interval(1e-4,1e-1))"]
    jobs = command("run", "-m", *recipes["species"], *search, *tuning, "out=search", "--json").json
    assert len({job["run"] for job in jobs}) == 3
    assert not list(Path("search").rglob("predictions.parquet"))
    (results,) = Path("search").rglob("optimization_results.yaml")
    best = min(plantbench.Run(job["run"]).fold(0).status["validation"]["loss"] for job in jobs)
    assert yaml.safe_load(results.read_text())["best_value"] == best


def test_hydras_own_options_work(tmp_path):
    assert "checkpoint_minutes" in command("run", "--help").out
    assert "paper/oppd_species" in command("run", status=2).err
    (tmp_path / "mine/experiment").mkdir(parents=True)
    (tmp_path / "mine/experiment/small.yaml").write_text(
        "# @package _global_\ndefaults: [species, _self_]\ndata: {size: 17}"
    )
    shown = command("run", "--config-dir", tmp_path / "mine", "experiment=small", "--cfg", "job", "seed=4").out
    assert (yaml.safe_load(shown)["data"]["size"], yaml.safe_load(shown)["seed"]) == (17, 4)


def test_two_ranks_under_a_sweep_give_each_id_once(recipes, task):
    by = "species" if task == "stages" else "growth_condition"
    two = [
        "trainer.accelerator=cpu",
        "trainer.devices=2",
        "data.batch_size=7",
        "cv=leave_one_out",
        f"cv.by={by}",
        "trainer.max_steps=3",
    ]
    command("run", "-m", *without(recipes[task], "cv.folds"), *two, "cv.only=2", "out=run")
    run = plantbench.Run("run")
    assert run.fold(2).status["hardware"]["devices"] == 2
    assert len(run.ids(2, "val")) % 2 == len(run.ids(2, "test")) % 2 == 1
    tested = run.predictions.drop_duplicates() if task == "detection" else run.predictions
    assert len(tested) == len(run.predictions)
    assert sorted(tested["id"].unique() if task == "detection" else tested["id"]) == sorted(run.ids(2, "test"))

    # The ranks shared the validation part. One process must get the same score from the stored model.
    plantbench.predict(run, run.record["root"], "again", fold=2, overlays=False)
    again = pd.read_csv("again/predictions.csv")
    alone = score_part(run.truth.only(ids := run.ids(2, "val")), again[again["id"].isin(ids)])
    metric = "ar100" if task == "detection" else "loss"
    assert run.fold(2).status["validation"][metric] == pytest.approx(alone[metric], abs=2e-3)


def test_two_nodes_on_loopback_train_one_fold(recipes):
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    arguments = [
        *COMMAND,
        "run",
        *recipes["species"],
        "trainer.accelerator=cpu",
        "trainer.num_nodes=2",
        "cv.only=0",
        "out=run",
    ]
    nodes = [subprocess.Popen(arguments, env=os.environ | meeting | {"NODE_RANK": rank}) for rank in "01"]
    assert [node.wait(300) for node in nodes] == [0, 0]
    run = plantbench.Run("run")
    assert run.fold(0).status["hardware"]["devices"] == 2
    assert run.predictions["id"].tolist() == run.ids(0, "test").tolist()
