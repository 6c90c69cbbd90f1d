"""wandb, offline. Nothing here contacts its service."""

import json
import queue
import shutil
import signal
import struct
import sys
from pathlib import Path

import pandas as pd
import pytest
import wandb
from sklearn.metrics import confusion_matrix
from wandb.proto.wandb_internal_pb2 import Record
from wandb.wandb_agent import Agent

import plantbench
from tests.tools import command

OFFLINE = ["logger=wandb", "logger.mode=offline"]


@pytest.fixture(autouse=True)
def _own_wandb(tmp_path, monkeypatch):
    for name in ("WANDB_CACHE_DIR", "WANDB_DATA_DIR", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "wandb-home"))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    yield
    wandb.teardown()


def read_offline(path):
    """A .wandb file is a log of protobuf records, in pieces that never cross a 32 KiB block."""
    data, position, pieces = path.read_bytes(), 7, b""
    found = {"summary": {}, "history": [], "artifacts": [], "files": path.parent / "files"}
    while position + 7 <= len(data):
        if (left := -position % 32768) and left < 7:
            position += left
        _, length, kind = struct.unpack_from("<IHB", data, position)
        pieces, position = pieces + data[position + 7 : position + 7 + length], position + 7 + length
        if kind in (1, 4):  # whole, or the last piece
            record, pieces = Record.FromString(pieces), b""
            values = {
                item.key or ".".join(item.nested_key): json.loads(item.value_json)
                for item in [*record.summary.update, *record.history.item]
            }
            found["summary"] |= values
            if record.HasField("history"):
                found["history"].append(values)
            if record.HasField("artifact"):
                found["artifacts"].append(record.artifact)
            found |= {name: getattr(record, name) for name in ("run", "exit") if record.HasField(name)}
    return found


def logged(folder):
    """The offline runs below a folder, in the order in which they were started."""
    wandb.teardown()
    runs = [read_offline(path) for path in Path(folder).rglob("*.wandb")]
    return sorted(runs, key=lambda each: each["run"].start_time.ToNanoseconds())


def table_of(run, name):
    content = json.loads((run["files"] / run["summary"][f"{name}_table.path"]).read_text())
    return pd.DataFrame(content["data"], columns=content["columns"])


def test_folds_and_a_summary_get_the_runs_figures_and_seeds_share_a_group(recipes):
    sweep = ["run", "-m", *recipes["species"], "cv.folds=2", "optim.lr=0.001,0.01", "seed=0,1", *OFFLINE, "out=sweep"]
    command(*sweep)
    command(*sweep)  # Nothing is left to send.
    groups = set()
    for run in map(plantbench.Run, Path("sweep").glob("species-*")):
        first, second, summary = sent = logged(run.path)
        groups |= {(run.config["optim"]["lr"], each["run"].run_group) for each in sent}
        for name, metric in run.scores["metrics"].items():
            assert summary["summary"][f"test/{name}"] == metric["mean"]
            assert [fold["summary"][f"test/{name}"] for fold in (first, second)] == metric["folds"]
        curves = pd.DataFrame([row for row in first["history"] if "epoch" in row])
        pd.testing.assert_frame_equal(curves[list(run.fold(0).history)], run.fold(0).history, check_dtype=False)

        tested = run.predictions.query("fold == 0").merge(run.truth.table, on="id")
        theirs = confusion_matrix(tested["label"], tested["predicted"], labels=run.truth.classes)
        assert table_of(first, "confusion_matrix")["nPredictions"].tolist() == theirs.ravel().tolist()
        assert len(table_of(first, "precision_recall")) == 101 * len(run.truth.classes)
        assert not [each for each in first["artifacts"] if each.type == "model"]
    assert len(groups) == len({group for _, group in groups}) == 2
    assert not list(Path("sweep").rglob("*.png"))


def test_a_detector_sends_its_separate_losses_and_on_request_boxes_and_its_model(recipes):
    run = plantbench.run(*recipes["detection"], "cv.only=0", *OFFLINE, "logger.images=2", "logger.model=true")
    (fold,) = logged(run.path)
    assert {"train/loss_box", "train/loss_score", "lr"} <= fold["summary"].keys()
    assert len(list(fold["files"].rglob("*.png"))) == 2
    boxes = [json.loads(path.read_text())["box_data"] for path in fold["files"].rglob("*.boxes2D.json")]
    first_and_last = run.truth.only(run.ids(0, "test").iloc[[0, -1]]).table
    assert sum(map(len, boxes)) == first_and_last["label"].count() > 0
    (model,) = [each for each in fold["artifacts"] if each.type == "model"]
    assert [entry.path for entry in model.manifest.contents] == ["model.safetensors"]


def test_a_callback_finds_a_wandb_logger_for_its_images(recipes):
    run = plantbench.run(*recipes["species"], "cv.only=0", *OFFLINE, "callbacks.a._target_=tests.own_parts.LogsAnImage")
    assert len(list(logged(run.path)[0]["files"].rglob("*.png"))) == 1


def test_a_crash_is_marked_as_failed(recipes):
    command("run", *recipes["species"], "model.nan_after=2", *OFFLINE, "out=run", status=1)
    assert [each["exit"].exit_code for each in logged("run")] == [1]


def test_a_resumed_fold_continues_its_run_and_sends_each_step_once(recipes, stop_at):
    overrides = [*recipes["species"], "cv.only=0", "trainer.log_every_n_steps=1", *OFFLINE, "out=run"]
    stop_at(5, signal.SIGINT)
    command("run", *overrides, status=130)
    command("run", *overrides)
    before, after = logged("run")
    assert before["run"].run_id == after["run"].run_id
    assert [row["step"] for row in before["history"] + after["history"] if "epoch" in row] == list(range(1, 13))


def test_a_deleted_run_blocks_nothing(recipes, monkeypatch):
    overrides = [*recipes["species"], "cv.only=0", *OFFLINE, "out=run"]
    plantbench.run(*overrides, "test=false")
    (deleted,), init = logged("run"), wandb.init

    def refusing_the_deleted_id(**arguments):
        if arguments["id"] == deleted["run"].run_id:
            raise wandb.errors.CommError("The run was previously created and deleted.")
        return init(**arguments)

    monkeypatch.setattr(wandb, "init", refusing_the_deleted_id)
    run = plantbench.run(*overrides)
    anew = logged("run")[1]
    assert "test/accuracy" in anew["summary"]
    assert len([row for row in anew["history"] if "epoch" in row]) == len(run.fold(0).history)
    shutil.rmtree("run")
    plantbench.run(*overrides)
    assert logged("run")[0]["run"].run_id not in (deleted["run"].run_id, anew["run"].run_id)


def test_a_finished_run_is_sent_to_another_project_without_training(recipes):
    overrides = [*recipes["species"], "cv.folds=2", *OFFLINE, "out=run"]
    trained_at = plantbench.run(*overrides).fold(0).model.stat().st_mtime_ns
    assert plantbench.run(*overrides, "logger.project=paper").fold(0).model.stat().st_mtime_ns == trained_at
    sent = logged("run")
    assert [each["run"].project for each in sent] == ["plantbench"] * 3 + ["paper"] * 3
    assert sent[3]["summary"]["test/loss"] == sent[0]["summary"]["test/loss"]


@pytest.mark.parametrize("override", [f"logger.tags=[{'x' * 70}]", "logger.project=a/b", "logger.mode=ofline"])
def test_what_wandb_would_not_accept_is_refused_before_a_folder_is_made(recipes, override):
    assert "logger." in command("run", *recipes["species"], *OFFLINE, override, "out=run", status=2).err
    assert not Path("run").exists()


def test_a_run_started_by_wandbs_own_agent_gives_its_sweep_the_metric(recipes, monkeypatch):
    """The agent's own code sets the environment and starts the command. Only the server's order is made up here."""
    environment = {"WANDB_SWEEP_ID": "sweep1", "WANDB_ENTITY": "lab", "WANDB_PROJECT": "weeds"}  # as `run_agent` does
    for name, value in (environment | {"WANDB_RUN_ID": "", "WANDB_SWEEP_PARAM_PATH": ""}).items():
        monkeypatch.setenv(name, value)
    agent = Agent(api=None, queue=queue.Queue(), sweep_id="sweep1")
    fixed = [*recipes["species"], "cv.folds=2", "test=false", "logger=wandb", "out=run"]
    agent._sweep_command = [sys.executable, "-m", "plantbench", "run", *fixed, "${args_no_hyphens}"]
    agent._command_run({"run_id": "agents", "program": "", "args": {"optim.lr": {"value": 0.002}}})
    assert agent._run_processes["agents"].wait() == 0

    *folds, summary = sent = logged("run")
    assert {(each["run"].entity, each["run"].project) for each in sent} == {("lab", "weeds")}
    assert [each["run"].sweep_id for each in sent] == ["", "", "sweep1"]
    assert summary["run"].run_id == "agents" not in [each["run"].run_id for each in folds]
    config = {item.key: json.loads(item.value_json) for item in summary["run"].config.update}
    assert config["optim.lr"] == config["optim"]["lr"] == 0.002
    for metric in ("accuracy", "loss"):
        by_fold = [fold.status["validation"][metric] for fold in plantbench.Run("run").all_folds]
        assert summary["summary"][f"val/{metric}"] == pytest.approx(sum(by_fold) / 2)
