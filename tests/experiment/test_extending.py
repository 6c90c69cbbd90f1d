"""Every part can be the user's own, and Lightning's arguments mean what they do in Lightning."""

import json
import logging
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import plantbench
from plantbench.scoring import score_part
from tests.tools import class_folders, command, same_weights, without, write


@pytest.fixture
def short(recipes):
    return [*recipes["species"], "cv.only=0"]


@pytest.mark.parametrize("plus", ["", "+"])
@pytest.mark.parametrize(
    ("key", "name", "argument"),
    [
        ("loss", "Focal", "gamma=5"),
        ("optim", "SignDescent", "scale=3"),
        ("optim.scheduler", "Halving", "factor=0.1"),
        ("callbacks.noise", "Noise", "size=0.1"),
        ("data", "Darkened", "factor=0.2"),
    ],
)
def test_a_users_class_and_its_argument_each_change_the_weights(short, runs, plus, key, name, argument):
    own = plantbench.run(*short, target := f"{plus}{key}._target_=tests.own_parts.{name}")
    assert not same_weights(own, runs["species"])
    assert not same_weights(own, plantbench.run(*short, target, f"{plus}{key}.{argument}"))


def test_torchs_own_loss_gives_the_weights_of_the_stock_loss(short, runs):
    torchs = plantbench.run(*short, "loss._target_=torch.nn.CrossEntropyLoss", "loss.label_smoothing=0.1")
    assert same_weights(torchs, runs["species"])


def test_a_users_optimiser_gets_momentum_only_if_it_was_asked_for(short):
    assert "momentum" not in command("run", *short, "optim._target_=torch.optim.SGD").err
    said = command("run", *short, "optim._target_=torch.optim.SGD", "optim.momentum=0.9", "out=run").err
    assert "SGD, learning rate 0.0008, weight decay 0.05, momentum 0.9" in said
    Path("run/fold-0/model.safetensors").unlink()
    assert "momentum 0.9" in command("resume", "run", "cv.only=0").err


def test_a_further_argument_reaches_the_stock_optimiser(short, runs):
    assert not same_weights(plantbench.run(*short, "+optim.betas=[0.5,0.6]"), runs["species"])


def test_a_scheduler_that_names_total_steps_is_given_them_and_stepped_each_step(short):
    one_cycle = ["optim.scheduler._target_=torch.optim.lr_scheduler.OneCycleLR", "optim.scheduler.max_lr=0.1"]
    history = plantbench.run(*short, *one_cycle, "trainer.log_every_n_steps=1").fold(0).history
    optimizer = torch.optim.Adam([torch.zeros(1)])
    theirs = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=12)
    expected = [(theirs.get_last_lr()[0], optimizer.step(), theirs.step())[0] for _ in range(12)]
    assert history["lr"].tolist() == pytest.approx(expected)


def test_what_a_callback_logs_reaches_the_history_and_a_users_logger(short):
    parts = ["callbacks.noise._target_=tests.own_parts.Noise", "logger._target_=tests.own_parts.JsonLines"]
    run = plantbench.run(*short, *parts, "logger.file=mine.jsonl", "callbacks=lr_monitor", "trainer.max_steps=25")
    history = run.fold(0).history.set_index("step")
    assert history["noise/calls"].dropna().to_dict() == {10: 10, 20: 20, 25: 25}
    assert history["lr-Muon/pg1"][[10, 20]].tolist() == pytest.approx(history["lr"][[10, 20]].tolist())
    logged = pd.read_json(run.fold(0).path / "mine.jsonl", lines=True)
    assert logged["noise/calls"].dropna().tolist() == [10, 20, 25]
    assert logged["test/loss"].dropna().tolist() == pytest.approx(run.scores["metrics"]["loss"]["folds"])


@pytest.mark.parametrize("override", ["logger=tensorboard", "logger.name=tensorboard"])
def test_tensorboard_gets_the_curves_and_the_test_scores(short, override):
    run = plantbench.run(*short, override)
    events = EventAccumulator(str(run.fold(0).path / "tensorboard")).Reload()
    for name, values in (
        ("val/loss", run.fold(0).history["val/loss"].dropna()),
        ("test/loss", run.scores["metrics"]["loss"]["folds"]),
    ):
        assert [event.value for event in events.Scalars(name)] == pytest.approx(list(values))


def test_the_papers_detector_logs_its_losses_every_ten_steps(recipes):
    history = (
        plantbench.run(*recipes["detection"], "cv.only=0", "cv.val_fraction=0", "trainer.max_steps=21").fold(0).history
    )
    assert history["step"].tolist() == [10, 20, 21]
    assert history["train/loss"].tolist() == pytest.approx(history["train/loss_box"] + history["train/loss_score"])


def validation_loss_of_the_stored_model(run):
    plantbench.predict(run, run.record["root"], "again", overlays=False)
    again, ids = pd.read_csv("again/predictions.csv"), run.ids(0, "val")
    return score_part(run.truth.only(ids), again[again["id"].isin(ids)])["loss"]


@pytest.mark.parametrize("optim", ["adam_plateau", "adamw_cosine"])
@pytest.mark.parametrize("callback", ["optim.ema=0.9", "callbacks.end._target_=tests.own_parts.ShrinksAtTheEnd"])
def test_weights_that_a_callback_replaces_are_the_ones_validated_and_stored(short, optim, callback):
    run = plantbench.run(*short, f"optim={optim}", callback)
    assert run.fold(0).status["validation"]["loss"] == pytest.approx(validation_loss_of_the_stored_model(run), abs=1e-6)
    if "ema" in callback or optim == "adamw_cosine":
        assert not same_weights(run, plantbench.run(*short, f"optim={optim}"))


def test_model_checkpoint_and_early_stopping_work_in_a_run(short):
    stop = ["_target_=lightning.pytorch.callbacks.EarlyStopping", "monitor=val/loss", "min_delta=9", "patience=2"]
    fold = plantbench.run(*short, "callbacks=checkpoint", *(f"callbacks.stop.{each}" for each in stop)).fold(0)
    validations = fold.history.dropna(subset="val/loss")
    assert validations["epoch"].tolist() == [1, 2, 3]
    (saved,) = fold.path.glob("checkpoints/*.ckpt")
    assert torch.load(saved)["global_step"] == validations.set_index("step")["val/loss"].idxmin()


def test_two_accumulated_batches_make_the_step_of_one_twice_as_large():
    class_folders(Path("set"), each=8)
    plain = ["experiment=species", "data.root=set", "data.size=8", "model._target_=tests.own_models.Linear", "cv=all"]
    plain += ["cv.val_fraction=0", "optim=oppd_sgd", "optim.lr=0.01", "trainer.max_epochs=2", "trainer.precision=32"]
    whole = plantbench.run(*plain, "data.batch_size=12")
    halves = plantbench.run(*plain, "data.batch_size=6", "trainer.accumulate_grad_batches=2")
    assert halves.fold(0).status["steps"] == 4
    torch.testing.assert_close(load_file(halves.fold(0).model), load_file(whole.fold(0).model))


def test_a_fast_dev_run_takes_one_step_scores_nothing_and_leaves_out_free(recipes, runs):
    trial = plantbench.run(*recipes["species"], "+trainer.fast_dev_run=true", "out=run")
    assert [fold.status.get("steps") for fold in trial.all_folds] == [1, None, None]
    assert trial.scores["metrics"] == {}
    assert plantbench.run(*recipes["species"], "out=run").predictions.equals(runs["species"].predictions)


def recorded_labels(split):
    return [json.loads(line) for line in Path(f"labels-{split}.txt").read_text().splitlines()]


def test_overfit_batches_repeats_one_batch_of_mixed_classes(short):
    record = "callbacks.record._target_=tests.own_parts.RecordsLabels"
    plantbench.run(*short, record, "+trainer.overfit_batches=1", "data.batch_size=12")
    batches = recorded_labels("train")
    assert batches == [batches[0]] * 12
    assert len(set(batches[0])) > 1


def test_limit_val_batches_keeps_every_class(short):
    class_folders(Path("set"), each=30)
    record = "callbacks.record._target_=tests.own_parts.RecordsLabels"
    limited = ["data.root=set", "cv.val_fraction=0.5", "data.batch_size=3", "trainer.limit_val_batches=1"]
    plantbench.run(*short, record, *limited)
    assert {tuple(sorted(batch)) for batch in recorded_labels("val")} == {(0, 1, 2)}


@pytest.mark.parametrize("zero", ["max_steps", "max_epochs", "limit_train_batches"])
def test_zero_means_no_training(short, zero):
    status = plantbench.run(*short, f"trainer.{zero}=0").fold(0).status
    assert status["steps"] == 0
    assert status["validation"]["loss"] > 0


def test_limit_val_batches_zero_turns_validation_off(short, runs):
    run = plantbench.run(*short, "trainer.limit_val_batches=0")
    assert "val/loss" not in run.fold(0).history
    assert same_weights(run, runs["species"])


def test_the_profiler_reports(short, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("lightning.pytorch"), "handlers", [caplog.handler])
    plantbench.run(*short, "+trainer.profiler=simple")
    assert "run_training_batch" in caplog.text


def test_the_decoder_does_not_change_what_is_trained(recipes):
    rgb = [*recipes["stages"], "cv.only=0", "data.depth=false"]
    default = plantbench.run(*rgb)
    assert same_weights(default, plantbench.run(*rgb, "decoder=raw"))
    assert not same_weights(default, plantbench.run(*rgb, "data.skip_dark=false"))


OWN_EXPERIMENT = """# @package _global_
defaults: [species, _self_]
cv: {folds: 2}
loss: {_target_: tests.own_parts.Focal, gamma: 3}
"""


def test_config_dir_works_for_every_command_and_call(recipes):
    write(Path("my conf/experiment/mine.yaml"), OWN_EXPERIMENT)
    mine = ["experiment=mine", *without(recipes["species"], "experiment", "cv.folds")]
    command("freeze", "--config-dir", "my conf", *mine, "out=benchmark")
    assert pd.read_csv("benchmark/folds.csv")["fold"].nunique() == 2
    assert "Cached" in command("prepare", *mine, "--config-dir=my conf").out
    run = plantbench.run(*mine, config_dir="my conf")
    assert run.config["loss"] == {"_target_": "tests.own_parts.Focal", "gamma": 3}
    assert "2 of 2 folds are trained already" in command("run", *mine, "-cd", "my conf").err


def test_the_calls_work_inside_a_users_hydra_app_and_leave_it_intact(recipes):
    write(Path("mine/experiment/mine.yaml"), OWN_EXPERIMENT)
    write(Path("app/config.yaml"), "folder: mine")
    overrides = ["experiment=mine", recipes["species"][1], "out=benchmark"]
    script = (
        "import hydra, plantbench\n"
        "with hydra.initialize('app', version_base='1.3'):\n"
        "    config = hydra.compose('config')\n"
        f"    benchmark = plantbench.freeze(*{overrides}, config_dir=config.folder)\n"
        "    print(benchmark.folds['fold'].nunique(), hydra.compose('config').folder)\n"
    )
    assert subprocess.check_output([sys.executable, write(Path("app.py"), script)], text=True).split() == ["2", "mine"]
