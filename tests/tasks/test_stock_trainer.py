"""The datamodules and tasks with a stock Trainer, and no run folder."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import lightning as L
import pandas as pd
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from sklearn.metrics import accuracy_score

import plantbench
from plantbench.datamodules import DetectionDataModule, SpeciesDataModule, StageDataModule
from plantbench.models.classifiers import TimmClassifier
from plantbench.models.dense import DenseDetector
from plantbench.models.faster_rcnn import FasterRCNN
from plantbench.scoring import score_part
from plantbench.tasks import DetectionTask, SpeciesTask, StageTask
from tests.own_models import Linear, Tiny
from tests.tools import TINY, class_folders

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")
QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
BARE = QUIET | {"logger": False, "enable_checkpointing": False}


@pytest.fixture
def build(trays, timelapse):
    def datamodule_and_task(name):
        torch.manual_seed(0)
        if name == "detection":
            data = DetectionDataModule(trays, size=96, plant_px=4)
            return data, DetectionTask(DenseDetector(data.num_classes, "test_resnet", False, width=16, min_score=0))
        if name == "stages":
            data = StageDataModule(timelapse, size=16)
            return data, StageTask(Tiny(data.num_classes, data.in_channels))
        data = SpeciesDataModule(trays, size=16, batch_size=32)
        return data, SpeciesTask(Tiny(data.num_classes))

    return datamodule_and_task


def test_lightnings_callbacks_and_logger_work_and_test_gives_the_scorers_figures(build, task):
    data, module = build(task)
    monitor, mode = ("val/ap", "max") if task == "detection" else ("val/loss", "min")
    checkpoint = ModelCheckpoint(monitor=monitor, mode=mode)
    callbacks = [checkpoint, EarlyStopping(monitor, min_delta=9, patience=2, mode=mode), LearningRateMonitor()]
    trainer = L.Trainer(max_epochs=20, callbacks=callbacks, logger=CSVLogger("logs"), log_every_n_steps=1, **QUIET)
    trainer.fit(module, data)
    (logged,) = trainer.test(module, data, ckpt_path="best", verbose=False)

    curves = pd.read_csv("logs/lightning_logs/version_0/metrics.csv")
    assert curves[monitor].count() == 3
    assert curves["train/loss"].count() == trainer.global_step
    assert set(curves["lr-Adam"].dropna()) == {1e-3}
    assert checkpoint.best_model_score == pytest.approx(curves[monitor].agg(mode))
    scores = score_part(data.splits["test"], module.predictions)
    assert logged == {f"test/{name}": value for name, value in scores.items() if value is not None}
    assert set(module.predictions["id"]) == set(data.splits["test"].samples["id"])
    if task != "detection":
        assert logged["test/accuracy"] == accuracy_score(
            data.splits["test"].table["label"], module.predictions["predicted"]
        )
    assert [path.name for path in Path().iterdir()] == ["logs"]


def test_a_detectors_validation_loss_can_be_monitored_and_changes_no_weights_or_statistics(build):
    def fitted(*callbacks):
        data, task = build("detection")
        trainer = L.Trainer(max_epochs=2, limit_train_batches=3, callbacks=list(callbacks), **BARE)
        trainer.fit(task, data)
        return data, task, trainer.callback_metrics

    (data, task, logged), (_, unwatched, plain) = fitted(EarlyStopping("val/loss")), fitted()
    assert "val/loss" not in plain
    torch.testing.assert_close(task.state_dict(), unwatched.state_dict(), rtol=0, atol=0)
    network = task.network.eval()  # This detector also gives its losses in evaluation mode.
    losses = [sum(network(batch.inputs(), batch.targets).values()).item() for batch in data.validation_batches(512)]
    assert logged["val/loss"].item() == pytest.approx(sum(losses) / len(losses))


@pytest.mark.parametrize("cv", ["kfold", "holdout", "all"])
def test_a_datamodule_has_the_folds_of_a_run(trays, cv):
    run = plantbench.run("data=species", f"data.root={trays}", f"cv={cv}", "cv.only=0", "trainer.max_steps=0", *TINY)
    for name, split in SpeciesDataModule(trays, cv=cv).splits.items():
        assert split.samples["id"].tolist() == run.ids(0, name).tolist()


def test_a_checkpoint_restores_the_counting_threshold(build):
    data, task = build("detection")
    trainer = L.Trainer(max_steps=1, **BARE)
    trainer.fit(task, data)
    task.calibration = {"threshold": 0.123}
    trainer.save_checkpoint("saved.ckpt")
    loaded = DetectionTask.load_from_checkpoint("saved.ckpt", network=build("detection")[1].network)
    assert loaded.predictor(data).threshold == 0.123


@pytest.mark.parametrize("when", [{"every_n_epochs": 1}, {"every_n_train_steps": 6}])
def test_ckpt_path_continues_with_the_next_batch(trays, when):
    def weights(resume=None):
        torch.manual_seed(0)
        data = SpeciesDataModule(trays, size=8, batch_size=28)
        task, checkpoint = (
            SpeciesTask(Linear(data.num_classes, 8)),
            ModelCheckpoint("saved", "{step}", save_top_k=-1, **when),
        )
        L.Trainer(max_epochs=3, callbacks=[checkpoint], logger=False, **QUIET).fit(task, data, ckpt_path=resume)
        return task.state_dict()

    uninterrupted = weights()
    torch.testing.assert_close(weights(min(Path("saved").glob("step=[4-8].ckpt"))), uninterrupted, rtol=0, atol=0)


def test_the_default_learning_rate_halves_after_ten_epochs_without_improvement(build):
    data, _ = build("species")
    task = SpeciesTask(Linear(data.num_classes, 16), optimizer=partial(torch.optim.SGD, lr=1e-30))
    L.Trainer(max_epochs=11, limit_train_batches=1, **BARE).fit(task, data)
    assert task.optimizers().param_groups[0]["lr"] == 0.5e-30


@pytest.mark.parametrize(
    ("kind", "network", "slow", "fast"),
    [
        (SpeciesTask, TimmClassifier, "backbone.layer1.0.conv1.weight", "backbone.fc.weight"),
        (DetectionTask, DenseDetector, "backbone.layer1.0.conv1.weight", "out.weight"),
        (
            DetectionTask,
            FasterRCNN,
            "detector.backbone.part.body.layer1.0.conv1.weight",
            "detector.rpn.head.cls_logits.weight",
        ),
    ],
)
def test_backbone_lr_share_slows_the_backbone_and_not_the_head(kind, network, slow, fast):
    task = kind(network(2, "test_resnet", False), backbone_lr_share=0.1)
    groups = task.configure_optimizers()["optimizer"].param_groups
    rates = {parameter: group["lr"] for group in groups for parameter in group["params"]}
    assert [rates[task.network.get_parameter(name)] for name in (slow, fast)] == pytest.approx([1e-4, 1e-3])


def test_a_script_that_leaves_loader_workers_running_still_ends(trays):
    script = "from plantbench.datamodules import SpeciesDataModule as D\n"
    script += f"batches = iter(D({str(trays)!r}, size=8, workers=1).train_dataloader())\n"
    script += "print(tuple(next(batches).inputs().shape))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120).strip() == "(64, 3, 8, 8)"


def test_predict_gives_the_table_of_the_test_split(build):
    data, task = build("stages")
    trainer = L.Trainer(**BARE)
    trainer.test(task, data, verbose=False)
    tested = task.predictions
    trainer.predict(task, data)
    assert task.predictions is not tested and task.predictions.equals(tested)


def test_a_task_refuses_other_classes_than_it_learnt_and_the_wrong_datamodule(build):
    data, task = build("species")
    L.Trainer(max_steps=1, **BARE).fit(task, data)
    with pytest.raises(plantbench.InputError, match="was trained on the classes ALOMY"):
        L.Trainer(**BARE).test(task, SpeciesDataModule(class_folders(Path("other")), size=16))
    with pytest.raises(plantbench.InputError, match="needs the species datamodule"):
        L.Trainer(**BARE).fit(task, build("stages")[0])
