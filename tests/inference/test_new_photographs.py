import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageEnhance
from pycocotools.coco import COCO

import plantbench
from plantbench import InputError
from plantbench.tables.dataset import BOX
from tests.tools import SMALL_DETECTOR, command, green_discs, picture, write

SHORT = ["experiment=detection", *SMALL_DETECTOR, "data.classes=all", "optim.backbone_lr_share=1"]


@pytest.fixture(scope="module")
def discs(tmp_path_factory):
    root = tmp_path_factory.mktemp("discs")
    green_discs(root / "train", 30)
    for path in green_discs(root / "all", 40).glob("3?.*"):
        (root / "valid").mkdir(exist_ok=True)
        shutil.move(path, root / "valid")
    shutil.rmtree(root / "all")
    (root / "classes.txt").write_text("disc\n")
    return root


@pytest.fixture(scope="module")
def detector(discs, tmp_path_factory):
    out = tmp_path_factory.mktemp("detector")
    return plantbench.run(*SHORT, f"data.root={discs}", "cv=given", "trainer.max_steps=200", f"out={out}")


def changed(discs, change):
    Path("new").mkdir()
    for path in (discs / "valid").glob("*.png"):
        change(Image.open(path)).save(Path("new", path.name))
    return "new"


def counted(out="out"):
    return pd.read_csv(f"{out}/plants.csv")


def test_the_same_ground_with_more_pixels_gives_the_same_plants(detector, discs):
    plantbench.predict(detector, discs / "valid", "plain", overlays=False)
    result = plantbench.predict(detector, changed(discs, lambda image: image.resize((768, 432))), "out")
    assert "--scale frame" in " ".join(result.notes)
    plain, stretched = (counted(out).sort_values(["image", "xmin"]) for out in ("plain", "out"))
    assert len(plain) == pytest.approx(20, abs=4) and len(stretched) == pytest.approx(len(plain), abs=1)
    pairs = plain.merge(stretched, on="image")
    assert (pairs["xmax_y"] / 6 - pairs["xmax_x"]).abs().groupby(pairs["xmax_x"]).min().median() < 2


def test_more_ground_with_the_same_pixels_is_not_shrunk(detector, discs):
    folder = changed(discs, lambda image: Image.fromarray(np.tile(np.array(image), (4, 4, 1))))
    result = plantbench.predict(detector, folder, "out", overlays=False)
    assert "--scale pixels" in " ".join(result.notes)
    assert len(counted()) == pytest.approx(16 * 20, rel=0.15)


def test_photographs_unlike_training_are_named_and_listed_first(detector, discs):
    folder = changed(discs, lambda image: image)
    ImageEnhance.Brightness(Image.open("new/34.png")).enhance(2.5).save("new/z.png")
    result = plantbench.predict(detector, folder, "out", overlays=False)
    photographs = pd.read_csv("out/photographs.csv").dropna(subset="unlike_training")
    assert photographs.index.tolist() == [0] and photographs["image"][0] == "z.png"
    assert "z.png" in " ".join(result.notes)


def test_the_users_threshold_decides_what_is_counted(detector, discs):
    command("predict", detector.path, discs / "valid", "--threshold", "disc=0.04", "--out", "out", "--no-overlays")
    assert len(counted()) == (pd.read_csv("out/predictions.csv")["score"] >= 0.04).sum()
    with pytest.raises(InputError, match="there is no weed"):
        plantbench.predict(detector, discs / "valid", "out", threshold={"weed": 0.5})


def test_the_test_split_is_counted_with_each_class_s_own_threshold(recipes, monkeypatch):
    def all_but_the_common_one_low(truth, predictions):
        return 1.0, dict.fromkeys(truth.classes, 0.0)

    monkeypatch.setattr("plantbench.tasks.detection.counting_thresholds", all_but_the_common_one_low)
    run = plantbench.run(*recipes["detection"], "data.classes=all", "cv.only=0", "model.min_score=0")
    best = run.predictions[~run.predictions.duplicated(["id", *BOX])]
    assert len(best) and best["counted"].all()


def test_pycocotools_reads_the_boxes_in_the_order_of_doubt(detector, discs):
    plantbench.predict(detector, discs / "valid", "out", overlays=False)
    coco, photographs = COCO("out/annotations/coco.json"), pd.read_csv("out/photographs.csv")
    assert [image["file_name"] for image in coco.dataset["images"]] == photographs["image"].tolist()
    assert sorted(box["bbox"][0] for box in coco.anns.values()) == pytest.approx(sorted(counted()["xmin"]))


@pytest.mark.parametrize("form", ["coco", "yolo"])
def test_photographs_for_correction_read_back(detector, discs, form):
    plantbench.predict(
        detector, changed(discs, lambda image: image.resize((256, 256))), "out", scale="frame", correct=10
    )
    shutil.copytree("out/to_correct/images", "round2/images")
    if form == "coco":
        shutil.copy("out/to_correct/coco.json", "round2")
    else:
        zipfile.ZipFile("out/to_correct/yolo.zip").extractall("round2")
    dataset = plantbench.read_dataset("round2")
    assert not dataset.errors and set(dataset.images["width"]) == {128} and dataset.classes == ["disc"]
    assert sorted(dataset.boxes["xmin"]) == pytest.approx(sorted(counted()["xmin"] / 2), abs=0.02)


def test_corrected_photographs_join_the_old_labels_in_another_format_and_training_goes_on(detector, discs):
    plantbench.predict(detector, changed(discs, lambda image: image.rotate(90)), "out", correct=4)
    shutil.copytree(discs, "photos")
    shutil.copytree("out/to_correct/images", "photos/corrections/june/images")
    coco = json.loads(Path(shutil.copy("out/to_correct/coco.json", "photos/corrections/june")).read_text())
    run = plantbench.run(*SHORT, "data.root=photos", "cv=given", f"init={detector.path}", "trainer.max_steps=2")
    assert len(run.truth.samples) == 44 and list(run.ids(0, "test")) == list(detector.ids(0, "test"))
    assert run.truth.table["label"].count() == detector.truth.table["label"].count() + len(coco["annotations"])
    assert run.scores["metrics"]["ap50"]["mean"] > 0.8


def test_a_round_of_corrections_has_its_own_list_of_classes():
    for folder, classes in (("photos", "crop\nweed"), ("photos/corrections/1", "weed\ncrop")):
        picture(Path(folder, "images/a.png"))
        write(Path(folder, "labels/a.txt"), "0 0.5 0.5 0.2 0.2")
        write(Path(folder, "classes.txt"), classes)
    dataset = plantbench.read_dataset("photos")
    assert not dataset.errors and dataset.images["id"].tolist() == ["a", "corrections/1/images/a.png"]
    assert dataset.boxes[["label", "xmin"]].to_numpy().tolist() == [["crop", 16], ["weed", 16]]
