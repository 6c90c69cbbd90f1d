import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import plantbench
from benchmarks.trials import tray_experiments
from plantbench.phenotyping.kinetics import Lot
from tests.tools import command, write

SOWN = pd.Timestamp("2022-04-04 09:00")


def experiment(hours, lots, **columns):
    """An onset sheet and a samples sheet, from each pot's hours by its name."""
    pots = list(hours)
    times = SOWN + pd.to_timedelta(pd.Series(hours.values(), dtype=float), "h").dt.round("s")
    write(Path("onsets.csv"), pd.DataFrame({"pot": pots, "emergence": times, **columns}).to_csv(index=False))
    write(Path("samples.csv"), pd.DataFrame({"pot": pots, "lot": lots, "sown": SOWN}).to_csv(index=False))
    return "onsets.csv", "samples.csv"


def trays_of(medians):
    generator = np.random.default_rng(0)
    return {f"tray{t}-A{n + 1}": median + generator.normal(0, 1) for t, median in enumerate(medians) for n in range(30)}


def test_trays_that_differ_do_not_make_lots_differ():
    found = tray_experiments(trays=3, slower=1, experiments=40)
    assert found["called_different"] <= 0.1 and found["coverage"] >= 0.9


def test_the_test_of_t50_is_a_t_test_of_the_trays():
    result = plantbench.kinetics(*experiment(trays_of([60, 66, 72, 70, 78, 83]), ["a"] * 90 + ["b"] * 90))
    by_lot = [np.log(own) for _, own in result.replicates.groupby("lot")["t50_emerged"]]
    assert result.tests["p_t50"].item() == pytest.approx(stats.ttest_ind(*by_lot).pvalue)
    assert result.lots["replicates"].tolist() == [3, 3]


def test_one_tray_for_each_lot_gives_no_p_value_and_says_why():
    result = plantbench.kinetics(*experiment(trays_of([60, 80]), ["a"] * 30 + ["b"] * 30))
    assert result.tests["p"].isna().all() and any("tray" in note for note in result.notes)


def test_plants_that_were_up_before_filming_give_a_bound_and_no_earlier_curve():
    frames = pd.DataFrame([(f"A{n}", SOWN + pd.Timedelta(hours=h), 1) for n in range(6) for h in (192, 193, 194)])
    write(Path("stages.csv"), frames.set_axis(["pot", "time", "stage"], axis=1).to_csv(index=False))
    write(Path("samples.csv"), "pot,lot,sown\n" + "".join(f"A{n},a,{SOWN}\n" for n in range(6)))
    arguments = ["stages.csv", "--samples", "samples.csv", "--stages", "soil,up", "--out", "out"]
    said, lot = command("kinetics", *arguments).out, pd.read_csv("out/lots.csv").iloc[0]
    assert np.isnan(lot["t50_emerged"]) and (lot["t50_emerged_low"], lot["t50_emerged_high"]) == (0, 192)
    assert "192" in said and "96" not in said and pd.read_csv("out/curves.csv")["time"].min() == 192


def test_an_onset_noted_in_the_morning_may_have_come_at_any_time_of_the_night():
    looks = np.array([hour for hour in range(48, 120) if 6 <= (hour + 9) % 24 <= 21])
    true = np.random.default_rng(0).uniform(50, 115, 200)
    hours = {f"A{n + 1}": looks[np.searchsorted(looks, each)] for n, each in enumerate(true)}
    onsets = plantbench.kinetics(*experiment(hours, "a")).onsets
    assert ((onsets["start"] < true) & (true <= onsets["end"])).all()
    assert set(onsets["end"] - onsets["start"]) == {1, 9}


def test_unsown_cells_are_not_dead_seeds():
    hours = {"A1": 50, "A2": 60, "A3": np.nan, "A4": np.nan}
    lots = plantbench.kinetics(*experiment(hours, "a", status=["", "", "", "Unsown"])).lots
    assert lots[["sown", "emerged"]].to_numpy().tolist() == [[3, 2]]


def test_a_status_that_could_mean_unsown_is_not_guessed():
    with pytest.raises(plantbench.InputError, match="'nicht gesät' is not known"):
        plantbench.kinetics(*experiment({"A1": 50, "A2": np.nan}, "a", status=["OK", "nicht gesät"]))


def test_an_experiment_that_is_still_going_is_not_called_final():
    hours = {f"A{n + 1}": 50 + n if n < 20 else np.nan for n in range(60)}
    onsets, samples = experiment(hours, "a")
    assert "Final" not in command("kinetics", onsets, "--samples", samples).out


def test_days_are_hours_over_24():
    sheets = experiment(trays_of([60, 66]), "a")
    hours, days = (plantbench.kinetics(*sheets, unit=unit).lots["t50_emerged"].item() for unit in ("hours", "days"))
    assert days == pytest.approx(hours / 24)


def test_memory_does_not_grow_with_the_square_of_the_times():
    end = np.random.default_rng(0).uniform(40, 90, 10_000)
    tracemalloc.start()
    t50 = Lot(pd.DataFrame({"start": end - 0.25, "end": end, "count": 1}), at_midpoints=True).indices()["t50_emerged"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 150e6 and t50 == pytest.approx(np.median(end) - 0.125, abs=0.05)
