"""`load`, `evaluate` and `predict` are one computation."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import accuracy_score

import plantbench
from plantbench.formats.images import read_color, read_depth
from plantbench.scoring import score_part
from plantbench.tables.dataset import BOX
from plantbench.tables.writing import spreadsheet_csv
from tests.tools import TINY, class_folders, command, picture, write


@pytest.fixture(scope="module")
def finding(recipes, runs, tmp_path_factory):
    """A run of each task. The detector keeps its weakest boxes, so that there are some to compare."""
    out = tmp_path_factory.mktemp("finding")
    return {"detection": plantbench.run(*recipes["detection"], "model.min_score=0.001", f"out={out}")} | {
        task: runs[task] for task in ("species", "stages")
    }


@pytest.mark.parametrize("fold", [1, "all"])
def test_evaluate_load_and_predict_agree_exactly(finding, task, fold):
    run = finding[task]
    root = run.record["root"]
    loaded = plantbench.load(run.path, fold, device="cpu")(root)
    assert not list(Path().iterdir())
    command("predict", run.path, root, "--out", "out", "--fold", fold, "--no-overlays", "--device", "cpu")
    assert spreadsheet_csv(loaded) == Path("out/predictions.csv").read_bytes()
    assert loaded.select_dtypes(float).notna().all(axis=None)
    evaluated = command("evaluate", run.path, root, "--fold", fold, "--json").json["metrics"]
    assert {name: metric["mean"] for name, metric in evaluated.items()} == score_part(run.truth, loaded)


@pytest.mark.parametrize("task", ["species", "detection"])
def test_a_path_a_pil_image_and_arrays_give_the_same_rows(finding, task):
    image = Image.open(picture(Path("a.png"), (90, 70)))
    inputs = ["a.png", image, image.convert("RGBA"), np.array(image), np.array(image) / 255]
    model = plantbench.load(finding[task])
    table = model(inputs)
    assert table["id"].unique().tolist() == ["a", "image-1", "image-2", "image-3", "image-4"]
    alone = model(Path("a.png")).select_dtypes(float)
    for _, rows in table.groupby("id"):
        np.testing.assert_allclose(rows.select_dtypes(float), alone, atol=1e-6)


def test_a_pil_image_is_turned_upright_like_its_file(finding):
    exif = Image.Exif()
    exif[274] = 6
    path = picture(Path("turned.png"), (60, 40), exif=exif)
    table = plantbench.load(finding["species"])([path, Image.open(path), np.array(Image.open(path))]).filter(like="p_")
    assert table.iloc[0].equals(table.iloc[1]) and not table.iloc[0].equals(table.iloc[2])


def test_the_frames_of_one_pot_as_arrays_give_the_runs_own_stages(runs):
    run, root = runs["stages"], Path(runs["stages"].record["root"])
    saved = run.predictions.query("fold == 0 and pot == pot.iloc[0]")
    frames = run.truth.only(saved["id"]).table
    left, top, right, bottom = frames[BOX].iloc[0].round().astype(int)
    color = [read_color(root, name)[top:bottom, left:right] for name in frames["image"]]
    depth = [read_depth(root, name)[top:bottom, left:right] for name in frames["depth"]]
    model = plantbench.load(run)
    table = model(color, depth=depth, times=frames["time"].tolist())
    assert table["predicted"].tolist() == saved["predicted"].tolist()
    np.testing.assert_allclose(table.filter(like="p_"), saved.filter(like="p_"), atol=1e-6)
    with pytest.raises(plantbench.InputError, match="needs depth"):
        model(color)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (["absent.jpg"], "absent.jpg: cannot be read"),
        ([np.zeros((3, 20, 20), np.uint8)], "has the shape"),
        ([np.full((20, 20, 3), 200.0)], "floats from 0 to 1"),
        ([3], "image-0 is a int"),
        ([], "no images"),
        ("folder", "bad.jpg"),
    ],
)
def test_an_image_that_cannot_be_used_is_named(runs, images, cause):
    write(picture(Path("folder/good.png")).with_name("bad.jpg"), "text")
    with pytest.raises(plantbench.InputError, match=cause):
        plantbench.load(runs["species"])(images)


@pytest.fixture
def colours():
    class_folders(Path("set"))
    return plantbench.run(
        "experiment=species", "data.root=set", "cv=holdout", "optim.lr=0.02", "trainer.max_steps=60", *TINY
    )


def test_evaluate_counts_the_images_that_training_saw_whatever_their_names(colours):
    class_folders(Path("other"), each=2)
    assert plantbench.evaluate(colours, "other")["notes"] == []
    images = colours.truth.table.set_index("id")
    for number, split in enumerate(["train", "train", "val", "test"]):
        sample = images.loc[colours.ids(0, split).iloc[-number]]
        shutil.copy(Path("set") / sample["image"], f"other/{sample['label']}/copy{number}.png")
    assert "3 of these 10 samples share their images" in command("evaluate", colours.path, "other").out

    tuned = plantbench.run(
        f"init={colours.path}", f"data.root={class_folders(Path('third'))}", "cv=all", "trainer.max_steps=1"
    )
    assert plantbench.evaluate(tuned, "other")["seen_in_training"] == 3


def test_evaluate_matches_classes_by_name_and_counts_unknown_ones_as_mistakes(colours):
    class_folders(Path("other"), ["red", "a new one"], each=2)
    scores = plantbench.evaluate(colours, "other")
    predicted = plantbench.load(colours)("other")
    truth = predicted["image"].str.partition("/")[0]
    assert scores["metrics"]["accuracy"]["mean"] == accuracy_score(truth, predicted["predicted"]) == 0.5
    assert scores["notes"] == ["The model does not know a new one, so all 2 of those count as mistakes."]
    shutil.rmtree("other/a new one")
    assert plantbench.evaluate(colours, "other")["metrics"]["accuracy"]["mean"] == 1
    Path("other/red").rename("other/Red")
    assert "knows none of its classes (Red)" in command("evaluate", colours.path, "other", status=2).err
