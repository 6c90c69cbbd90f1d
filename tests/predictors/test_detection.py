import numpy as np
import pandas as pd
import pytest

from plantbench.formats.images import encode
from plantbench.phenotyping.boxes import iou
from plantbench.predictors import DetectionPredictor
from plantbench.preprocessing.sources import Photograph, Scenes
from plantbench.tables.dataset import BOX
from tests.own_models import GreenBlobs

SAMPLE = pd.DataFrame({"id": ["a"], "image": "a.png", "width": 4096, "height": 3000})


def found_in(tmp_path, boxes, scale):
    pixels = np.zeros((3000, 4096, 3), np.uint8)
    pixels[100:2950, 500:3600] = (90, 70, 60)
    for xmin, ymin, xmax, ymax in boxes:
        pixels[ymin:ymax, xmin:xmax] = (0, 160, 0)
    (tmp_path / "a.png").write_bytes(encode(pixels, ".png"))
    source = Scenes(scale)
    predictor = DetectionPredictor(GreenBlobs(1), source, ["plant"], ["plant"], crop=192, levels=4)
    items = source.render(tmp_path, Photograph(np.arange(1), "a.png", None, (4096, 3000), None))
    (batch,) = predictor.batches(None, enumerate(items))
    return predictor, predictor.predict_batch(batch)


@pytest.mark.parametrize("scale", [1, 0.5])
def test_a_full_tray_gives_each_plant_once_and_whole_across_seams(tmp_path, scale):
    generator = np.random.default_rng(0)
    corners = np.mgrid[510:3500:75, 110:2850:75].reshape(2, -1).T
    boxes = np.c_[corners, corners + generator.integers(16, 64, corners.shape)]
    assert len(boxes) > 1400
    predictor, outputs = found_in(tmp_path, boxes, scale)
    table = predictor.table(SAMPLE, outputs)
    assert len(table) == len(boxes)
    assert iou(boxes, table[BOX].to_numpy()).max(axis=1).min() > 0.75


def test_a_plant_larger_than_a_tile_is_found_whole(tmp_path):
    boxes = np.array([[600, 200, 3000, 2400], [3100, 200, 3500, 500], [3100, 2600, 3120, 2620]])
    predictor, outputs = found_in(tmp_path, boxes, 1)
    (found,) = outputs
    assert (iou(boxes, found.boxes) > 0.85).sum(axis=1).tolist() == [1, 1, 1]
    assert len(found.boxes) == 3
    averaged = predictor.average([found, found.select(slice(0))])
    assert sorted(averaged.scores) == pytest.approx(sorted(found.scores / 2))


def test_a_bare_tray_gives_one_empty_row(tmp_path):
    predictor, outputs = found_in(tmp_path, [], 0.25)
    table = predictor.table(SAMPLE, outputs)
    assert table["id"].tolist() == ["a"]
    assert table[["label", *BOX, "score"]].isna().all(axis=None)
