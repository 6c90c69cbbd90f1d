import json
import subprocess
import sys

import pandas as pd
import pytest
from sklearn.metrics import accuracy_score

import plantbench
from plantbench.experiment.composition import Command
from plantbench.models.classifiers import FrozenBackbone
from tests.tools import SMALL_DETECTOR, TINY, class_folders, command, green_discs, picture, same_weights


def test_a_run_folder_holds_what_the_design_promises(runs, task):
    run = runs[task]
    files = {str(path.relative_to(run.path)) for path in run.path.rglob("[!.]*.*")}
    top = {"config.yaml", "run.json", "folds.csv", "truth.parquet", "predictions.parquet", "scores.json", "report.html"}
    each = ("model.safetensors", "history.csv", "predictions.parquet", "status.json")
    assert files == top | {f"fold-{fold}/{name}" for fold in range(3) for name in each}
    columns = {
        "detection": ["image", "label", "xmin", "ymin", "xmax", "ymax", "score"],
        "species": ["image", "predicted", "p_ALOMY"],
        "stages": ["pot", "time", "raw", "smoothed", "predicted", "p_soil"],
    }[task]
    predictions = pd.read_parquet(run.path / "predictions.parquet")
    assert list(predictions)[: 2 + len(columns)] == ["fold", "id", *columns]
    assert set(predictions["id"]) == set(run.truth.table["id"])
    scores = json.loads((run.path / "scores.json").read_text())
    assert (scores["task"], scores["complete"], scores["simulated"]) == (task, True, True)


def test_a_classifier_learns_and_scikit_learn_gets_its_scores(tmp_path):
    class_folders(tmp_path / "données (1)")
    said = command(
        "run",
        "experiment=species",
        "data.root=données (1)",
        *TINY,
        "model.width=6",
        "cv.folds=2",
        "out=run",
        "optim.lr=0.02",
        "trainer.max_steps=60",
    )
    both = pd.read_parquet("run/predictions.parquet").merge(pd.read_parquet("run/truth.parquet"), on="id")
    theirs = [accuracy_score(rows["label"], rows["predicted"]) for _, rows in both.groupby("fold")]
    assert plantbench.Run("run").scores["metrics"]["accuracy"]["folds"] == theirs == [1, 1]
    assert "100.00 ± 0.00" in said.out
    assert "No groups are known" in said.out


def test_the_detector_learns_to_find_and_count_green_discs(tmp_path):
    green_discs(tmp_path / "discs")
    overrides = [
        "cv=holdout",
        "cv.test_fraction=0.3",
        "trainer.max_steps=150",
        "optim.backbone_lr_share=1",
        "optim.lr=5e-3",
    ]
    metrics = plantbench.run("experiment=detection", "data.root=discs", *SMALL_DETECTOR, *overrides).scores["metrics"]
    assert metrics["ap50"]["mean"] > 0.9
    assert metrics["count_mae"]["mean"] < 0.5


def test_changing_test_labels_leaves_the_trained_weights_the_same(tmp_path):
    class_folders(tmp_path / "set/train")
    picture(tmp_path / "set/test/red/a.png", color=(170, 20, 20))
    picture(tmp_path / "set/test/green/b.png", color=(20, 170, 20))
    overrides = [
        "experiment=species",
        "data.root=set",
        "cv=given",
        "optim=adam_plateau",
        "trainer.max_epochs=14",
        *TINY,
    ]
    before = plantbench.run(*overrides)
    (tmp_path / "set/test/red").rename(tmp_path / "set/test/blue")
    (tmp_path / "set/test/green").rename(tmp_path / "set/test/a new class")
    after = plantbench.run(*overrides)
    assert before.truth.table["label"].tolist() != after.truth.table["label"].tolist()
    assert same_weights(before, after)
    assert not same_weights(after, plantbench.run(*overrides, "seed=1"))


def test_a_time_budget_can_be_replayed_and_workers_change_nothing(recipes):
    overrides = [*recipes["species"][:-1], "cv.only=0", "optim.warmup_steps=2"]
    timed = plantbench.run(*overrides, "minutes=0.01")
    status = timed.fold(0).status
    assert status["steps"] == timed.fold(0).history["step"].iloc[-1]
    assert same_weights(timed, plantbench.run(*overrides, *status["replay"], "data.workers=1"))


def test_the_best_weights_are_kept_under_the_plateau_rule(recipes):
    run = plantbench.run(
        *recipes["stages"][:-1],
        "cv.only=0",
        "optim=adam_plateau",
        "optim.lr=0.3",
        "optim.early_stop=2",
        "optim.patience=1",
    )
    history = run.fold(0).history.dropna(subset="val/loss")
    assert history["val/loss"].argmin() == len(history) - 3
    assert run.fold(0).status["validation"]["loss"] == pytest.approx(history["val/loss"].min())
    assert history["lr"].iloc[-1] == history["lr"].iloc[-2] / 2


def test_test_scores_can_wait_and_folds_can_be_run_one_by_one(recipes, runs):
    overrides = [*recipes["species"], "out=run"]
    assert "No test scores" in command("run", *overrides, "cv.only=1", "test=false").out
    trained_at = plantbench.Run("run").fold(1).model.stat().st_mtime_ns
    assert "partial: 1 of 3 folds" in command("run", *overrides, "cv.only=1").out
    run = plantbench.run(*overrides)
    assert run.fold(1).model.stat().st_mtime_ns == trained_at
    assert run.predictions.equals(runs["species"].predictions)


def test_another_configuration_in_the_same_folder_is_refused_with_the_difference(recipes, runs):
    said = command("run", *recipes["species"], f"out={runs['species'].path}", "optim.lr=0.5", status=2)
    assert "optim.lr: 0.0008 there, 0.5 here" in said.err


def test_a_frozen_backbone_computes_its_features_once_for_all_folds(trays, monkeypatch):
    seen, build = [], FrozenBackbone.__init__

    def counting(self, num_classes, input_size, **arguments):
        build(self, num_classes, input_size=input_size, **arguments)
        self.frozen.register_forward_hook(lambda module, inputs, output: seen.append(len(output)))

    monkeypatch.setattr(FrozenBackbone, "__init__", counting)
    overrides = [
        "model.name=test_resnet",
        "model.pretrained=false",
        "data.size=32",
        "cv.folds=3",
        "threads=1",
        "trainer.max_epochs=3",
    ]
    run = plantbench.run("experiment=species_frozen", f"data.root={trays}", *overrides)
    assert sum(seen) == len(run.predictions)


def test_a_users_own_detector(trays):
    overrides = [
        "model._target_=tests.own_models.GreenBlobs",
        "trainer.max_steps=1",
        "cv.folds=2",
        "cv.only=0",
        "threads=1",
    ]
    assert (
        plantbench.run("experiment=detection", f"data.root={trays}", *overrides).scores["metrics"]["ap50"]["mean"] > 0
    )


@pytest.mark.parametrize("layout", ["oppd", "supervisely"])
def test_the_papers_species_experiment_keeps_each_plant_in_one_part(tmp_path, layout):
    for name in {"oppd", layout}:
        plantbench.simulate_trays(tmp_path / name, species=2, images=3, scale=0.3, plants=5, layout=name)
    short = [
        "model.name=test_resnet",
        "model.pretrained=false",
        "data.size=32",
        "trainer.max_steps=2",
        "cv.only=0",
        "threads=1",
    ]
    run = plantbench.run("experiment=paper/oppd_species", f"data.root={layout}", *short)
    boxes = plantbench.read_dataset("oppd").boxes
    plants = run.truth.table[["id", "xmin", "ymin", "xmax", "ymax"]].merge(boxes).merge(run.folds)
    assert plants["fold"].nunique() == 10
    assert (plants.groupby(["fold", "plant"])["part"].nunique() == 1).all()


def test_faster_rcnn_learns_to_find_green_discs(tmp_path):
    green_discs(tmp_path / "discs")
    model = ["model=faster_rcnn", "model.name=test_resnet", "model.pretrained=false", "data.sides=[64,64]"]
    few = [
        "+model.rpn_post_nms_top_n_train=30",
        "+model.rpn_post_nms_top_n_test=30",
        "+model.box_batch_size_per_image=16",
    ]
    short = [
        "optim=adamw_cosine",
        "optim.lr=3e-4",
        "optim.warmup_steps=5",
        "trainer.max_steps=100",
        "cv.folds=3",
        "cv.only=0",
    ]
    scores = command("run", "data=oppd_detection", "data.root=discs", *model, *few, *short, "--json").json
    assert scores["metrics"]["ap50"]["mean"] > 0.7


@pytest.mark.parametrize(
    ("groups", "small"),
    [
        ("data=oppd_species model=resnet50 optim=adam_plateau cv=kfold", "model.pretrained=false data.size=32"),
        ("data=rgbd_stages model=garbouge", "data.size=16"),
    ],
)
def test_config_groups_compose_without_an_experiment(trays, timelapse, groups, small):
    root = timelapse if "stages" in groups else trays
    run = plantbench.run(*groups.split(), f"data.root={root}", *small.split(), "trainer.max_steps=1", "cv.only=0")
    tested = run.predictions.merge(run.truth.table, on="id")
    assert run.scores["metrics"]["accuracy"]["mean"] == accuracy_score(tested["label"], tested["predicted"])
    assert len(run.ids(0, "val")) > 0


def test_the_papers_stage_experiment_trains_on_one_species_and_tests_on_all(timelapse):
    short = ["data.size=16", "trainer.max_epochs=1", "cv.repeats=2", "cv.test_fraction=0.4", "threads=1"]
    run = plantbench.run("experiment=paper/rgbd_stages", f"data.root={timelapse}", "data.train_species=bean", *short)
    assert {f"smoothed_accuracy/{name}" for name in ("bean", "tomato", "rapeseed")} <= run.scores["metrics"].keys()
    assert run.predictions["predicted"].equals(run.predictions["smoothed"])
    assert not run.fold(0).history.equals(run.fold(1).history)


@pytest.mark.parametrize(
    ("species", "rate", "batch"), [("null", 3e-5, 2048), ("bean", 6e-5, 2048), ("[rapeseed]", 6e-5, 4096)]
)
def test_the_stage_papers_rate_and_batch(species, rate, batch):
    settings = Command.compose(
        ["experiment=paper/rgbd_stages", "data.root=.", f"data.train_species={species}"]
    ).settings
    assert (settings.optim.lr, settings.data.batch_size) == (rate, batch)


def test_a_run_touches_no_network_and_needs_no_wandb(recipes):
    script = (
        "import sys; tried = []; sys.modules['wandb'] = None\n"
        "def refuse(event, arguments):\n"
        "    if event in ('socket.connect', 'socket.getaddrinfo'): tried.append(arguments); raise OSError\n"
        "sys.addaudithook(refuse)\n"
        f"import plantbench; plantbench.run(*{[*recipes['species'], 'cv.only=0']})\n"
        "print(tried)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_a_read_only_dataset_is_left_untouched(tmp_path):
    root = class_folders(tmp_path / "set")
    for path in [root, *root.rglob("*")]:
        path.chmod(0o555)
    before = {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]}
    run = plantbench.run("experiment=species", "data.root=set", "cv=holdout", "trainer.max_steps=1", *TINY)
    assert plantbench.predict(run, root, "out").images == 36
    assert {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]} == before


def test_prepare_fills_the_cache_that_run_then_uses(recipes):
    (path,) = plantbench.prepare(*recipes["stages"], "cache.dir=cache")
    built = path.stat().st_ino
    plantbench.run(*recipes["stages"], "cache.dir=cache", "cv.only=0")
    assert [each.stat().st_ino for each in path.parent.glob("*.bytes")] == [built]
