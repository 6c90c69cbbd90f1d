import shutil

import numpy as np
import pytest
from PIL import Image

from plantbench import InputError, Reading, read_dataset
from tests.tools import picture, write

HOURS = ["08", "09", "15", "16"]  # with a gap
ONSETS = "Pot,cotyledons appear,cotyledons open,first leaf\nA1,2022-04-03 08:30,2022-04-03 16:00,never\n"
STAGES = ["soil", "cotyledons_appear", "cotyledons_appear", "cotyledons_open"]


def depth(path, size=(40, 30), dtype=np.uint16):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full(size[::-1], 200, dtype)).save(path)


@pytest.fixture
def lapse(tmp_path):
    root = tmp_path / "lapse"
    for number, hour in enumerate(HOURS):
        picture(root / f"color/rgb_2022-04-03_{hour}-00-00.png")
        depth(root / f"depth/{9 - number}_20220403T{hour}0002.png")  # sorted by name, these run backwards
    write(root / "pots.csv", "pot,xmin,ymin,xmax,ymax\nA1,0,0,20,30\nA2,20,0,40,30\n")
    return root


def test_colour_and_depth_are_paired_by_time(lapse):
    frames = read_dataset(lapse).images
    assert frames["id"][0] == "A1@2022-04-03T08:00:00"
    assert [name[-10:-8] for name in frames["depth"]] == HOURS * 2


def test_zips_are_read_in_place(lapse, tmp_path):
    shutil.make_archive(tmp_path / "whole/trial", "zip", lapse)
    for name in ("color", "depth"):
        shutil.make_archive(tmp_path / "apart" / name, "zip", lapse / name)
    shutil.copy(lapse / "pots.csv", tmp_path / "apart")
    for path in ("whole", "whole/trial.zip", "apart"):
        assert (
            read_dataset(tmp_path / path).images[["id", "digest"]].equals(read_dataset(lapse).images[["id", "digest"]])
        )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("onsets.csv", ONSETS),
        (
            "labels.csv",
            "pot;time;stage\n" + "".join(f"a1;03.04.2022 {h}:00;{s}\n" for h, s in zip(HOURS, STAGES, strict=True)),
        ),
        (
            "labels/A1.csv",
            "image,label\n"
            + "".join(f"rgb_2022-04-03_{h}-00-00.png,{s}\n" for h, s in zip(HOURS, "0112", strict=True)),
        ),
    ],
)
def test_every_form_of_labels_agrees_and_an_unlisted_pot_is_unlabelled(lapse, name, text):
    write(lapse / name, text)
    assert read_dataset(lapse).images["label"].fillna("none").tolist() == STAGES + ["none"] * 4


FAULTS = {
    "9_20220403T080002.png: this depth image is 8-bit": lambda r: depth(
        r / "depth/9_20220403T080002.png", dtype=np.uint8
    ),
    "9_20220403T080002.png: this depth image is colourised": lambda r: picture(r / "depth/9_20220403T080002.png"),
    "9_20220403T080002.png: it is 20×30, but": lambda r: depth(r / "depth/9_20220403T080002.png", (20, 30)),
    "08-00-00.png: no depth frame": lambda r: (r / "depth/9_20220403T080002.png").unlink(),
    "080002.png: no colour frame": lambda r: (r / "color/rgb_2022-04-03_08-00-00.png").unlink(),
    "color/last.png: the name holds no time": lambda r: picture(r / "color/last.png"),
    "labels.csv, row 2: stage 'leafy' is not one of": lambda r: write(
        r / "labels.csv", "pot,time,stage\nA1,2022-04-03 08:00,leafy"
    ),
    "labels.csv, row 2: no frame was taken": lambda r: write(
        r / "labels.csv", "pot,time,stage\nA1,2022-04-03 12:00,soil"
    ),
    "onsets.csv, row 2: cotyledons open .* is earlier": lambda r: write(
        r / "onsets.csv", ONSETS.replace("16:00", "07:00")
    ),
    "onsets.csv, row 2: Pot 'Z9' is not one of": lambda r: write(r / "onsets.csv", ONSETS.replace("A1", "Z9")),
    "onsets.csv, row 2: .* over a month outside": lambda r: write(r / "onsets.csv", ONSETS.replace("2022", "2021")),
    "pots.csv, row 3: pot A2 .* inside the 40×30 frame": lambda r: write(
        r / "pots.csv", "pot,xmin,ymin,xmax,ymax\nA1,0,0,9,9\nA2,20,0,44,30"
    ),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_bad_input_is_named(lapse, cause):
    FAULTS[cause](lapse)
    with pytest.raises(InputError, match=cause):
        read_dataset(lapse).refuse_errors()


def test_depth_is_optional_and_stage_names_are_settings(lapse):
    write(
        lapse / "frames.csv",
        "Plant,When,colour,Stage\np,2022-04-03 08:00,color\\rgb_2022-04-03_08-00-00.png,Two leaves\n",
    )
    frames = read_dataset(lapse, Reading(stages=["seed", "two_leaves"], columns={"time": "When"})).images
    assert frames["label"].tolist() == ["two_leaves"]
    assert "depth" not in frames


def test_boxes_in_a_frames_sheet_are_the_pots(lapse):
    header = "pot,time,color,xmin,ymin,xmax"
    write(lapse / "frames.csv", f"{header},ymax\np,2022-04-03,color/rgb_2022-04-03_08-00-00.png,2,3,12,13\n")
    assert read_dataset(lapse).images[["xmin", "ymax"]].to_numpy().tolist() == [[2, 13]]
    write(lapse / "frames.csv", f"{header}\np,2022-04-03,color/rgb_2022-04-03_08-00-00.png,2,3,12\n")
    with pytest.raises(InputError, match="no column is named ymax"):
        read_dataset(lapse)
