import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from plantbench import read_dataset
from plantbench.metrics import detection
from plantbench.metrics.thresholds import counting_thresholds, is_counted
from plantbench.scoring import score_part
from plantbench.specs import SPECS, Sampling
from plantbench.tables.dataset import BOX
from tests.tools import REAL, needs_real_data, truth_of

SIX = {"ap": 0, "ap50": 1, "ap75": 2, "ar1": 6, "ar10": 7, "ar100": 8}


def by_pycocotools(truth, predictions):
    """With its stock settings, from dictionaries, as its own examples do."""
    image = {name: n for n, name in enumerate(truth.samples["id"], 1)}

    def record(row):
        box = [row.xmin, row.ymin, row.xmax - row.xmin, row.ymax - row.ymin]
        return {
            "image_id": image[row.id],
            "category_id": truth.classes.index(row.label),
            "bbox": box,
            "area": box[2] * box[3],
        }

    plants = COCO()
    plants.dataset = {
        "info": {},
        "images": [{"id": n} for n in image.values()],
        "categories": [{"id": n} for n in range(len(truth.classes))],
        "annotations": [
            record(r) | {"id": n, "iscrowd": r.crowd}
            for n, r in enumerate(truth.table.dropna(subset="label").itertuples(), 1)
        ],
    }
    plants.createIndex()
    results = [record(row) | {"score": row.score} for row in detection.ranked(predictions).itertuples()]
    evaluation = COCOeval(plants, plants.loadRes(results) if results else COCO(), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return {name: evaluation.stats[position] for name, position in SIX.items()}


def jittered(truth, generator, copies):
    plants = truth.table.dropna(subset="label")
    found = plants.sample(int(copies * len(plants)), replace=True, random_state=generator)[["id", "label", *BOX]]
    found[BOX] += generator.normal(0, 1, (len(found), 4)).clip(-1.5, 1.5)
    found["id"] = found["id"].mask(generator.random(len(found)) < 0.2, truth.samples["id"].iloc[-1])
    found["score"] = generator.integers(1, 9, len(found)) / 10  # ties
    return found.assign(counted=found["score"] >= 0.5)


def scene(seed, counts, copies):
    generator = np.random.default_rng(seed)
    ids = np.repeat([f"image{n}" for n in range(len(counts))], np.maximum(counts, 1))
    corners = generator.uniform(0, 200, (len(ids), 2))
    table = pd.DataFrame(np.c_[corners, corners + generator.uniform(5, 60, corners.shape)], columns=BOX)
    table["label"] = generator.choice(["a", "b"], len(ids), p=[0.9, 0.1])
    table[np.repeat(np.array(counts) == 0, np.maximum(counts, 1))] = np.nan
    crowd = (generator.random(len(ids)) < 0.1) & (np.arange(len(ids)) > 0)
    truth = truth_of("detection", ["a", "b"], id=ids, crowd=crowd, **table)
    return truth, jittered(truth, generator, copies)


@given(st.integers(0, 10**6), st.lists(st.integers(0, 20), max_size=4), st.sampled_from([0, 0.5, 2]))
@example(0, [0, 150, 0], 1.5)
@example(1, [0], 0)
def test_the_six_figures_equal_pycocotools(seed, counts, copies):
    truth, predictions = scene(seed, [3, *counts], copies)
    ours = score_part(truth, predictions.sample(frac=1, random_state=1))
    assert {name: ours[name] for name in SIX} == pytest.approx(by_pycocotools(truth, predictions), abs=1e-6)
    assert ours == pytest.approx(score_part(truth, predictions, reference=True), abs=1e-6)


@needs_real_data
def test_the_six_figures_equal_pycocotools_on_real_boxes():
    truth = SPECS["detection"].truth(read_dataset(REAL / "soy/valid"), Sampling(classes="all"))
    predictions = jittered(truth, np.random.default_rng(0), 1.5)
    ours = score_part(truth, predictions)
    assert {name: ours[name] for name in SIX} == pytest.approx(by_pycocotools(truth, predictions), abs=1e-6)


def test_a_perfect_detector_is_capped_by_ap_but_not_by_ap_dense():
    x = 20.0 * np.arange(200)
    truth = truth_of("detection", id=["a"] * 200, label="plant", xmin=x, ymin=0.0, xmax=x + 9, ymax=9.0, crowd=False)
    scores = score_part(truth, truth.table.assign(score=0.9, counted=x < 3000))
    wanted = {"ar100": 0.5, "ap": 51 / 101, "ap_dense": 1, "count_mae": 50, "count_bias": -50, "recall50/small": 1}
    assert {name: scores[name] for name in wanted} == pytest.approx(wanted)
    assert scores["recall50/huge"] is None


@pytest.mark.parametrize("metric", [*SIX, "ap_dense", "count_mae"])
def test_weighing_a_group_twice_equals_copying_it(metric):
    truth, predictions = scene(5, [12, 130, 9], 1.5)
    predictions["score"] += np.random.default_rng(0).random(len(predictions)) / 100

    def resampled(table):
        copy = table[table["id"] == "image1"].assign(id="image1 again")
        return pd.concat([table[table["id"] != "image2"], copy], ignore_index=True)

    copied = truth_of("detection", truth.classes, **resampled(truth.table).drop(columns="group"))
    weighted = detection.measures(truth, predictions)[metric](np.array([1.0, 2, 0]))
    assert weighted == pytest.approx(score_part(copied, resampled(predictions))[metric])


def detections(**scores_by_class):
    rows = [(label, score) for label, scores in scores_by_class.items() for score in scores]
    table = pd.DataFrame(rows, columns=["label", "score"]).sort_values("score", ascending=False)
    return table.assign(id="image", xmin=range(len(table)), ymin=0, xmax=999, ymax=9)


def test_a_class_gets_its_own_threshold_as_far_as_its_plants_support_one():
    labels = ["common"] * 180 + ["rare"] * 2
    truth = truth_of("detection", id=["image"] * 182, label=labels, crowd=False)
    predictions = detections(common=[0.7] * 180 + [0.6] * 50, rare=[0.2] * 2 + [0.1] * 9)
    shared, own = counting_thresholds(truth, predictions)
    assert 0.6 < shared <= 0.7 and 0.6 < own["common"] <= 0.7
    assert own["rare"] == pytest.approx(2 / 22 * 0.15 + 20 / 22 * shared, abs=0.01)


def test_a_plant_with_two_candidate_classes_is_counted_once():
    predictions = detections(a=[0.5], b=[0.4]).assign(xmin=0)
    assert is_counted(predictions, 0.1, {}).tolist() == [True, False]
    assert is_counted(predictions, 0.1, {"a": 0.6}).tolist() == [False, False]
