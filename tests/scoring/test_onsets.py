import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plantbench.metrics.predicted_onsets import doubtful_first, predicted_onsets
from plantbench.scoring import score_part
from plantbench.specs import SPECS
from tests.tools import truth_of

STAGES = ["soil", "up", "leaf"]


def frames(**pots):
    """Each pot's stages as digits, at frames two hours apart."""
    rows = [
        (f"{pot}@{number:02}", pot, pd.Timestamp(0) + pd.Timedelta(hours=2 * number), STAGES[int(code)])
        for pot, codes in pots.items()
        for number, code in enumerate(codes)
    ]
    return pd.DataFrame(rows, columns=["id", "pot", "time", "predicted"])


def truth(**pots):
    table = frames(**pots).rename(columns={"predicted": "label"})
    return truth_of("stages", STAGES, group=table["pot"], **table)


def test_a_worked_example_of_late_early_invented_and_missed_onsets():
    true = truth(a="001122", b="000112", c="000011", d="000000", e="000000", f="111222")
    said = frames(a="000012", b="001122", c="000000", d="000001", e="000000", f="111222")
    scores = score_part(true, said)
    assert scores["false_emergence_rate"] == 1 / 2 and scores["missed_emergence_rate"] == 1 / 4
    assert scores["onset_bias_hours/up"] == (4 - 2) / 2  # f was up before the first frame
    assert scores["onset_bias_hours/leaf"] == (2 - 2 + 0) / 3
    assert scores["t50_bias_hours/up"] == np.median([8, 4, 10, 0]) - np.median([4, 6, 8, 0])
    assert score_part(truth(a="012"), frames(a="000"))["false_emergence_rate"] is None


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 3)), min_size=1, max_size=8))
def test_a_resampled_t50_is_numpys_median_of_the_repeated_pots(pots):
    true, said, counts = np.array(pots).T
    first, second = ({f"p{n}": "0" * at + "1" * (10 - at) for n, at in enumerate(each)} for each in (true, said))
    measure = SPECS["stages"].measures(truth(**first), frames(**second))["t50_bias_hours/up"]
    assert measure(counts[None].astype(float)) == 2 * (np.median(said.repeat(counts)) - np.median(true.repeat(counts)))


def test_doubt_is_the_time_that_the_model_expects_to_be_wrong_for():
    table = frames(sure="0011", unsure="0011").assign(p_soil=[1, 1, 0, 0, 1, 0.6, 0.25, 0], p_leaf=0.0)
    onsets = doubtful_first(predicted_onsets(table.assign(p_up=1 - table["p_soil"]), STAGES))
    assert onsets["pot"].tolist() == ["unsure", "unsure", "sure", "sure"]
    assert onsets["doubt_hours"].tolist() == pytest.approx([2 * 0.4 + 2 * 0.25, 0, 0, 0])
    assert onsets.iloc[0][["after", "by"]].tolist() == table["time"][1:3].tolist()
    assert onsets.iloc[1]["after"] == table["time"].max() and pd.isna(onsets.iloc[1]["by"])
