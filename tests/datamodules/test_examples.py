import albumentations as A
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from plantbench import read_dataset
from plantbench.datamodules.examples import CropExamples
from plantbench.datamodules.sampler import ExampleKey, StepSampler
from plantbench.datamodules.scenes import DetectionExamples
from plantbench.preprocessing.cache import Cache, Pixels
from plantbench.preprocessing.pyramid import fit_pyramid
from plantbench.preprocessing.sources import PotCrops, Scenes
from plantbench.specs import SPECS, Sampling
from tests.tools import write


@pytest.fixture
def pot_crops(timelapse, tmp_path):
    samples = SPECS["stages"].truth(read_dataset(timelapse), Sampling()).samples
    pixels = Pixels(PotCrops(32, "height"), timelapse, samples, Cache(str(tmp_path)))
    return lambda *augment: CropExamples(pixels, np.array([0]), np.array([0]), augment)


def test_two_flips_fire_independently_and_differently_each_epoch(pot_crops):
    examples = pot_crops(A.HorizontalFlip(), A.VerticalFlip())
    seen = [examples[ExampleKey(0, epoch, 0)].crop.color.tobytes() for epoch in range(40)]
    assert len(set(seen)) == 4
    assert examples[ExampleKey(0, 7, 0)].crop.color.tobytes() == seen[7]


def test_colour_changes_never_touch_depth_and_turns_do(pot_crops):
    plain = pot_crops()[ExampleKey(0, 0, 0)].crop
    changed = pot_crops(A.ColorJitter(p=1), A.RandomBrightnessContrast(p=1), A.HorizontalFlip(p=1))[
        ExampleKey(0, 0, 0)
    ].crop
    assert (changed.depth == plain.depth[:, ::-1]).all()
    assert (changed.color != plain.color[:, ::-1]).any()


@given(st.integers(8, 60), st.sampled_from([4, 7, 8]), st.sampled_from([2, 3, 4]))
def test_an_epoch_shows_every_example_and_any_number_of_ranks_shares_each_whole_batch(count, size, ranks):
    def batches(sampler):
        return np.array([key.row for key in sampler]).reshape(-1, sampler.own_batch_size)

    alone = batches(StepSampler(range(count), size, seed=1))
    samplers = [StepSampler(range(count), size, 1, rank, ranks) for rank in range(ranks)]
    assert set(alone.ravel()) == set(range(count))
    assert (np.sort(np.hstack([batches(sampler) for sampler in samplers])) == np.sort(alone)).all()
    # The mean over ranks of each rank's weighted mean is the mean of the batch.
    weighted = [batches(sampler).mean(axis=1) * sampler.loss_weight for sampler in samplers]
    assert np.mean(weighted, axis=0) == pytest.approx(alone.mean(axis=1))
    assert batches(StepSampler(range(count), size, seed=1, start=(0, 1))).tolist() == alone[1:].tolist()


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
    examples = DetectionExamples(pixels, np.array([0]), truth, truth.classes, [A.D4()], pyramid)
    crops = [examples[ExampleKey(0, epoch, 0)] for epoch in range(20)]
    assert sum(len(target["boxes"]) for _, target in crops) > 10
    for crop, target in crops:
        for box in target["boxes"]:
            assert box.tolist() == pytest.approx(Image.fromarray(crop[..., 1].numpy() > 160).getbbox(), abs=1.5)
