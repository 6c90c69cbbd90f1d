import json
import os
import socket
import struct
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import yaml
from wandb.proto.wandb_internal_pb2 import Record

import plantbench
from plantbench.scoring import score_part
from tests.tools import COMMAND, command, without


def in_a_process(*arguments, **environment):
    done = subprocess.run(
        [*COMMAND, *arguments], capture_output=True, text=True, env=os.environ | environment, timeout=400
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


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


def read_offline(path):
    """A .wandb file is a log of protobuf records, in pieces that never cross a 32 KiB block."""
    data, position, pieces, found = path.read_bytes(), 7, b"", {"summary": {}, "history": 0}
    while position + 7 <= len(data):
        if (left := -position % 32768) and left < 7:
            position += left
        _, length, kind = struct.unpack_from("<IHB", data, position)
        pieces, position = pieces + data[position + 7 : position + 7 + length], position + 7 + length
        if kind in (1, 4):  # whole, or the last piece
            record, pieces = Record.FromString(pieces), b""
            for item in [*record.summary.update, *record.history.item]:
                found["summary"][item.key or ".".join(item.nested_key)] = json.loads(item.value_json)
            found["history"] += record.HasField("history")
            found |= {name: getattr(record, name) for name in ("run", "exit") if record.HasField(name)}
    return found


@pytest.fixture
def offline(tmp_path):
    return {name: str(tmp_path / "wandb-home") for name in ("WANDB_CACHE_DIR", "WANDB_DATA_DIR", "WANDB_CONFIG_DIR")}


def test_wandb_gets_a_run_for_each_fold_and_a_summary_with_the_same_figures(recipes, offline):
    sweep = [
        "run",
        "-m",
        *recipes["species"],
        "cv.folds=2",
        "optim.lr=0.001,0.01",
        "logger=wandb",
        "logger.mode=offline",
        "out=sweep",
    ]
    in_a_process(*sweep, **offline)
    in_a_process(*sweep, **offline)  # nothing is left to log
    assert len(list(Path("sweep").rglob("*.wandb"))) == 6
    for path in Path("sweep").glob("species-*"):
        run = plantbench.Run(path)
        logged = {each["run"].run_id: each for each in map(read_offline, path.glob("wandb/offline-*/*.wandb"))}
        *folds, summary = (logged[f"{run.record['identity']}-{name}"] for name in ("fold-0", "fold-1", "summary"))
        assert len({each["run"].run_group for each in logged.values()}) == 1
        for name, metric in run.scores["metrics"].items():
            assert summary["summary"][f"test/{name}"] == metric["mean"]
            assert [fold["summary"][f"test/{name}"] for fold in folds] == metric["folds"]
        assert folds[0]["history"] == len(run.fold(0).history)
        assert any(key.startswith("sample_predictions") for key in folds[0]["summary"])


def test_wandb_marks_a_crash_as_failed(recipes, offline):
    arguments = [
        *COMMAND,
        "run",
        *recipes["species"],
        "model.nan_after=2",
        "logger=wandb",
        "logger.mode=offline",
        "out=run",
    ]
    assert subprocess.run(arguments, env=os.environ | offline).returncode == 1
    (path,) = Path("run").glob("wandb/offline-*/*.wandb")
    assert read_offline(path)["exit"].exit_code == 1


def test_under_a_wandb_agent_the_agents_run_gets_the_objective(recipes, offline):
    overrides = [*recipes["species"], "cv.only=0", "test=false", "logger=wandb", "logger.mode=offline", "out=run"]
    in_a_process("run", *overrides, WANDB_RUN_ID="agents", WANDB_SWEEP_ID="sweep1", **offline)
    logged = {each["run"].run_id: each for each in map(read_offline, Path("run").glob("wandb/offline-*/*.wandb"))}
    assert sorted(each["run"].sweep_id for each in logged.values()) == ["", "sweep1"]
    assert logged["agents"]["summary"]["val/accuracy"] == plantbench.Run("run").fold(0).status["validation"]["accuracy"]
