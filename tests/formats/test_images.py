import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from plantbench import InputError, read_dataset
from plantbench.formats.images import cut_out, read_color
from tests.tools import class_folders, picture, write


@pytest.mark.parametrize(
    ("name", "image", "color"),
    [
        ("grey.png", Image.new("L", (16, 8), 90), (90, 90, 90)),
        ("rgba.png", Image.new("RGBA", (16, 8), (200, 100, 50, 255)), (200, 100, 50)),
        ("palette.png", Image.new("RGB", (16, 8), (204, 102, 51)).convert("P"), (204, 102, 51)),
        ("cmyk.JPG", Image.new("RGB", (16, 8), (200, 100, 50)).convert("CMYK"), (200, 100, 50)),
        ("deep.png", Image.fromarray(np.full((8, 16), 90 * 257, np.uint16)), (90, 90, 90)),
        ("deep.tif", Image.fromarray(np.full((8, 16), 90 * 257, np.uint16)), (90, 90, 90)),
        ("é t.webp", Image.new("RGB", (16, 8), (200, 100, 50)), (200, 100, 50)),
    ],
)
def test_every_kind_of_image_comes_out_as_rgb(tmp_path, name, image, color):
    image.save(tmp_path / name)
    assert np.abs(read_color(tmp_path, name).astype(int) - np.full((8, 16, 3), color)).max() <= 3


def test_a_cut_out_is_square_and_black_past_the_edge():
    pixels = np.arange(1, 37, dtype=np.uint8).reshape(6, 6, 1)
    assert cut_out(pixels, np.array([0, 1, 1, 4]))[..., 0].tolist() == [[0, 7, 8], [0, 13, 14], [0, 19, 20]]


def test_class_folders_with_and_without_parts(tmp_path):
    for part in ("Train", "valid"):
        class_folders(tmp_path / "wrapped/archive" / part, ["Fat hen", "maïs"], 2)
    images = read_dataset(tmp_path / "wrapped").images
    assert images.groupby(["given", "label"]).size().to_dict() == {
        (part, label): 2 for part in ("train", "val") for label in ("Fat hen", "maïs")
    }
    assert images["id"].is_unique
    assert read_dataset(tmp_path / "wrapped/archive/valid").images["id"].tolist() == ["0_0", "0_1", "1_0", "1_1"]


def test_links_are_followed_and_a_loop_is_not(tmp_path):
    class_folders(tmp_path / "elsewhere", each=2)
    (tmp_path / "set").mkdir()
    for name in ("red", "green"):
        (tmp_path / "set" / name).symlink_to(tmp_path / "elsewhere" / name)
    (tmp_path / "elsewhere/red/loop").symlink_to(tmp_path / "set")
    (tmp_path / "elsewhere/red/broken.png").symlink_to(tmp_path / "gone.png")
    dataset = read_dataset(tmp_path / "set")
    assert dataset.images["image"].tolist() == ["red/0_0.png", "red/0_1.png", "green/1_0.png", "green/1_1.png"]
    assert [fault.file for fault in dataset.faults] == ["red/broken.png"]


def test_a_sheet_of_paths_labels_and_groups(tmp_path):
    picture(tmp_path / "img/é 1.JPG", format="JPEG")
    picture(tmp_path / "img/2.png")
    write(tmp_path / "list.csv", "My plants\n\nPath;Label;Group;site\nimg\\é 1.jpg;NA;01;x\n;;;\nimg/2.png;maize;1;y\n")
    for path in (tmp_path, tmp_path / "list.csv"):
        assert read_dataset(path).images[["image", "label", "group", "site"]].to_numpy().tolist() == [
            ["img/2.png", "maize", "1", "y"],
            ["img/é 1.JPG", "NA", "01", "x"],
        ]


def test_files_that_may_hold_images_are_never_passed_over_in_silence(tmp_path):
    class_folders(tmp_path, each=1)
    for name in ("red/phone.HEIC", "more.zip"):
        write(tmp_path / name, "x")
    faults = {fault.file: fault.severity for fault in read_dataset(tmp_path).faults}
    assert faults == {"more.zip": "note", "red/phone.HEIC": "error"}


def test_classes_that_differ_only_in_case_are_refused(tmp_path):
    picture(tmp_path / "train/Maize/a.png")
    picture(tmp_path / "valid/maize/b.png")
    with pytest.raises(InputError, match="'Maize' and 'maize' differ only in spelling"):
        read_dataset(tmp_path).refuse_errors()


def test_input_past_the_limits_is_refused(tmp_path):
    data = picture(tmp_path / "set/a/small.png").read_bytes()
    chunk = b"IHDR" + struct.pack(">II", 20_000, 20_000) + data[24:29]
    write(tmp_path / "set/a/vast.png", data[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:])
    with (tmp_path / "set/a/heavy.png").open("wb") as sparse:
        sparse.truncate(2**31 + 1)
    heavy, vast = map(str, read_dataset(tmp_path / "set").faults)
    assert "over the limit of 2 GiB" in heavy
    assert "over the limit of 250 megapixels" in vast
    picture(tmp_path.joinpath("deep", *"a" * 40, "x.png"))
    with pytest.raises(InputError, match="limit of 32 levels"):
        read_dataset(tmp_path / "deep")
