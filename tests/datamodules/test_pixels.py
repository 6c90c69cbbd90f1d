from collections import Counter

import albumentations as A
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from plantbench import read_dataset
from plantbench.datamodules import sources
from plantbench.datamodules.cache import Cache, Pixels
from plantbench.datamodules.examples import Crops, Features
from plantbench.datamodules.fold import Batches
from plantbench.datamodules.pyramid import fit_pyramid
from plantbench.datamodules.scenes import SceneExamples
from plantbench.datamodules.sources import CutOuts, PotCrops, Scenes
from plantbench.specs import SPECS, Sampling
from tests.tools import write


@pytest.fixture
def opened(trays, tmp_path, monkeypatch):
    """Opens the cut-outs of `trays`, and counts the decodings."""
    samples, decoded, read = SPECS["species"].truth(read_dataset(trays), Sampling()).samples, [], sources.read_color
    monkeypatch.setattr(
        sources, "read_color", lambda root, name, *rest: decoded.append(name) or read(root, name, *rest)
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


@pytest.fixture
def pot_crops(timelapse, tmp_path):
    samples = SPECS["stages"].truth(read_dataset(timelapse), Sampling()).samples
    pixels = Pixels(PotCrops(32, "height"), timelapse, samples, Cache(str(tmp_path)))
    return lambda *augment: Crops(pixels, np.array([0]), np.array([0]), augment)


def test_two_flips_fire_independently_and_differently_each_epoch(pot_crops):
    examples = pot_crops(A.HorizontalFlip(), A.VerticalFlip())
    seen = [examples[0, epoch, 0][0]["image"].tobytes() for epoch in range(40)]
    assert len(set(seen)) == 4
    assert examples[0, 7, 0][0]["image"].tobytes() == seen[7]


def test_colour_changes_never_touch_depth_and_turns_do(pot_crops):
    plain, _ = pot_crops()[0, 0, 0]
    changed, _ = pot_crops(A.ColorJitter(p=1), A.RandomBrightnessContrast(p=1), A.HorizontalFlip(p=1))[0, 0, 0]
    assert (changed["mask"] == plain["mask"][:, ::-1]).all()
    assert (changed["image"] != plain["image"][:, ::-1]).any()


@given(st.integers(8, 60), st.sampled_from([2, 4, 8]))
def test_an_epoch_shows_every_example_and_ranks_share_each_batch(count, size):
    batches = Batches(Features(np.zeros((count, 1)), np.zeros(count)), size, seed=1, workers=0)
    steps = range(batches.per_epoch)
    alone, halves = list(batches.keys(steps, 0, 1)), [batches.keys(steps, rank, 2) for rank in (0, 1)]
    assert {key[2] for batch in alone for key in batch} == set(range(count))
    assert [sorted(one + other) for one, other in zip(*halves, strict=True)] == list(map(sorted, alone))
    assert list(batches.keys(steps[1:], 0, 1)) == alone[1:]


def test_the_boxes_of_training_crops_lie_on_their_plants(tmp_path):
    image = Image.new("RGB", (1200, 900))
    image.paste((90, 70, 60), (200, 100, 1100, 800))
    image.paste((0, 255, 0), (500, 300, 620, 380))
    image.save(tmp_path / "a.png")
    write(tmp_path / "a.txt", f"0 {560 / 1200} {340 / 900} 0.1 {80 / 900}")
    truth = SPECS["detection"].truth(read_dataset(tmp_path), Sampling())
    scale, pyramid = fit_pyramid(np.array([[500, 300, 620, 380]]), crop=96, plant_px=24)
    pixels = Pixels(Scenes(scale), tmp_path, truth.samples, Cache(str(tmp_path / ".cache")))
    assert scale == 0.25
    assert pixels[0].pixels.shape[1] < 250  # the black border is gone
    examples = SceneExamples(pixels, np.array([0]), truth, truth.classes, [A.D4()], pyramid)
    crops = [examples[0, epoch, 0] for epoch in range(20)]
    assert sum(len(target["boxes"]) for _, target in crops) > 10
    for crop, target in crops:
        for box in target["boxes"]:
            assert box.tolist() == pytest.approx(Image.fromarray(crop[..., 1].numpy() > 160).getbbox(), abs=1.5)


@pytest.mark.parametrize(("side", "size"), [(20, 64), (100, 96), (190, 128)])
def test_a_fitted_size_follows_the_samples(side, size):
    assert sources.fitted_size(pd.DataFrame({"width": [side, side, 900], "height": 10})) == size
