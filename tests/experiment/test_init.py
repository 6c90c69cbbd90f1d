"""`init=RUN`."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import plantbench
from plantbench.experiment.composition import Command
from plantbench.inference.storage import build_network, save_model
from plantbench.inference.transfer import network_from_stored
from plantbench.predictors import DetectionPredictor
from plantbench.preprocessing.sources import Scenes
from tests.tools import SMALL_DETECTOR, TINY, class_folders, command, green_discs, without


def test_init_alone_brings_the_task_the_model_and_each_folds_own_weights(runs, task):
    earlier = runs[task]
    run = plantbench.run(
        f"init={earlier.path}", f"data.root={earlier.record['root']}", "cv.folds=3", "trainer.max_steps=0"
    )
    assert run.config["model"] == earlier.config["model"]
    assert run.predictions.equals(earlier.predictions)


def test_the_recipe_comes_along_unless_an_experiment_is_named_and_overrides_win(recipes):
    own = ["optim._target_=torch.optim.SGD", "optim.momentum=0.8", "optim.lr=0.03", "augment=flip", "cv.only=0"]
    earlier = plantbench.run(*recipes["species"], *own)

    def config(*overrides):
        return Command.compose([f"init={earlier.path}", "data.root=.", *overrides]).settings.as_config()

    assert all(config()[key] == earlier.config[key] for key in ("optim", "augment", "model"))
    assert config("optim.lr=0.5")["optim"] == earlier.config["optim"] | {"lr": 0.5}
    assert config("optim=oppd_sgd")["optim"]["lr"] == 3e-4
    named = config("experiment=species")
    assert (named["optim"]["name"], named["data"]["size"], named["model"]) == ("muon", 24, earlier.config["model"])


@pytest.mark.parametrize("task", ["species", "detection"])
def test_one_step_from_a_run_scores_within_two_points_of_it(task):
    if task == "species":
        data = [f"data.root={class_folders(Path('set'))}", *TINY, "optim.lr=0.02", "trainer.max_steps=60"]
    else:
        data = [f"data.root={green_discs(Path('set'))}", *SMALL_DETECTOR, "optim.lr=5e-3", "trainer.max_steps=150"]
    split = ["cv=holdout", "cv.test_fraction=0.3"]
    earlier = plantbench.run(f"experiment={task}", *data, *split)
    later = plantbench.run(f"init={earlier.path}", "data.root=set", *split, "trainer.max_steps=1")
    before, after = (next(iter(run.scores["metrics"].values()))["mean"] for run in (earlier, later))
    assert before > 0.4
    assert after == pytest.approx(before, abs=0.02)


def test_classes_keep_their_outputs_by_name_and_new_ones_are_allowed():
    shared = ["experiment=species", "cv=all", *TINY]
    earlier = plantbench.run(*shared, f"data.root={class_folders(Path('one'), ['b', 'c', 'd'])}", "trainer.max_steps=3")
    root = class_folders(Path("two"), ["a", "b", "d"])
    later = plantbench.run(*shared, f"data.root={root}", f"init={earlier.path}", "trainer.max_steps=0", "seed=1")
    old, new = (load_file(run.fold(0).model) for run in (earlier, later))
    assert new["layers.8.weight"][1:].equal(old["layers.8.weight"][[0, 2]])
    assert not (new["layers.8.weight"][0] == old["layers.8.weight"]).any()
    assert all(old[name].equal(new[name]) for name in old if not name.startswith("layers.8"))


@pytest.mark.parametrize(
    ("kind", "old_classes", "tensor", "old_rows", "new_rows"),
    [
        ("dense.DenseDetector", ["plant"], "out.weight", [0, 1, 2, 3, 4], [0, 1, 2, 3, 4]),
        ("dense.DenseDetector", ["b", "c"], "out.weight", [0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 4, 6]),
        (
            "faster_rcnn.FasterRCNN",
            ["b", "c"],
            "detector.roi_heads.box_predictor.bbox_pred.weight",
            [0, 3, 4, 7],
            [0, 3, 8, 11],
        ),
    ],
)
def test_a_detector_keeps_its_box_outputs_when_the_classes_change(kind, old_classes, tensor, old_rows, new_rows):
    model = {"_target_": f"plantbench.models.{kind}", "name": "test_resnet", "pretrained": False}
    old = build_network(model, len(old_classes), Scenes())
    save_model(Path("old.safetensors"), DetectionPredictor(old, Scenes(), old_classes, old_classes), model, "32-true")
    new = network_from_stored(Path("old.safetensors"), model, ["a", "b"], Scenes())
    torch.testing.assert_close(new.get_parameter(tensor)[new_rows], old.get_parameter(tensor)[old_rows], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("init={run} cv.seed=1", "test samples of fold 0, so their scores would be too high"),
        ("init={run}/fold-0", "test samples of fold 1, so their scores would be too high"),
        ("init={run} model.width=5", "do not fit this model"),
        ("init={run} experiment=stages", "is a species run"),
        ("init=nowhere", "this is not a run"),
    ],
)
def test_a_start_that_would_leak_or_does_not_fit_is_refused(recipes, runs, overrides, cause):
    typed = overrides.format(run=runs["species"].path).split()
    assert cause in command("run", *without(recipes["species"], "threads"), *typed, "out=run", status=2).err
    assert not Path("run").exists()
