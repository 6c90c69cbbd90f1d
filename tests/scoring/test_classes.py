import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from plantbench.phenotyping.holm import holm
from plantbench.scoring import over_folds, score_part
from plantbench.scoring.comparison import Resampled
from tests.tools import truth_of


@given(st.integers(0, 10**6), st.integers(1, 60))
def test_species_scores_equal_scikit_learns(seed, count):
    generator, classes = np.random.default_rng(seed), np.array(list("abcdefgh"))
    true, p = generator.choice(classes, count), generator.integers(1, 5, (count, 8)).astype(float)  # many ties
    p /= p.sum(axis=1, keepdims=True)
    ids, said = [f"{n:02d}" for n in range(count)], classes[p.argmax(axis=1)]
    predictions = pd.DataFrame(p, columns=[f"p_{name}" for name in classes]).assign(id=ids, predicted=said)
    ours = score_part(
        truth_of("species", list(classes), id=ids, label=true), predictions.sample(frac=1, random_state=0)
    )
    with warnings.catch_warnings(action="ignore"):
        theirs = {
            "accuracy": metrics.accuracy_score(true, said),
            "top5_recall": metrics.top_k_accuracy_score(true, p, k=5, labels=classes),
            "balanced_accuracy": metrics.balanced_accuracy_score(true, said),
            "macro_f1": metrics.f1_score(true, said, average="macro"),
            "loss": metrics.log_loss(true, p, labels=classes),
            f"recall/{true[0]}": metrics.recall_score(true, said, labels=true[:1], average=None)[0],
        }
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs)


def test_stage_scores_of_a_worked_example():
    def names(text):
        return [f"s{code}" for code in text]

    ids, times = (
        [f"{n:02d}" for n in range(8)],
        pd.Timestamp("2022-01-01") + pd.to_timedelta([0, 1, 2, 3, 4, 9, 10, 11], "h"),
    )
    truth = truth_of("stages", names("012"), id=ids, label=names("00011122"), pot="p", time=times, species="bean")
    p = np.full((8, 3), 0.25) + 0.25 * np.eye(3)[[0, 2, 0, 1, 1, 1, 1, 1]]
    predictions = pd.DataFrame(p, columns=["p_s0", "p_s1", "p_s2"]).assign(
        id=ids, predicted=names("00000111"), smoothed="s2"
    )
    assert score_part(truth, predictions) == pytest.approx(
        {
            "loss": (5 * np.log(2) + 3 * np.log(4)) / 8,
            "raw_accuracy": 5 / 8,
            "smoothed_accuracy": 5 / 8,  # 0 0 1 1 1 1 1 1
            "smoothed_accuracy/bean": 5 / 8,
            "accuracy": 4 / 8,
            "onset_mae_hours": (6 + 1) / 2,  # stage 1 at 9 h for 3 h; stage 2, at 10 h, missed until the end at 11 h
            **{"false_emergence_rate": None, "missed_emergence_rate": 0},
            **{
                f"{kind}_bias_hours/{stage}": hours
                for kind in ("onset", "t50")
                for stage, hours in (("s1", 6), ("s2", None))
            },
        }
    )


def test_the_interval_over_folds_is_students():
    values = [0.7, 0.8, 0.74, 0.9]
    assert over_folds(values)["ci95"] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert over_folds([0.7]) == {"mean": 0.7, "std": None, "ci95": None, "folds": [0.7]}


def test_holm_on_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def p_value(seed, groups, advantage=0.0):
    """Two models whose accuracy swings from group to group, each in its own way."""
    generator = np.random.default_rng(seed)
    group = np.repeat(np.arange(groups), generator.integers(5, 40, groups))
    ids = [f"{n:04d}" for n in range(len(group))]
    truth = truth_of("species", ["a", "b"], id=ids, group=group.astype(str), label="a")
    folds = pd.DataFrame({"id": ids, "fold": group % 2, "part": "test"})
    entries = [
        folds.assign(
            predicted=np.where(generator.random(len(ids)) < generator.beta(3, 2, groups)[group] + gain, "a", "b")
        )
        for gain in (0, advantage)
    ]
    resampled = Resampled(truth, folds, "accuracy")
    for entry in entries:
        resampled.add(entry, "entry.csv")
    return resampled.difference(1, 0)[2]


def test_equally_good_models_are_rarely_called_different():
    false_alarms = np.mean([p_value(seed, groups=[6, 15, 40][seed % 3]) < 0.05 for seed in range(200)])
    assert 0 < false_alarms <= 0.08


def test_a_better_model_is_called_different():
    assert all(p_value(seed, groups=40, advantage=0.25) < 0.05 for seed in range(5))
