"""Cameras that store 10 to 14 bits, damaged files, and the unit of depth."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import plantbench
from plantbench import InputError, Reading, read_dataset
from plantbench.formats.images import color_of_row, depth_of_row, is_dark, read_color
from tests.tools import TINY, class_folders, command, picture, write

PIXELS = np.random.default_rng(0).integers(0, 180, (30, 40, 3), np.uint8)
POTS = "pot,xmin,ymin,xmax,ymax\nA1,0,0,40,30\n"


def save(path, pixels):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), pixels[..., ::-1] if pixels.ndim == 3 else pixels)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_deep_image_gives_the_pixels_of_its_8_bit_copy(bits, suffix):
    save(f"a{suffix}", PIXELS.astype(np.uint16) << (bits - 8))
    assert np.array_equal(read_color(Path(), f"a{suffix}"), PIXELS)


def test_each_cameras_brightest_frame_sets_its_depth_so_that_night_stays_dark():
    for camera, bits in (("left", 12), ("right", 16)):
        save(f"lapse/{camera}/2022-04-04_12-00.png", PIXELS.astype(np.uint16) << (bits - 8))
        save(f"lapse/{camera}/2022-04-04_23-00.png", (PIXELS // 16).astype(np.uint16) << (bits - 8))
    write(Path("lapse/pots.csv"), "pot,camera,xmin,ymin,xmax,ymax\nA,left,0,0,40,30\nB,right,0,0,40,30\n")
    frames = [color_of_row(Path("lapse"), row) for row in read_dataset("lapse").images.itertuples()]
    assert [is_dark(frame) for frame in frames] == [False, True, False, True]
    assert np.array_equal(frames[0], PIXELS) and np.array_equal(frames[1], PIXELS // 16)
    with pytest.raises(InputError, match="values above 10 bits"):
        read_dataset("lapse", Reading(color_bits=10))


def test_a_12_bit_dataset_trains_and_predicts_as_its_8_bit_copy():
    for path in list(class_folders(Path("8"), each=6).rglob("*.png")):
        save(Path("12", *path.parts[1:]), cv2.imread(str(path))[..., ::-1].astype(np.uint16) << 4)
    settings = ["experiment=species", *TINY, "cv.folds=2", "cv.only=0", "trainer.max_steps=3"]
    eight, twelve = (plantbench.run(*settings, f"data.root={bits}") for bits in (8, 12))
    assert eight.predictions.equals(twelve.predictions)
    assert plantbench.load(eight)("8").equals(plantbench.load(eight)("12"))


def test_damaged_images_are_named_at_once_and_can_be_skipped():
    root = class_folders(Path("d"), each=4)
    data = bytearray(picture(root / "red/z.png").read_bytes())
    data[200:220] = bytes(20)
    write(root / "red/z.png", bytes(data))
    save(root / "red/float.tif", np.ones((30, 30), np.float32))
    faults = command("inspect", root, "--json", status=2).json["faults"]
    assert [fault["file"] for fault in faults] == ["red/float.tif", "red/z.png"]
    settings = ["experiment=species", "data.root=d", *TINY, "cv.folds=2", "trainer.max_steps=1"]
    assert len(plantbench.run(*settings, "data.skip_faulty=true").predictions) == 12


def test_a_jpeg_with_a_video_after_it_is_whole():
    data = picture(Path("a.jpg")).read_bytes()
    write(Path("motion.jpg"), data + b"\0\0\0\x18ftypmp42 \xff\xd9 frames \xff\xda frames")
    assert np.array_equal(read_color(Path(), "motion.jpg"), read_color(Path(), "a.jpg"))


def lapse_with_depth(depth):
    save("lapse/color/2022-04-04_09-00.png", PIXELS)
    save("lapse/depth/2022-04-04_09-00.png", depth)
    return write(Path("lapse/pots.csv"), POTS).parent


def test_an_implausible_distance_asks_for_the_unit_of_depth():
    root = lapse_with_depth(np.full((30, 40), 4000, np.uint16))
    assert "the tray is 4 m from the camera" in command("inspect", root, status=2).err
    (row,) = read_dataset(root, Reading(depth_unit_mm=0.1)).images.itertuples()
    assert (depth_of_row(root, row) == 400).all()


def test_a_dataset_without_one_usable_frame_gives_each_files_cause():
    assert (
        "depth/2022-04-04_09-00.png: this depth image is colourised"
        in command("inspect", lapse_with_depth(PIXELS), status=2).err
    )
    write(Path("lapse/color/2022-04-04_09-00.png"), "version https://git-lfs.github.com/spec/v1")
    assert "color/2022-04-04_09-00.png: this is a Git LFS pointer" in command("inspect", "lapse", status=2).err
