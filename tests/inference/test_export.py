import json
import subprocess
import sys
from io import StringIO
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image, ImageOps

import plantbench
from plantbench.formats.images import cut_out, read_color
from plantbench.inference import onnx_export
from plantbench.tables.dataset import BOX
from tests.test_manual import blocks
from tests.tools import SMALL_DETECTOR, green_discs, write


def test_export_records_classes_and_preprocessing(runs, task):
    assert plantbench.export(runs[task], "model.onnx") < 1e-3
    about = onnxruntime.InferenceSession("model.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(about["classes"]) == runs[task].truth.classes
    assert (
        json.loads(about["preprocessing"])["kind"]
        == {"species": "CutOuts", "detection": "Scenes", "stages": "PotCrops"}[task]
    )


def test_an_exported_classifier_gives_the_runs_own_probabilities(runs):
    run = runs["species"]
    plantbench.export(run, "model.onnx")
    saved = run.predictions.merge(run.truth.table[["id", *BOX]]).iloc[0]
    square = Image.fromarray(cut_out(read_color(Path(run.record["root"]), saved["image"]), saved[BOX].to_numpy()))
    pixels = np.float32(square.resize((24, 24), Image.BILINEAR)).transpose(2, 0, 1)[None] / 255
    (p,) = onnxruntime.InferenceSession("model.onnx").run(None, {"images": pixels})
    assert p[0] == pytest.approx(saved.filter(like="p_").tolist(), abs=0.01)


@pytest.mark.parametrize(
    "recipe",
    [
        "experiment=species model.name=test_convnext model.pretrained=false data.size=32",
        "experiment=species_frozen model.name=test_vit model.pretrained=false data.size=32",
        "experiment=paper/rgbd_stages data.size=16",
        "experiment=paper/oppd_detection model.name=test_resnet model.pretrained=false data.sides=[64,96] "
        "+model.rpn_post_nms_top_n_test=30 +model.box_batch_size_per_image=8",
    ],
)
def test_every_stock_network_exports(recipe, trays, timelapse):
    root = timelapse if "stages" in recipe else trays
    run = plantbench.run(*recipe.split(), f"data.root={root}", "trainer.max_steps=1", "cv.only=0", "test=false")
    assert plantbench.export(run, "model.onnx") < 1e-3


def test_a_wrong_detector_file_is_caught_although_the_detector_finds_nothing(runs, monkeypatch):
    assert runs["detection"].predictions["score"].isna().all()
    both_results = onnx_export._both_results

    def shifted(*arguments):
        expected, (boxes, *others) = both_results(*arguments)
        return expected, [boxes + 1, *others]

    monkeypatch.setattr(onnx_export, "_both_results", shifted)
    with pytest.raises(plantbench.PlantbenchError, match=r"differs from torch by 0\.01"):
        plantbench.export(runs["detection"], "model.onnx")
    assert not Path("model.onnx").exists()


def test_the_manuals_script_gives_predicts_boxes_without_torch():
    discs = green_discs(Path("discs"))
    quick = ["optim.backbone_lr_share=1", "optim.lr=5e-3", "trainer.max_steps=100", "trainer.precision=32", "cv=all"]
    run = plantbench.run(
        "experiment=detection",
        "data.root=discs",
        *SMALL_DETECTOR,
        "data.batch_size=32",
        "data.size=32",
        "data.plant_px=8",
        *quick,
    )
    plantbench.export(run, "model.onnx")
    recipe = json.loads(onnxruntime.InferenceSession("model.onnx").get_modelmeta().custom_metadata_map["preprocessing"])
    assert (recipe["scale"], recipe["levels"]) == (0.5, 1)

    # A JPEG with a black border, wide enough for two tiles.
    strip = np.hstack([np.array(Image.open(discs / f"{number}.png")) for number in range(23)])
    ImageOps.expand(Image.fromarray(strip), 75).save("photo.jpg", quality=95)
    plantbench.predict(run, "photo.jpg", "out", overlays=False)
    expected = pd.read_csv("out/predictions.csv").query("counted")
    script = "import sys; sys.modules.update(torch=None, plantbench=None)\n" + blocks("docs/models.md", "python")[2]
    printed = subprocess.check_output(
        [sys.executable, write(Path("detect.py"), script), "model.onnx", "photo.jpg"], text=True
    )
    got = pd.read_csv(StringIO(printed), names=["label", *BOX, "score"])
    assert len(expected) > 30
    np.testing.assert_allclose(*(table.sort_values(BOX)[[*BOX, "score"]] for table in (got, expected)), atol=0.02)
