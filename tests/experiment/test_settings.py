"""A setting is used, or refused before any folder is made."""

from pathlib import Path

import pytest
import scipy.stats
import timm
from safetensors.torch import save_file

import plantbench
from plantbench.experiment.composition import Command
from tests.tools import class_folders, command, without, write


def settings_of(*overrides, **keywords):
    return Command.compose([*overrides, "data.root=."], **keywords).settings


@pytest.mark.parametrize(
    ("task", "override", "cause"),
    [
        ("species", "optim.lrr=1", "lrr"),
        ("species", "experiment=specis", "species"),
        ("species", "seed=one", "one"),
        ("species", "data.root=nowhere", "no such file"),
        ("species", "cv.folds=9999", "number of groups"),
        ("species", "cv.only=70", "no fold 70"),
        ("species", "cv=leave_one_out cv.by=site", "must name a column"),
        ("species", "objective=test/accuracy", "must be a validation metric"),
        ("species", "objective=accuracy/typo", "must be a validation metric"),
        ("species", "objective=recall/typo", "recall/ALOMY"),
        ("species", "optim=adam_plateau cv.val_fraction=0", "needs a validation split"),
        ("species", "optim=adam_plateau trainer.limit_val_batches=0", "needs a validation split"),
        ("species", "optim.early_stop=3 cv.val_fraction=0", "optim.early_stop needs a validation split"),
        ("species", "optim.keep=best cv.val_fraction=0", "optim.keep=best needs a validation split"),
        ("species", "optim.ema=1", "below 1"),
        ("species", "model._target_=no.Such", "cannot be imported"),
        ("species", "model.widht=3", "widht"),
        ("species", "+sed=3", "Did you mean seed"),
        ("species", "+data.mixupp=0.4", "data.mixupp is not a setting"),
        ("species", "+cv.fold=3", "Did you mean cv.folds"),
        ("species", "+loss.gamma=2", "loss.gamma is not a setting"),
        ("species", "+augment.p=2", "augment.p is not a setting"),
        ("species", "+optim.betaz=[0.5,0.6]", "betaz"),
        ("species", "+trainer.benchmrk=true", "benchmrk"),
        ("species", "+trainer.max_time=00:00:01:00", "Use minutes"),
        ("species", "+trainer.limit_test_batches=1", "scored in full"),
        ("species", "trainer.val_check_interval=0", "must be above 0"),
        ("species", "trainer.max_epochs=-1 trainer.max_steps=-1", "needs an end"),
        ("species", "trainer.devices=3 data.batch_size=2", "cannot feed 3"),
        ("species", "loss.name=focal", "not one of"),
        ("species", "logger.name=mlflow", "not one of"),
        ("species", "loss._target_=tests.own_parts.Focal loss.gama=1", "gama"),
        ("species", "logger._target_=tests.own_parts.JsonLines logger.fil=a", "fil"),
        ("species", "callbacks.a._target_=tests.own_parts.Focal", "must be a lightning.Callback"),
        (
            "species",
            "callbacks.a._target_=lightning.pytorch.callbacks.EarlyStopping callbacks.a.monitor=val_loss",
            "val/loss",
        ),
        ("species", "+callbacks.a.size=1", "callbacks.a needs a class"),
        ("species", "data._target_=lightning.LightningDataModule", "subclass of SpeciesDataModule"),
        ("species", "optim.scheduler._target_=torch.optim.lr_scheduler.StepLR", "step_size"),
        ("species", "optim.scheduler._target_=tests.own_parts.Halving optim.hold=0.2", "your own scheduler"),
        ("species", "cv=holdout cv.folds=3", "cv.folds has no effect with cv.scheme=holdout"),
        ("species", "cv.test_fraction=0.3", "no effect with cv.scheme=kfold"),
        ("species", "optim.patience=3", "no effect with optim.schedule=cosine"),
        ("species", "optim=adam_plateau optim.momentum=0.8", "no effect with optim.name=adam"),
        ("species", "optim.backbone_lr_share=0.1", "no trainable parameters under `backbone`"),
        ("species", "logger.project=mine", "no effect with logger.name=csv"),
        ("species", "decoder=raw", "no effect in the species task"),
        ("species", "data.classes=all", "no effect in the species task"),
        ("detection", "loss.name=cumulative", "no effect in the detection task"),
        ("detection", "+loss._target_=tests.own_parts.Focal", "no effect in the detection task"),
        ("detection", "data.sides=[64,96]", "no effect with data.sides"),
        ("detection", "model.freeze_stride=4", "no effect with model.pretrained=false"),
        ("stages", "decoder=viterbi", "not one of"),
    ],
)
def test_a_wrong_setting_exits_with_2_and_its_cause_and_makes_no_folder(recipes, task, override, cause):
    overrides = without(recipes[task], "cv.folds")
    assert cause in command("run", *overrides, *override.split(), "out=run", status=2).err
    assert not Path("run").exists()


def test_val_fraction_is_refused_only_where_the_data_has_its_own_validation_split(recipes):
    for split in ("train", "valid"):
        class_folders(Path("set", split))
    overrides = [*without(recipes["species"], "cv.folds"), "data.root=set", "cv=given", "cv.val_fraction=0.25"]
    assert len(plantbench.run(*overrides).ids(0, "val")) == 9
    class_folders(Path("set/test"))
    assert "has its own validation split" in command("run", *overrides, status=2).err


def test_a_classifier_is_refused_as_a_detector(trays):
    with pytest.raises(plantbench.InputError, match="Tiny is not a detector"):
        plantbench.run("data=detection", f"data.root={trays}", "model._target_=tests.own_models.Tiny")


def test_a_mistake_that_shows_only_in_training_does_not_lock_out(recipes):
    overrides = [*recipes["species"], "cv.only=0", "out=run"]
    command("run", *overrides, "model.nan_after=2", status=1)
    write(Path("run/notes.txt"), "mine")
    assert plantbench.run(*overrides).scores["folds_finished"] == [0]
    assert Path("run/notes.txt").read_text() == "mine"
    assert "holds another run" in command("run", *overrides, "model.nan_after=2", status=2).err


@pytest.mark.parametrize("experiment", ["species", "detection", "stages", "paper/rgbd_stages"])
def test_choosing_an_optimiser_leaves_nothing_of_the_experiments_behind(experiment):
    optim = settings_of(f"experiment={experiment}", "optim=oppd_sgd").optim
    assert (optim.lr, optim.backbone_lr_share, optim.hold, optim.warmup_steps) == (3e-4, 1, 0, 0)


def test_a_recipes_leftover_is_no_mistake_but_one_in_the_users_yaml_is():
    assert settings_of("experiment=detection", "optim.schedule=constant").optim.hold == 0.3
    write(Path("mine/experiment/mine.yaml"), "# @package _global_\ndefaults: [detection, _self_]\noptim: {patience: 4}")
    with pytest.raises(plantbench.InputError, match=r"optim\.patience has no effect"):
        settings_of("experiment=mine", config_dir="mine")


def test_the_objective_can_be_the_recall_of_one_class(recipes):
    (job,) = command("run", "-m", *recipes["species"], "cv.only=0", "objective=recall/CHEAL", "--json").json
    assert job["objective"] == plantbench.Run(job["run"]).fold(0).status["validation"]["recall/CHEAL"] is not None


def test_a_run_says_what_it_will_use_before_it_trains(recipes, tmp_path):
    save_file(timm.create_model("test_convnext").state_dict(), "weights.safetensors")
    model = [
        "model.name=test_convnext",
        "model.pretrained=weights.safetensors",
        "optim=oppd_sgd",
        "trainer.precision=32",
    ]
    overrides = without(recipes["species"], "model._target_")
    said = command("run", *overrides, *model, "data.size=32", "cv.only=0").err.partition("Fold 0 finished")[0]
    for fact in ("SGD, learning rate 0.0003", "9 depthwise convolutions", "CPU, 32-true, 1 threads", "12 steps"):
        assert fact in said


def test_fewer_than_ten_groups_give_as_many_folds_and_a_note(recipes):
    said = command("run", *without(recipes["detection"], "cv.folds"), "cv.only=0", "trainer.max_steps=1").out
    assert "partial: 1 of 9 folds" in said
    assert "There are only 9 groups, so there are 9 folds" in said


def test_repeated_kfold_deals_anew_and_keeps_the_first_deal(recipes, runs):
    run = plantbench.run(*recipes["species"], "cv.repeats=2", "trainer.max_steps=1")
    tests = [set(run.ids(fold, "test")) for fold in range(6)]
    assert tests[:3] == [set(runs["species"].ids(fold, "test")) for fold in range(3)]
    assert not any(test in tests[:3] for test in tests[3:])
    assert run.predictions["id"].value_counts().eq(2).all()
    loss = run.scores["metrics"]["loss"]
    assert loss["ci95"] == pytest.approx(scipy.stats.t.interval(0.95, 2, loss["mean"], loss["std"] / 3**0.5))
