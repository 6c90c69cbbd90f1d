import numpy as np
import pandas as pd
import pytest

from plantbench import InputError, kinetics
from tests.tools import REAL, command, needs_real_data, write

NEW = [0, 0, 0, 0, 4, 17, 10, 7, 1, 0, 1, 0, 0, 0]
SAMPLES = "Pot,Lot,Sowing time\n" + "".join(f"{pot},x,2022-04-01 12:00\n" for pot in "abc")


@pytest.mark.parametrize(("column", "counts"), [("count", NEW), ("Cumulative", np.cumsum(NEW))])
def test_the_values_of_the_germinationmetrics_vignette(tmp_path, column, counts):
    pd.DataFrame({"day": range(1, 15), column: counts}).to_csv(tmp_path / "counts.csv", index=False)
    (lot,) = command("kinetics", "counts.csv", "--seeds", 50, "--out", "out", "--json").json["lots"]
    wanted = {
        "final_percent": 80,
        "t50_emerged": 5.941176,
        "mean_time": 6.7,
        "time_variance": 1.446154,
        "speed": 6.138925,
        "hill_b": 9.881937,
        "hill_c": 6.034954,
        "hill_t90_t10": 2.705882,
        "t50_sown": 6.4,
    }
    assert {name: round(lot[name], 6) for name in wanted} == wanted
    assert lot["t50_emerged_low"] < 5.94 < lot["t50_emerged_high"]


@needs_real_data
def test_the_censored_fit_of_the_chickweed_data():
    lot = kinetics(REAL / "kinetics/chickweed.csv").lots.iloc[0]
    assert (round(lot["fit_ever"], 5), round(lot["fit_slope"], 2), round(lot["fit_t50"], 2)) == (0.20011, 20.77, 196.05)
    assert np.isnan(lot["t50_sown"])


def test_nights_widen_an_onset_and_a_pot_that_never_emerges_is_censored(tmp_path):
    looks = [("04-01 18:00", False), ("04-02 00:00", True), ("04-02 06:00", False), ("04-02 12:00", False)]
    rows = [
        f"{pot},2022-{time},{stage},{dark}\n"
        for pot, stages in {"a": "0111", "b": "0000", "c": "1111"}.items()
        for (time, dark), stage in zip(looks, stages, strict=True)
    ]
    table = write(tmp_path / "stages.csv", "pot,time,stage,dark\n" + "".join(rows))
    result = kinetics(table, write(tmp_path / "samples.csv", SAMPLES), stages=["soil", "up"])
    assert result.onsets[["start", "end"]].fillna(-1).to_numpy().tolist() == [[6, 18], [24, -1], [0, 6]]
    assert result.lots[["sown", "emerged", "mean_time"]].to_numpy().tolist() == [[3, 2, 7.5]]
    with pytest.raises(InputError, match="pot 'c' is not in"):
        kinetics(table, write(tmp_path / "samples.csv", SAMPLES.replace("c,", "d,")), stages=["soil", "up"])


def test_lots_that_differ_are_told_from_lots_that_do_not(tmp_path):
    lots = {"a": NEW, "like a": NEW, "late": [0, 0, *NEW[:-2]]}
    rows = [(lot, day, count, 50) for lot, counts in lots.items() for day, count in enumerate(counts, 1)]
    pd.DataFrame(rows, columns=["lot", "time", "count", "seeds"]).to_csv(tmp_path / "counts.csv", index=False)
    p = kinetics(tmp_path / "counts.csv").tests.set_index("lots")["p_holm"]
    assert p["a, like a"] > 0.99
    assert p["a, late"] < 1e-6


def test_noted_onset_times_give_the_simulated_truth(timelapse):
    lots = kinetics(timelapse / "onsets.csv", timelapse / "samples.xlsx").lots.query("stage == 'cotyledons_appear'")
    true = pd.read_csv(timelapse / "true_onsets.csv").groupby("lot")["cotyledons_appear"].mean()
    assert lots["mean_time"].tolist() == pytest.approx(true.tolist(), abs=0.02)
    assert lots["simulated"].all()


@pytest.mark.parametrize(
    ("text", "seeds", "cause"),
    [
        ("time,count\n1,5", None, "how many seeds"),
        ("time,count\n1,5\n2,9", 10, "running totals"),
        ("time,count\n1,-2", 9, "row 2"),
        ("time;count\n1;1.000", 2000, "may be thousands"),
    ],
)
def test_counts_that_cannot_be_right_are_refused(tmp_path, text, seeds, cause):
    with pytest.raises(InputError, match=cause):
        kinetics(write(tmp_path / "counts.csv", text), seeds=seeds)
