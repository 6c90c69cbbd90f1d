import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import plantbench
from plantbench.tables.dataset import BOX
from tests.tools import REAL, class_folders, command, needs_real_data, write


def test_predict_reproduces_a_folds_saved_predictions(runs, task):
    run = runs[task]
    command("predict", run.path, run.record["root"], "--out", "out", "--fold", 1)
    saved, again = run.predictions.query("fold == 1"), pd.read_csv("out/predictions.csv")
    again = again[again["id"].isin(saved["id"])].sort_values("id", kind="stable")
    assert list(again) == list(saved) + (["tray", "labelled"] if task == "stages" else [])
    assert again["id"].tolist() == saved["id"].tolist()
    numbers = saved.select_dtypes(float).columns
    np.testing.assert_allclose(again[numbers], saved[numbers], atol=1e-6)
    assert (
        again.filter(["predicted", "counted"]).to_numpy().tolist()
        == saved.filter(["predicted", "counted"]).to_numpy().tolist()
    )
    assert list(Path("out/overlays").rglob("*.jpg"))


def test_several_folds_are_averaged(runs, tmp_path):
    class_folders(tmp_path / "new", each=1)
    tables = []
    for fold in (0, 1, 2, "all"):
        plantbench.predict(runs["species"], "new", "new/out", fold)  # inside its input: overlays must not be read back
        tables.append(pd.read_csv("new/out/predictions.csv").filter(like="p_").to_numpy())
    np.testing.assert_allclose(np.mean(tables[:3], axis=0), tables[3], atol=1e-6)
    assert len(tables[3]) == 3


def test_an_unreadable_image_is_listed_and_the_others_are_kept(runs, tmp_path):
    class_folders(tmp_path / "new", each=1)
    write(tmp_path / "new/bad.jpg", "not an image")
    assert "bad.jpg" in command("predict", runs["species"].path, "new", "--out", "out", status=2).err
    assert len(pd.read_csv("out/predictions.csv")) == 3
    assert pd.read_csv("out/unreadable.csv")["file"].tolist() == ["bad.jpg"]
    command("predict", runs["species"].path, "new/red/0_0.png", "--out", "out")
    assert pd.read_csv("out/predictions.csv")["image"].tolist() == ["0_0.png"]
    assert not Path("out/unreadable.csv").exists()


@pytest.fixture(scope="module")
def blobs(trays, tmp_path_factory):
    overrides = ["model._target_=tests.own_models.GreenBlobs", "trainer.max_steps=1", "cv=all", "threads=1"]
    return plantbench.run(
        "experiment=detection", f"data.root={trays}", *overrides, f"out={tmp_path_factory.mktemp('blobs')}"
    )


def plot(path, *boxes):
    path.parent.mkdir(exist_ok=True)
    image = Image.new("RGB", (200, 100), (90, 70, 60))
    for box in boxes:
        image.paste((0, 200, 0), box)
    image.save(path)


def test_the_census_counts_inside_a_region_per_square_metre_with_zeros(blobs, tmp_path):
    plot(tmp_path / "new/a.png", (10, 10, 30, 30), (50, 50, 70, 70), (150, 10, 170, 30))
    plot(tmp_path / "new/bare.png")
    command("predict", blobs.path, "new", "--out", "out", "--area", 0.25, "--region", "0,0 100,100")
    assert pd.read_csv("out/census.csv").to_numpy().tolist() == [
        ["a.png", "plant", 2, 8, "not tested"],
        ["bare.png", "plant", 0, 0, "not tested"],
    ]


def test_tracked_plants_keep_one_id_and_one_species(blobs, runs, tmp_path):
    plot(tmp_path / "new/t1_2022-04-01_10-00.png", (10, 10, 30, 30))
    plot(tmp_path / "new/t1_2022-04-02_10-00.png", (8, 8, 34, 32), (150, 10, 170, 30))
    plot(tmp_path / "new/t2_2022-04-02_10-00.png", (10, 10, 30, 30))
    command("predict", blobs.path, "new", "--out", "out", "--track", "--species", runs["species"].path)
    plants = pd.read_csv("out/plants.csv").sort_values(["image", "xmin"])
    assert pd.factorize(plants["plant"])[0].tolist() == [0, 0, 1, 2]
    assert (plants.groupby("plant")["species"].nunique() == 1).all()
    census = pd.read_csv("out/census.csv")
    assert census.groupby("image")["count"].sum().tolist() == [1, 2, 1]
    assert census["species"].tolist() == runs["species"].truth.classes * 3


def test_pots_for_several_trays_and_cameras_keep_the_users_columns(timelapse, tmp_path):
    shutil.copytree(timelapse, "lapse")
    before = pd.read_csv("lapse/pots.csv").set_index("pot")
    command("pots", "lapse", "--camera", "tray2", "--grid", "1x5", "--corners", "8,8 168,8 168,40 8,40")
    after = pd.read_csv("lapse/pots.csv").set_index("pot").loc[before.index]
    assert after[[*BOX, "species"]].equals(before[[*BOX, "species"]])
    assert not plantbench.read_dataset("lapse").faults
    two = plantbench.pots("lapse/tray1", "1x2", ["0,0 40,0 40,20 0,20", "90,0 50,0 50,20 90,20"], "two")
    assert two[["pot", "xmin"]].to_numpy().tolist() == [["A1", 0], ["A2", 20], ["T2-A1", 70], ["T2-A2", 50]]
    assert (
        "outside" in command("pots", "lapse/tray1", "--grid", "1x2", "--corners", "0,0 400,0 400,9 0,9", status=2).err
    )


@needs_real_data
def test_pots_and_predict_on_a_real_tray(recipes, runs):
    frames = REAL / "tray-timelapse"
    command("pots", frames, "--grid", "4x3", "--corners", "210,2 676,2 664,614 205,614", "--out", "layout")
    arguments = [frames, "--pots", "layout/pots.csv", "--out", "out"]
    assert "data.depth=false" in command("predict", runs["stages"].path, *arguments, status=2).err
    command("predict", plantbench.run(*recipes["stages"], "data.depth=false", "cv.only=0").path, *arguments)
    assert pd.read_csv("out/predictions.csv").groupby("pot").size().tolist() == [54] * 12
