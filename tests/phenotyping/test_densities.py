import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.trials import checked_intervals
from plantbench.phenotyping.checking import sample_size, turns
from plantbench.phenotyping.densities import Estimate, as_counted, corrected, percent_of


def photographs(counts, plots, checked=np.nan, area=0.5):
    return pd.DataFrame({"plot": plots, "area": area, "count": counts, "checked": checked})


def test_plots_are_the_replicates_and_each_counts_once():
    estimate = as_counted(photographs([50, 70, 60, 100, 140], list("aaabc")))
    densities = [120, 200, 280]
    assert estimate.value == 200
    low, high = stats.t.interval(0.95, 2, 200, stats.sem(densities))
    assert estimate.interval[0] == pytest.approx(low) and estimate.interval[1] > high


def test_plots_without_plants_give_the_rule_of_three_and_one_plot_no_interval():
    assert as_counted(photographs([0] * 4, list("abcd"))).interval == pytest.approx((0, 3 / 2))
    assert np.isnan(as_counted(photographs([4, 9], ["a", "a"])).interval).all()


def test_checking_every_photograph_gives_the_hand_counts_whatever_the_model_said():
    table = photographs([90, 0, 7, 3], list("abcd"), checked=[20, 50, 30, 80])
    assert corrected(table) == pytest.approx(as_counted(table, "checked"))


def test_the_correction_on_a_worked_example():
    table = photographs([10, 20, 30, 40], list("aabb"), checked=[13, np.nan, np.nan, 45], area=1)
    assert corrected(table).value == 25 + (3 + 5) / 2


def test_at_the_ends_of_fiellers_interval_the_t_statistic_is_critical():
    treated, control = Estimate(30, 16, 1e9), Estimate(100, 64, 1e9)
    percent, *ends = percent_of(treated, control)
    assert percent == 30
    for ratio in np.array(ends) / 100:
        assert abs(30 - ratio * 100) / math.sqrt(16 + ratio**2 * 64) == pytest.approx(1.959964)
    assert math.isnan(percent_of(treated, Estimate(5, 64, 3))[2])


def test_checked_intervals_cover_the_truth_where_the_models_own_do_not():
    found = checked_intervals(missed=1 / 3, trials=150)
    assert found["checked_coverage"] >= 0.92 and found["unchecked_coverage"] < 0.8


def test_with_a_good_detector_they_are_at_most_half_as_wide_as_from_hand_counts():
    assert checked_intervals(missed=0.03, trials=100)["width_ratio"] <= 0.5


def test_the_sample_takes_from_every_plot_in_turn_and_grows_with_the_error():
    layout = pd.DataFrame(
        [(f"{t}/{p}/{n}.jpg", t, p) for t in "xy" for p in "abcd" for n in range(30)],
        columns=["image", "treatment", "plot"],
    )
    assert set(layout[turns(layout) < 8].groupby(["treatment", "plot"]).size()) == {2}
    assert turns(layout[::-1]).sort_index().equals(turns(layout))
    # 1.96² × 100 / 3² is 42.7, which is 31.5 of 120 without replacement.
    assert [sample_size(layout, 20, variance) for variance in (1, 100, 1e6)] == [8, 32, 120]
