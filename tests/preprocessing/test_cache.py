from collections import Counter

import pandas as pd
import pytest

from plantbench import read_dataset
from plantbench.preprocessing import sources
from plantbench.preprocessing.cache import Cache, Pixels
from plantbench.preprocessing.sources import CutOuts
from plantbench.specs import SPECS, Sampling
from tests.tools import write


@pytest.fixture
def opened(trays, tmp_path, monkeypatch):
    """Opens the cut-outs of `trays`, and counts the decodings."""
    samples, decoded, read = SPECS["species"].truth(read_dataset(trays), Sampling()).samples, [], sources.color_of_row
    monkeypatch.setattr(
        sources, "color_of_row", lambda root, row, *rest: decoded.append(row.image) or read(root, row, *rest)
    )

    def open_pixels(max_gb=1.0, size=16):
        decoded.clear()
        pixels = Pixels(CutOuts(size), trays, samples, Cache(str(tmp_path / "cache"), max_gb))
        return pixels, [pixels[row].pixels.tobytes() for row in range(len(pixels))], Counter(decoded)

    return open_pixels


def test_each_image_is_decoded_once_and_then_never(opened):
    (_, built, first), (_, reused, second) = opened(), opened()
    assert set(first.values()) == {1}
    assert (reused, second) == (built, {})


def test_past_the_budget_the_same_pixels_are_decoded_on_demand(opened):
    small, partial, _ = opened(max_gb=1e-5)
    assert 0 < small.path.stat().st_size <= 10_000
    assert partial == opened()[1]


def test_the_longest_unused_pixels_make_room(opened):
    old, _, _ = opened(size=15)
    new, _, _ = opened(max_gb=1.5 * old.path.stat().st_size / 1e9)
    assert (old.path.exists(), new.path.exists()) == (False, True)


@pytest.mark.parametrize("suffix", [".bytes", ".npz"])
@pytest.mark.parametrize("damage", [lambda data: data[:-99], lambda data: data[:200] + b"\xff" * 200 + data[400:]])
def test_a_damaged_cache_gives_the_right_pixels_and_is_rebuilt(opened, suffix, damage):
    pixels, clean, _ = opened()
    write(path := pixels.path.with_suffix(suffix), damage(path.read_bytes()))
    assert opened()[1] == clean
    opened()
    assert opened()[1:] == (clean, {})


@pytest.mark.parametrize(("side", "size"), [(20, 64), (100, 96), (190, 128)])
def test_a_fitted_size_follows_the_samples(side, size):
    assert sources.fitted_size(pd.DataFrame({"width": [side, side, 900], "height": 10})) == size
