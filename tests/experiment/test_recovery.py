"""No work is lost, and what is resumed ends as if it had never stopped."""

import contextlib
import errno
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pandas as pd
import pytest

import plantbench
from plantbench.cli import main
from tests.tools import COMMAND, command, same_weights, write


@pytest.mark.parametrize(
    ("task", "number"), [("species", signal.SIGINT), ("detection", signal.SIGTERM), ("stages", signal.SIGUSR1)]
)
def test_a_signal_saves_and_the_same_command_resumes(recipes, runs, stop_at, task, number):
    uninterrupted = runs[task].predictions
    stop_at(5, number)
    assert "Repeat the command" in command("run", *recipes[task], "out=run", status=130).err
    assert "resumes after step 5" in command("run", *recipes[task], "out=run").err
    assert plantbench.Run("run").predictions.equals(uninterrupted)


OWN = "tests.own_parts"
EXACT = {
    "every epoch, plateau": "optim=adam_plateau optim.patience=1 optim.lr=0.1 callbacks=[lr_monitor,checkpoint]",
    "accumulation, EMA": "trainer.accumulate_grad_batches=2 trainer.val_check_interval=4 optim.ema=0.9",
    "torch's plateau, EarlyStopping": "optim.lr=0.1 "
    "optim.scheduler._target_=torch.optim.lr_scheduler.ReduceLROnPlateau "
    "optim.scheduler.patience=0 callbacks.stop._target_=lightning.pytorch.callbacks.EarlyStopping "
    "callbacks.stop.monitor=val/loss callbacks.stop.patience=2",
    "own parts, workers": f"optim.scheduler._target_={OWN}.Halving callbacks.noise._target_={OWN}.Noise data.workers=1",
}


@pytest.mark.parametrize("settings", EXACT)
def test_a_run_stopped_after_every_step_equals_one_never_stopped(recipes, stop_at, settings):
    overrides = [*recipes["species"], "cv.only=0", "data.batch_size=28", "trainer.log_every_n_steps=2"]
    overrides += ["trainer.max_steps=10", *EXACT[settings].split()]
    calm = plantbench.run(*overrides, "out=calm")
    assert calm.fold(0).history["epoch"].max() > 2
    for step in range(1, calm.fold(0).status["steps"]):
        stop_at(step, signal.SIGINT)
        command("run", *overrides, "out=stopped", status=130)
    stopped = plantbench.run(*overrides, "out=stopped")
    assert same_weights(stopped, calm)
    assert stopped.fold(0).status["validation"] == calm.fold(0).status["validation"]
    histories = [run.fold(0).history.drop(columns="seconds") for run in (stopped, calm)]
    pd.testing.assert_frame_equal(*histories, check_like=True)


def test_resume_finishes_a_run_from_another_folder_after_the_recipe_and_the_data_have_moved(
    recipes, runs, stop_at, trays
):
    uninterrupted = runs["species"].predictions
    shutil.copytree(trays, "here/trays")
    recipe = write(Path("here/conf/experiment/mine.yaml"), "# @package _global_\ndefaults: [species]")
    stop_at(5, signal.SIGINT)
    with contextlib.chdir("here"):
        command(
            "run",
            *recipes["species"][2:],
            "--config-dir",
            "conf",
            "experiment=mine",
            "data.root=trays",
            "out=run",
            status=130,
        )
    recipe.unlink()
    assert "optim.lr cannot be changed" in command("resume", "here/run", "optim.lr=1", status=2).err
    assert "resumes after step 5" in command("resume", "here/run", "cv.only=0").err
    Path("here/trays").rename("moved")
    assert "accuracy (%)" in command("resume", "here/run", "data.root=moved").out
    assert plantbench.Run("here/run").predictions.equals(uninterrupted)


def test_a_failure_in_validation_leaves_no_loader_process_behind(recipes):
    failing = ["callbacks.fail._target_=tests.own_parts.FailsInValidation", "data.workers=1"]
    before = set(multiprocessing.active_children())
    with pytest.raises(ZeroDivisionError) as kept_alive:
        plantbench.run(*recipes["species"], *failing)
    assert kept_alive and set(multiprocessing.active_children()) <= before


def test_a_cut_off_checkpoint_starts_its_fold_again(recipes, runs, stop_at):
    uninterrupted = runs["species"].predictions
    stop_at(5, signal.SIGINT)
    command("run", *recipes["species"], "out=run", status=130)
    os.truncate("run/fold-0/resume.ckpt", 999)
    assert "is damaged, so this fold starts again" in command("run", *recipes["species"], "out=run").err
    assert plantbench.Run("run").predictions.equals(uninterrupted)


def test_a_full_disk_is_named_and_finished_folds_survive(recipes, runs, monkeypatch):
    uninterrupted, write = runs["species"].predictions, Path.write_bytes

    def write_until_full(path, data):
        if "fold-1" in str(path):
            write(path, data[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        assert "the disk is full" in command("run", *recipes["species"], "out=run", status=1).err
    assert plantbench.Run("run").scores["folds_finished"] == [0]
    assert not list(Path("run").rglob("*.unfinished"))
    assert plantbench.run(*recipes["species"], "out=run").predictions.equals(uninterrupted)


def test_a_nan_loss_fails_its_job_and_hides_no_other(recipes):
    said = command("run", *recipes["species"], "-m", "model.nan_after=2,null", "cv.only=0", "out=sweep", status=1)
    assert "the loss became NaN by step 3" in said.out
    assert "partial: 1 of 3 folds" in said.out
    states = [plantbench.Run(path).fold(0).status["status"] for path in Path("sweep").glob("species-*")]
    assert sorted(states) == ["failed", "finished"]


def test_a_sweep_killed_20_times_ends_with_the_same_predictions(recipes, tmp_path):
    # Each attempt is forked from a server that has torch imported, so that the kills land in real work.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["plantbench.experiment.job", "plantbench.experiment.summary", "plantbench.cli"])
    plateau = ["optim=adam_plateau", "optim.patience=1", "optim.early_stop=null", "trainer.max_steps=150", "cv.folds=2"]
    sweep = ["run", "-m", *recipes["species"], *plateau, "seed=0,1", "checkpoint_minutes=0.001"]
    command(*sweep, "out=calm")

    def attempt():
        process = context.Process(
            target=main, args=([*sweep, f"out={tmp_path}/killed", f"cache.dir={tmp_path}/cache"],)
        )
        process.start()
        return process

    def steps():
        histories = (
            fold.history for path in Path("killed").glob("*/run.json") for fold in plantbench.Run(path.parent).all_folds
        )
        return sum(history["step"].max() for history in histories if len(history))

    generator, resumed = random.Random(0), 0
    for step in sorted(generator.sample(range(540), 17) + [0] * 3):
        process = attempt()
        while steps() < step and process.is_alive():
            time.sleep(0.03)
        time.sleep(generator.uniform(0, 0.1 if step else 1))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        resumed += any(Path("killed").glob("*/*/resume.ckpt"))
    (process := attempt()).join()
    assert process.exitcode == 0
    assert resumed >= 10
    calm = list(Path("calm").glob("species-*"))
    assert len(calm) == 2
    for path in calm:
        assert plantbench.Run(Path("killed") / path.name).predictions.equals(plantbench.Run(path).predictions)


def test_two_identical_commands_started_together_corrupt_nothing(recipes, runs):
    arguments = [*COMMAND, "run", *recipes["stages"], "out=run", "cache.dir=cold"]
    both = [subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) for _ in range(2)]
    said = "".join(process.communicate()[0] for process in both)
    assert [process.returncode for process in both] == [0, 0], said
    assert said.count(" finished: ") == 3
    assert plantbench.Run("run").scores == runs["stages"].scores


def test_two_ranks_save_on_a_signal_and_resume(recipes):
    two = ["trainer.accelerator=cpu", "trainer.devices=2", "trainer.max_steps=180", "trainer.val_check_interval=30"]
    arguments = ["run", *recipes["species"], *two, "cv.only=0"]
    process = subprocess.Popen([*COMMAND, *arguments, "out=stopped"])
    while not Path("stopped/fold-0/history.csv").exists() and process.poll() is None:
        time.sleep(0.02)
    process.terminate()
    assert process.wait(60) == 130
    assert Path("stopped/fold-0/resume.ckpt").exists()
    for out in ("stopped", "calm"):
        command(*arguments, f"out={out}")
    assert plantbench.Run("stopped").predictions.equals(plantbench.Run("calm").predictions)
