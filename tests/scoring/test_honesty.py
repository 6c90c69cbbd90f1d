"""A worse prediction never scores better, and every score stands beside answers that need no image."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.dummy import DummyClassifier

import plantbench
from plantbench.metrics.names import is_fraction
from plantbench.reports.findings import warnings_about
from plantbench.scoring import score_folds, score_part
from plantbench.specs import SPECS, Sampling
from plantbench.splits import Scheme, make_folds
from plantbench.tables.dataset import BOX
from tests.scoring.test_detection_metrics import scene
from tests.tools import KOMATSUNA_STAGES, REAL, REPOSITORY, command, needs_real_data, truth_of

STAGES = ["s0", "s1", "s2", "s3"]
#: Standard metrics that can improve when a right prediction is made wrong. docs/challenges.md says why.
EXCEPTIONS = {"smoothed_accuracy", "count_mae"}


def improved(truth, before, after):
    scores, changed = score_part(truth, before), score_part(truth, after)
    signs = {name: 1 if is_fraction(name) else -1 for name in SPECS[truth.task].metrics if scores[name] is not None}
    return {name for name, sign in signs.items() if sign * (changed[name] - scores[name]) > 1e-12}


def with_probabilities(truth, p):
    table = pd.DataFrame(p, columns=[f"p_{name}" for name in truth.classes])
    return table.assign(id=truth.table["id"], predicted=np.array(truth.classes)[p.argmax(axis=1)])


def pots(paths, hours=None):
    labels = [STAGES[code] for path in paths for code in path]
    frames = len(paths[0])
    times = pd.Timestamp("2022-01-01") + pd.to_timedelta(np.tile(hours or range(frames), len(paths)), "h")
    names = np.repeat([f"p{n}" for n in range(len(paths))], frames)
    ids = [f"{n:03d}" for n in range(len(labels))]
    return truth_of("stages", STAGES, id=ids, label=labels, pot=names, group=names, time=times)


@pytest.mark.parametrize("task", ["species", "stages"])
@given(st.integers(0, 10**6))
def test_making_a_right_class_wrong_improves_no_ranked_metric(task, seed):
    generator = np.random.default_rng(seed)
    if task == "species":
        truth = truth_of(
            task, list("abcdefg"), id=[f"{n:02d}" for n in range(20)], label=generator.choice(list("abcde"), 20)
        )
    else:
        paths = np.sort(generator.integers(0, generator.integers(1, 5, (3, 1)), (3, 8)))
        truth = pots(paths, generator.uniform(1, 9, 8).cumsum().tolist())
    true = pd.Index(truth.classes).get_indexer(truth.table["label"])
    p = generator.dirichlet(np.ones(len(truth.classes)), len(true)) + 0.3 * np.eye(len(truth.classes))[true]
    p /= p.sum(axis=1, keepdims=True)
    for row in generator.permutation(np.flatnonzero(p.argmax(axis=1) == true))[:4]:
        worse, other = p.copy(), (true[row] + generator.integers(1, len(truth.classes))) % len(truth.classes)
        worse[row, [true[row], other]] = worse[row, [other, true[row]]]
        assert improved(truth, with_probabilities(truth, p), with_probabilities(truth, worse)) <= EXCEPTIONS


@given(st.integers(0, 10**6))
def test_moving_a_right_box_off_its_plant_improves_no_ranked_metric(seed):
    truth, predictions = scene(seed, [6, 9], 1.5)
    truth.table["crowd"] = False
    predictions = predictions.reset_index(drop=True)
    predictions["score"] += np.random.default_rng(seed).random(len(predictions)) / 100  # no ties
    for row in np.random.default_rng(seed).permutation(len(predictions))[:2]:
        worse = predictions.copy()
        worse.loc[row, BOX] += 1000
        assert not improved(truth, predictions, worse)


def test_the_exceptions_are_real_and_documented():
    truth = truth_of("detection", id=["a"], label="plant", xmin=0.0, ymin=0.0, xmax=9.0, ymax=9.0, crowd=False)
    right = truth.table.assign(score=0.9, counted=True)
    false = right.assign(xmin=50.0, xmax=59.0)
    assert improved(truth, pd.concat([right, false]), false) == {"count_mae"}

    truth, one_hot = pots([[0, 0, 0, 0, 0, 0, 0, 1, 1, 1]]), 0.96 * np.eye(4) + 0.01
    said, worse = [1, 1, 1, 0, 0, 0, 0, 1, 1, 1], [1, 1, 1, 0, 0, 0, 0, 0, 0, 0]
    assert improved(truth, *(with_probabilities(truth, one_hot[path]) for path in (said, worse))) == {
        "smoothed_accuracy"
    }
    assert all(f"`{name}`" in (REPOSITORY / "docs/challenges.md").read_text() for name in EXCEPTIONS)


def test_writing_the_last_stage_into_each_last_frame_gains_nothing():
    truth = pots([[0, 1, 1, 1], [0, 0, 0, 0], [0, 0, 0, 0]])
    late = truth.table.assign(predicted=["s0", "s0", "s1", "s1", *["s0"] * 8])
    tricked = late.assign(predicted=late["predicted"].mask(np.arange(12) % 4 == 3, "s3"))
    assert score_part(truth, late)["onset_mae_hours"] == score_part(truth, tricked)["onset_mae_hours"] == 1


def one_fold(truth, tested):
    samples = truth.samples[["id", "group"]]
    return samples.assign(fold=0, part=np.where(tested(truth.samples), "test", "train"))


def test_the_commonest_class_scores_as_scikit_learns_dummy_and_a_model_like_it_is_told_so():
    labels = np.random.default_rng(0).choice(["soy", "weed", "grass"], 300, p=[0.9, 0.06, 0.04])
    truth = truth_of("species", id=[f"{n:03d}" for n in range(300)], label=labels)
    folds = one_fold(truth, lambda samples: samples.index >= 200)
    scores = score_folds(truth, folds, folds[200:].assign(predicted="soy"))
    dummy, true = DummyClassifier().fit(labels[:200, None], labels[:200]), labels[200:]
    wanted = {
        "accuracy": dummy.score(true[:, None], true),
        "balanced_accuracy": 1 / 3,
        "loss": metrics.log_loss(true, dummy.predict_proba(true[:, None])),
    }
    assert {name: scores["baselines"]["commonest_class"][name] for name in wanted} == pytest.approx(wanted)
    assert warnings_about(scores)[0] == "Never found in testing: grass, weed."
    assert "does not beat always answering the commonest class" in warnings_about(scores)[1]

    nearly = np.where(np.arange(100) == np.argmax(true != "soy"), true, "soy")
    assert (
        "does not clearly beat" in warnings_about(score_folds(truth, folds, folds[200:].assign(predicted=nearly)))[-1]
    )
    assert warnings_about(score_folds(truth, folds, folds[200:].assign(predicted=true))) == []


def test_the_usual_stage_is_that_of_most_training_pots_at_that_time():
    truth = pots([[0, 1, 1, 2], [0, 0, 1, 2], [0, 1, 2, 2], [0, 0, 0, 2]])
    folds = one_fold(truth, lambda samples: samples["pot"] == "p3")
    scores = score_folds(truth, folds, folds[12:].assign(predicted="s0"))
    usual = scores["baselines"]["usual_stage"]  # 0 1 1 2
    assert (usual["accuracy"], usual["onset_mae_hours"]) == (0.5, 1)


@needs_real_data
def test_the_clock_alone_gives_the_known_score_on_komatsuna():
    settings = Sampling(stages=KOMATSUNA_STAGES)
    truth = SPECS["stages"].truth(plantbench.read_dataset(REAL / "komatsuna", settings), settings)
    folds = make_folds(truth, Scheme("leave_one_out", by="pot"))
    scores = score_folds(truth, folds, folds[folds["part"] == "test"].assign(predicted="cotyledons"))
    assert scores["baselines"]["usual_stage"]["accuracy"] == pytest.approx(0.64, abs=0.03)


def field(plants):
    """From the number of plants of each species in each image. The image's name is also that of its group."""
    rows = [(image, name) for image, counts in plants.items() for name, count in counts.items() for _ in range(count)]
    ids, labels = zip(*rows, strict=True)
    x = 20.0 * np.arange(len(rows))
    return truth_of("detection", id=ids, label=labels, xmin=x, ymin=0.0, xmax=x + 9, ymax=9.0, crowd=False)


def test_counts_show_what_the_pooled_bias_hides():
    truth = field({"east": {"soy": 30, "weed": 4}, "west": {"soy": 30}, "train": {"soy": 10, "weed": 2}})
    east, west = (truth.table[truth.table["id"] == name] for name in ("east", "west"))
    soy = east[east["label"] == "soy"]
    predictions = pd.concat([soy, soy[:20].assign(ymin=50.0, ymax=59.0), soy[:4].assign(label="weed"), west[:10]])
    folds = one_fold(truth, lambda samples: samples["id"] != "train")
    scores = score_folds(truth, folds, predictions.assign(fold=0, score=0.9, counted=True))
    assert scores["metrics"]["count_bias"]["mean"] == scores["metrics"]["count_bias/weed"]["mean"] == 0
    assert scores["counts"] == {
        "soy": {"true": 60, "counted": 60, "found": 40, "false": 20},
        "weed": {"true": 4, "counted": 4, "found": 0, "false": 4},
    }
    assert scores["counts_by_group"]["west"] == {"images": 1, "true": 30, "counted": 10}
    assert scores["baselines"]["mean_count"] == {
        "count_mae": 20,
        "count_bias": -20,
        "count_bias/soy": -20,
        "count_bias/weed": 0,
    }
    assert warnings_about(scores)[0] == "Never found in testing: weed (0 of 4)."
    assert warnings_about(scores)[-1] == "Counts are off by -67% in the group west, and by +59% in east."


def test_the_file_the_printed_table_and_the_report_hold_the_baselines(recipes, runs, task):
    name, words = {
        "species": ("commonest_class", "The commonest class"),
        "detection": ("mean_count", "The mean count"),
        "stages": ("usual_stage", "The stage usual at that time"),
    }[task]
    run, metric = runs[task], SPECS[task].baseline_metric
    value = json.loads((run.path / "scores.json").read_text())["baselines"][name][metric]
    figure = f"{100 * value:.2f}" if is_fraction(metric) else f"{value:.3f}"
    for text in (command("run", *recipes[task], f"out={run.path}").out, (run.path / "report.html").read_text()):
        assert words in text and figure in text
    assert name in plantbench.evaluate(run, recipes[task][1].partition("=")[2])["baselines"]


def interval_on_one_fold(seed, groups=20):
    """Of a model whose accuracy swings from group to group about 0.7."""
    generator = np.random.default_rng(seed)
    group = np.repeat(np.arange(groups + 1), 15)
    truth = truth_of(
        "species", ["a", "b"], id=[f"{n:04d}" for n in range(len(group))], group=group.astype(str), label="a"
    )
    folds = one_fold(truth, lambda samples: samples["group"] != "0")
    is_right = generator.random(len(group)) < generator.beta(7, 3, groups + 1)[group]
    predictions = folds.assign(predicted=np.where(is_right, "a", "b")).query("part == 'test'")
    return score_folds(truth, folds, predictions)["metrics"]["accuracy"]["ci95"]


def test_the_interval_of_one_fold_covers_the_truth():
    intervals = np.array([interval_on_one_fold(seed) for seed in range(100)])
    assert 0.9 <= ((intervals[:, 0] < 0.7) & (intervals[:, 1] > 0.7)).mean() < 1


def test_a_perfect_score_on_few_groups_has_a_wide_interval_and_one_group_has_none():
    truth = truth_of("species", id=list("abcdef"), label=list("xyxyxy"))
    for tested, wanted in ((5, pytest.approx([0.025 ** (1 / 5), 1])), (1, None)):  # Clopper and Pearson's bound
        folds = one_fold(truth, lambda samples, count=tested: samples.index < count)
        scores = score_folds(truth, folds, folds.assign(predicted=truth.table["label"])[:tested])
        assert scores["metrics"]["accuracy"]["ci95"] == wanted


def test_no_interval_reaches_past_what_a_metric_can_be():
    truth = field({"a": {"soy": 1}, "b": {"soy": 1}, "c": {"soy": 30}})
    folds = make_folds(truth, Scheme(folds=3, val_fraction=0))
    predictions = truth.samples.merge(folds.query("part == 'test'")[["id", "fold"]]).assign(score=0.9, counted=True)
    scores = score_folds(truth, folds, predictions)["metrics"]
    assert (scores["count_mae"]["ci95"][0], scores["ap"]["ci95"]) == (0, [0, 1])
    assert scores["count_bias"]["ci95"][0] < 0


@pytest.mark.parametrize("metric", ["balanced_accuracy", "macro_f1"])
def test_weighing_groups_equals_scikit_learns_sample_weights(metric):
    generator = np.random.default_rng(0)
    true, said, group = generator.choice(list("abc"), 60), generator.choice(list("abcd"), 60), np.arange(60) // 10
    truth = truth_of("species", list("abcd"), id=[f"{n:02d}" for n in range(60)], label=true, group=group.astype(str))
    weights = generator.integers(1, 4, (3, 6)).astype(float)
    ours = SPECS["species"].measures(truth, truth.table.assign(predicted=said))[metric](weights)
    method, labels = (metrics.f1_score, list("abcd")) if metric == "macro_f1" else (metrics.recall_score, list("abc"))
    theirs = [method(true, said, labels=labels, average="macro", sample_weight=row[group]) for row in weights]
    assert ours == pytest.approx(theirs)
