"""Each tool of an ablation changes training, and resuming stays exact with it."""

import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import cohen_kappa_score
from sklearn.utils.class_weight import compute_class_weight

import plantbench
from plantbench.datamodules import SpeciesDataModule
from plantbench.losses import CrossEntropy
from plantbench.tasks import SpeciesTask
from tests.own_models import Tiny
from tests.tools import class_folders, command, picture, same_weights, write


@pytest.mark.parametrize(
    ("task", "setting"),
    [
        ("species", "+data.mixup=0.4"),
        ("species", "data.cutmix=1"),
        ("stages", "data.mixup=0.4 data.cutmix=1"),
        ("species", "loss.class_weights=balanced"),
        ("stages", "loss.class_weights={soil:3}"),
        ("species", "data.balance_classes=true"),
        ("detection", "optim.ema=0.9"),
        ("species", "data.train_fraction=0.5"),
        ("species", "init={earlier}"),
        ("species", "compile=true"),
    ],
)
def test_a_setting_changes_training_and_resumes_exactly(recipes, runs, stop_at, task, setting):
    baseline = runs[task]
    overrides = [*recipes[task], "cv.only=0", *setting.replace("{earlier}", str(baseline.path)).split()]
    calm = plantbench.run(*overrides, "out=calm")
    assert not same_weights(calm, baseline)
    stop_at(7, signal.SIGINT)
    command("run", *overrides, "out=stopped", status=130)
    assert same_weights(plantbench.resume("stopped", "cv.only=0"), calm)


@pytest.mark.parametrize("kind", ["mixup", "cutmix"])
def test_the_weight_of_each_label_is_its_images_share_of_the_mixture(kind):
    np.random.seed(0)
    task = SpeciesTask(Tiny(2), **{kind: 1.0})
    for _ in range(10):
        mixed, own_fraction = task._mixed(torch.stack([torch.ones(3, 16, 16), torch.zeros(3, 16, 16)]))
        assert mixed.mean(dim=(1, 2, 3)).tolist() == pytest.approx([own_fraction, 1 - own_fraction], abs=1e-6)


def test_class_weights_equal_torchs():
    torch.manual_seed(0)
    logits, labels, weights = torch.randn(9, 3), torch.randint(3, (9,)), torch.tensor([0.5, 1, 4])
    theirs = torch.nn.functional.cross_entropy(logits, labels, weights)
    torch.testing.assert_close(CrossEntropy(class_weights=weights)(logits, labels).mean(), theirs)


def test_balanced_weights_equal_scikit_learns_and_balanced_batches_show_all_classes_alike():
    class_folders(Path("set"), ["common"], each=100)
    class_folders(Path("set"), ["few", "rare"], each=6)
    data = SpeciesDataModule("set", size=8, cv="all", balance_classes=True)
    theirs = compute_class_weight("balanced", classes=np.arange(3), y=data.labels("train"))
    assert data.balanced_class_weights() == pytest.approx(theirs)
    loader, drawn = data.train_dataloader(), Counter()
    for epoch in range(10):
        loader.sampler.set_epoch(epoch)
        drawn.update(label for batch in loader for label in batch.labels.tolist())
    assert [count / drawn.total() for count in drawn.values()] == pytest.approx([1 / 3] * 3, abs=0.04)


def test_an_unknown_class_cannot_be_weighted(recipes):
    assert "there is no ALOMI" in command("run", *recipes["species"], "loss.class_weights={ALOMI:2}", status=2).err


def test_a_users_metrics_are_scored_and_stored_and_never_imported_again(recipes):
    write(
        Path("my_metrics.py"),
        "def wrong(labels, predictions):\n    return (labels.label != predictions.predicted).sum()",
    )
    own = [
        "metrics.wrong._target_=my_metrics.wrong",
        "metrics.kappa._target_=torchmetrics.classification.MulticlassCohenKappa",
    ]
    run = plantbench.run(*recipes["species"], *own, "optim.lr=0.05", "objective=own/wrong", "out=run")
    folds = [rows for _, rows in run.predictions.merge(run.truth.table, on="id").groupby("fold")]
    metrics = run.scores["metrics"]
    assert metrics["own/wrong"]["folds"] == [(rows["label"] != rows["predicted"]).sum() for rows in folds]
    kappas = [cohen_kappa_score(rows["label"], rows["predicted"]) for rows in folds]
    assert metrics["own/kappa"]["folds"] == pytest.approx(kappas, abs=1e-6)
    assert run.fold(0).history["val/own/wrong"].count() == 4

    write(Path("my_metrics.py"), "raise SystemExit('imported')")
    Path("run/scores.json").unlink()
    script = "import sys, plantbench; sys.path.append(''); plantbench.report(['run'], 'a.html'); "
    script += "print(plantbench.table('run', 'own/wrong').rows['own/wrong'][0])"
    assert float(subprocess.check_output([sys.executable, "-c", script])) == metrics["own/wrong"]["mean"]


def test_a_users_reader_gives_boxes_bare_images_and_the_usual_faults():
    for name in "abc":
        picture(Path(f"set/{name}.png"))
    rows = "[('a.png', 'soy', 1, 2, 11, 12), ('b.png', None, None, None, None, None), ('c.png', 'soy', 9, 2, 3, 12)]"
    columns = "['path', 'label', 'xmin', 'ymin', 'xmax', 'ymax']"
    write(Path("my_reader.py"), f"import pandas\ndef read(root): return pandas.DataFrame({rows}, columns={columns})")
    dataset = plantbench.read_dataset("set", plantbench.Reading(format="my_reader.read"))
    assert {"a.png", "b.png"} <= set(dataset.images["image"])
    assert dataset.boxes[["image", "label", "xmin", "ymax"]].to_numpy().tolist() == [["a.png", "soy", 1, 12]]
    assert [(fault.file, fault.place) for fault in dataset.faults] == [("my_reader.read", "row 4")]
    assert "cannot be imported" in command("inspect", "set", "--format", "my_reader.red", status=2).err


def test_a_users_reader_gives_a_time_lapse(timelapse):
    write(
        Path("my_frames.py"),
        "import plantbench\ndef read(root):\n    frames = plantbench.read_dataset(root).images\n"
        "    frames = frames.rename(columns={'image': 'color', 'label': 'stage'})\n"
        "    return frames[['pot', 'time', 'color', 'depth', 'stage', 'xmin', 'ymin', 'xmax', 'ymax']]",
    )
    own = plantbench.read_dataset(timelapse, plantbench.Reading(format="my_frames.read"))
    tables = [
        dataset.images.set_index("id")["label"].sort_index() for dataset in (own, plantbench.read_dataset(timelapse))
    ]
    pd.testing.assert_series_equal(*tables, check_dtype=False)
