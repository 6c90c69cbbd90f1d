"""A run's identity covers all that can change its result, and nothing else."""

import importlib
import os
import sys
import time
import types
from pathlib import Path

import pytest
import timm
from safetensors.torch import load_file, save_file

import plantbench
from plantbench.experiment import identity
from plantbench.experiment.composition import Command
from plantbench.experiment.own_code import own_files
from plantbench.experiment.settings import Settings
from plantbench.files import digest
from tests.tools import command, same_weights, without, write

# The hash of each recipe's settings in release 23bd905, taken with that release's code.
RELEASED = {
    "species": "b17cb26a93",
    "species_frozen": "1279c6669a",
    "detection": "83ff1bd877",
    "stages": "26e66b462a",
    "paper/oppd_species": "dcd41f2096",
    "paper/oppd_detection": "2e6d062c5b",
    "paper/rgbd_stages": "26f2f03f8b",
}
# What CHANGELOG.md gives for the recipes that have changed since.
UPGRADES = {
    "stages": "model=timm optim=adamw_cosine optim.lr=5e-4",
    "detection": "data.batch_size=8 data.enlarge=1 data.paste=0 optim=adamw_cosine optim.lr=2e-3 "
    "optim.backbone_lr_share=0.35 optim.hold=0.7 model.min_score=0.08 ~model.class_scores ~model.vote",
}


def settings_hash(*overrides):
    return digest(identity.decisive(Command.compose([*overrides, "data.root=."]).settings))[:10]


@pytest.mark.parametrize("experiment", RELEASED)
def test_the_recipes_keep_their_released_identities(experiment):
    assert settings_hash(f"experiment={experiment}", *UPGRADES.get(experiment, "").split()) == RELEASED[experiment]


@pytest.mark.parametrize(("value", "same"), [(0, True), (1, False)])
def test_a_later_setting_enters_the_identity_only_when_it_is_used(monkeypatch, value, same):
    def with_setting(config, value):
        return config | {"data": config["data"] | {"later": value}}

    as_config, defaults = Settings.as_config, identity.default_config()
    monkeypatch.setattr(Settings, "as_config", lambda self: with_setting(as_config(self), value))
    monkeypatch.setattr(identity, "default_config", lambda: with_setting(defaults, 0))
    assert (settings_hash("experiment=species") == RELEASED["species"]) == same


def test_how_a_run_is_watched_is_no_part_of_its_identity():
    watched = ["logger=tensorboard", "trainer.log_every_n_steps=1", "+trainer.profiler=simple", "data.workers=2"]
    assert settings_hash("experiment=species", *watched) == RELEASED["species"]


MODEL = """from torch import nn
from .layers import ACTIVATION

class Net(nn.Sequential):
    def __init__(self, num_classes):
        super().__init__(nn.AdaptiveAvgPool2d(2), nn.Flatten(), ACTIVATION(), nn.Linear(12, num_classes))
"""


def test_editing_a_module_that_ones_model_imports_makes_another_run(recipes):
    write(Path("my_lab/net.py"), MODEL)
    layers = write(Path("my_lab/layers.py"), "from torch.nn import Tanh as ACTIVATION")
    overrides = [*recipes["species"], "model._target_=my_lab.net.Net", "cv.only=0"]
    before = plantbench.run(*overrides)
    write(layers, "# Only a comment is new.\nfrom torch.nn import Tanh as ACTIVATION")
    assert plantbench.run(*overrides).path == before.path

    write(layers, "from torch.nn import Sigmoid as ACTIVATION")
    assert not same_weights(plantbench.run(*overrides), before)
    assert "the code of my_lab.layers has changed" in command("run", *overrides, f"out={before.path}", status=2).err
    assert "the code of my_lab.layers has changed" in command("resume", before.path, status=2).err


def test_a_module_that_was_edited_after_the_user_imported_it_is_imported_anew(monkeypatch):
    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    source = write(Path("imported_early.py"), "WIDTH = 1")
    assert importlib.import_module("imported_early").WIDTH == 1
    write(source, "WIDTH = 22")
    os.utime(source, (time.time() + 1,) * 2)
    own_files({"model": {"_target_": "imported_early.Net"}})
    assert importlib.import_module("imported_early").WIDTH == 22


def test_redefining_a_class_in_a_notebook_changes_its_hash(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", notebook := types.ModuleType("__main__"))

    def hash_after(cell):
        exec(cell, vars(notebook))
        return own_files({"model": {"_target_": "__main__.Net"}})

    first = hash_after("def scale(x): return 2 * x\nclass Net:\n    def forward(self, x): return scale(x)")
    assert hash_after("unrelated = 3") == first
    assert hash_after("def scale(x): return 3 * x") != first


def test_replacing_a_weights_file_makes_another_run(recipes):
    model = ["model.name=test_resnet", "model.pretrained=weights.safetensors", "cv.only=0", "trainer.max_steps=1"]
    paths = []
    for _ in range(2):
        save_file(timm.create_model("test_resnet").state_dict(), "weights.safetensors")
        paths.append(plantbench.run(*without(recipes["species"], "model._target_"), *model).path)
    assert paths[0] != paths[1]


def test_pretrained_takes_the_backbone_of_a_stored_model(recipes):
    overrides = [*without(recipes["species"], "model._target_"), "model.name=test_resnet", "cv.only=0"]
    stored = plantbench.run(*overrides, "model.pretrained=false", "trainer.max_steps=2").fold(0).model
    started = plantbench.run(*overrides, f"model.pretrained={stored}", "trainer.max_steps=0", "seed=1").fold(0).model
    first, second = load_file(stored), load_file(started)
    assert {name for name in first if not first[name].equal(second[name])} == {"backbone.fc.weight", "backbone.fc.bias"}
    said = command("run", *overrides, f"model.pretrained={stored}", "model.name=test_convnext", status=2)
    assert "no weights that fit" in said.err
