from pathlib import Path

import pytest
from PIL import Image

from plantbench import Reading, read_dataset
from tests.tools import command, picture, write

HOURS = ["09", "14", "19"]
WANTED = [f"2022-04-04 {hour}:00:00" for hour in HOURS]


def lapse(names, with_exif=False):
    for name, hour in zip(names, HOURS, strict=True):
        exif = Image.Exif()
        if with_exif:
            exif.get_ifd(0x8769)[36867] = f"2022:04:04 {hour}:00:00"
        picture(Path("data", f"{name}.jpg"), exif=exif)
    return write(Path("data/pots.csv"), "pot,xmin,ymin,xmax,ymax\nA1,0,0,20,20\n").parent


COUNTED = ["20220404_0001", "20220404_0002", "20220404_0003"]


@pytest.mark.parametrize(
    ("names", "with_exif", "settings"),
    [
        (["2022-04-04_09-00-00_AM", "2022-04-04_02-00-00_PM", "2022-04-04_07-00-00_PM"], False, {}),
        (["2022-04-04 at 9.00.00 AM", "2022-04-04 at 2.00.00 PM", "2022-04-04 at 7.00.00 pm"], False, {}),
        ([f"20220404_{hour}00" for hour in HOURS], False, {}),
        (["IMG_0001", "IMG_0002", "IMG_0003"], True, {}),
        (COUNTED, True, {}),
        (["1649062800", "1649080800", "1649098800"], False, {"time_format": "%s"}),
        (["1649055600", "1649073600", "1649091600"], False, {"time_format": "%s", "time_zone": "Europe/Paris"}),
        ([f"2022-04-04/{hour}-00-00" for hour in HOURS], False, {"time_format": "%Y-%m-%d/%H-%M-%S"}),
        ([f"cam/2022-04-04/color/{hour}-00" for hour in HOURS], False, {}),
        (["frame9", "frame14", "frame19"], False, {"start": "2022-04-04 09:00", "interval_minutes": 60}),
    ],
)
def test_each_source_of_times_gives_the_same_frames(names, with_exif, settings):
    dataset = read_dataset(lapse(names, with_exif), Reading(**settings))
    assert (dataset.errors, dataset.images["time"].astype(str).tolist()) == ([], WANTED)
    assert dataset.images["image"].tolist() == [f"{name}.jpg" for name in names]


def test_folders_of_days_are_one_camera():
    dataset = read_dataset(lapse([f"2022-04-0{day}/09-00" for day in (4, 5, 6)]))
    assert (dataset.images["camera"].nunique(), len(dataset.images)) == (1, 3)


def test_a_clock_that_rolls_over_is_no_counter():
    times = read_dataset(lapse(["20220404_0958", "20220404_0959", "20220404_1000"])).images["time"]
    assert times.dt.strftime("%H:%M").tolist() == ["09:58", "09:59", "10:00"]


@pytest.mark.parametrize(
    ("names", "options", "cause"),
    [
        (COUNTED, [], "a counter is not a time"),
        ([f"VIS_{hour}_00_00" for hour in HOURS], ["--time-format", "%H_%M_%S"], "has no date"),
        (["1", "2", "3"], ["--start", "2022-04-04 09:00"], "need both --start and --interval-minutes"),
    ],
)
def test_what_is_no_time_is_refused(names, options, cause):
    assert cause in command("inspect", lapse(names), *options, status=2).err


@pytest.mark.parametrize("path", ["data", "data/TLC00001.AVI"])
def test_a_video_says_how_to_extract_its_frames(path):
    write(Path("data/TLC00001.AVI"), "RIFF")
    assert "ffmpeg -i" in command("inspect", path, status=2).err


def test_labels_go_to_each_cameras_own_frames():
    for camera, second in (("cam1", "05"), ("cam2", "20")):
        for day in (4, 5):
            picture(Path(f"t/{camera}/color/2022-04-0{day}_09-00-{second}.png"))
    write(Path("t/pots.csv"), "pot,camera,xmin,ymin,xmax,ymax\nA,cam1,0,0,20,20\nB,cam2,0,0,20,20\n")
    rows = "".join(f"{pot},2022-04-0{day} 09:00,{day - 4}\n" for pot in "AB" for day in (4, 5))
    write(Path("t/labels.csv"), "pot,time,stage\n" + rows)
    assert read_dataset("t").images["label"].tolist() == ["soil", "cotyledons_appear"] * 2


def test_frames_of_an_onsets_day_stay_unlabelled_if_it_has_no_time():
    root = lapse(["2022-04-04_09-00", "2022-04-04_19-00", "2022-04-05_09-00"])
    write(root / "onsets.csv", "pot,up\nA1,2022-04-04")
    assert read_dataset(root, Reading(stages=["soil", "up"])).images["label"].fillna("?").tolist() == ["?", "?", "up"]


def test_labels_may_name_frames_whose_names_hold_no_time():
    root = lapse(["IMG_1", "IMG_2", "IMG_3"], with_exif=True)
    write(root / "labels/A1.csv", "frame,stage\nIMG_1.jpg,soil\nimg_3,first_leaf")
    assert read_dataset(root).images["label"].fillna("?").tolist() == ["soil", "?", "first_leaf"]
