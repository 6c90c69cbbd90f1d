from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plantbench import InputError
from plantbench.formats.images import read_depth
from plantbench.phenotyping.decoding import advancing_path, paper_filter
from plantbench.phenotyping.depth import fill_holes, height_above_soil
from plantbench.phenotyping.pots import pot_grid
from plantbench.tables.dataset import BOX
from tests.tools import REAL, needs_real_data


def test_the_papers_filter_on_the_worked_example():
    raw, smoothed = (np.array(list(text), int) for text in ("0010011122211122233", "0000111122222222233"))
    assert paper_filter(raw).tolist() == smoothed.tolist()


@given(st.integers(0, 10**6), st.integers(1, 7), st.integers(2, 4))
def test_the_path_is_the_best_of_all_that_never_reverse_at_any_frame_rate(seed, frames, stages):
    p = np.random.default_rng(seed).dirichlet(np.ones(stages), frames)
    best = max(
        combinations_with_replacement(range(stages), frames), key=lambda path: (p[range(frames), path] + 1e-3).prod()
    )
    for rate in (1, 5):
        path = advancing_path(p.repeat(rate, axis=0), np.arange(frames * rate), np.ones(frames * rate, bool))
        assert path.tolist() == np.repeat(best, rate).tolist()


def test_dark_frames_give_no_evidence_and_the_change_falls_midway_in_time():
    p = np.eye(3)[[0, 0, 2, 2, 2, 1, 1]]
    path = advancing_path(p, np.array([0, 1, 2, 3, 9, 10, 11]), np.array([1, 1, 0, 0, 0, 1, 1], bool))
    assert path.tolist() == [0, 0, 0, 0, 1, 1, 1]


def test_a_hole_in_a_slope_is_filled_with_the_slope():
    slope = (600 + np.add.outer(np.arange(45.0), 0.5 * np.arange(61))).astype(np.float32)
    holed = slope.copy()
    holed[9:33, 14:40] = 0
    filled, nothing = fill_holes(np.stack([holed, 0 * holed]))
    assert np.abs(filled - slope).max() < 0.5
    assert not nothing.any()


@needs_real_data
def test_filling_real_depth_leaves_measured_pixels_unchanged():
    for path in (REAL / "realsense/depth").iterdir():
        depth = read_depth(path.parent, path.name)
        (filled,) = fill_holes(depth[None])
        assert (filled[depth > 0] == depth[depth > 0]).all()
        assert depth[depth > 0].min() - 0.01 <= filled.min() and filled.max() <= depth.max()


def test_height_does_not_depend_on_the_cameras_distance():
    plant = np.zeros((20, 20), np.float32)
    plant[3:15, 3:17] = 12
    for distance in (500, 900):
        assert (height_above_soil(distance - plant) == plant).all()


def test_the_first_corner_is_pot_a1_and_the_second_ends_row_a():
    corners = np.array([[0, 0], [30, 0], [30, 20], [0, 20]])
    plain, mirrored = (pot_grid(2, 3, points).set_index("pot")[BOX] for points in (corners, corners[[1, 0, 3, 2]]))
    assert plain.loc[["A1", "B3"]].to_numpy().tolist() == [[0, 0, 10, 10], [20, 10, 30, 20]]
    assert mirrored.loc["A1"].tolist() == [20, 0, 30, 10]
    with pytest.raises(InputError, match="do not go round"):
        pot_grid(2, 3, corners[[0, 1, 3, 2]])
