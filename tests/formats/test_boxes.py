import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from plantbench import InputError, read_dataset, simulate_trays
from plantbench.formats.images import read_color
from plantbench.tables.dataset import BOX
from tests.tools import REAL, command, needs_real_data, picture, write

PLANTS = [("maïs", 10, 20, 50, 60), ("weed", 100, 0, 200, 100)]  # in a.jpg, 200×100; b.jpg has none


def boxes_of(dataset):
    return [tuple(row) for row in dataset.boxes[["label", *BOX]].to_numpy()]


def two_images(folder, suffix=".jpg"):
    for name in "ab":
        picture(folder / f"{name}{suffix}", (200, 100))


def coco(annotations, names=("a.jpg", "b.jpg"), size=(200, 100)):
    images = [{"id": n, "file_name": name, "width": size[0], "height": size[1]} for n, name in enumerate(names)]
    categories = [{"id": 0, "name": "maïs"}, {"id": 1, "name": "weed"}, {"id": 2, "name": "unused"}]
    annotations = [{"id": n, "image_id": 0, "category_id": 0, **extra} for n, extra in enumerate(annotations)]
    return json.dumps({"images": images, "categories": categories, "annotations": annotations})


def voc(plants, filename="stale.jpg"):
    sides = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = "".join(
        f"<object><name>{name}</name><bndbox>{sides.format(*box)}</bndbox></object>" for name, *box in plants
    )
    size = "<size><width>200</width><height>100</height></size>"
    return f"<annotation><filename>{filename}</filename>{size}{objects}</annotation>"


BBOXES = [{"bbox": [10, 20, 40, 40]}, {"bbox": [100, 0, 100, 100], "category_id": 1}]
POLYGONS = [
    {"segmentation": [[10, 20, 50, 30, 30, 60]]},
    {"segmentation": [[100, 0, 200, 100, 150, 9]], "category_id": 1},
]
YOLO = "0 0.15 0.4 0.2 0.4\n1 0.75 0.5 0.5 1.0\n"
SHEET = "a.jpg,maïs,10,20,50,60\na.jpg,weed,100,0,200,100\n"
LAYOUTS = {
    "Roboflow COCO": ("coco", "train", {"train/_annotations.coco.json": coco(BBOXES)}),
    "CVAT COCO": ("coco", "images/default", {"annotations/instances_default.json": "\ufeff" + coco(BBOXES)}),
    "COCO from Windows": ("coco", "images", {"labels.json": coco(BBOXES, ["C:\\My Data\\A.JPG", "images\\b.jpg"])}),
    "a sheet of boxes": (
        "csv",
        ".",
        {"boxes.csv": "filename,class,XMIN,ymin,xmax,ymax\n" + SHEET + "b.jpg,weed,0,0,0,0"},
    ),
    "WeedCOCO": ("coco", "images", {"weedcoco.json": coco(POLYGONS)}),
    "LabelImg VOC": ("voc", ".", {"a.xml": voc(PLANTS), "b.XML": voc([])}),
    "CVAT VOC": ("voc", "JPEGImages", {"Annotations/1.xml": voc(PLANTS, "a.jpg"), "Annotations/b.xml": voc([])}),
    "Ultralytics": ("yolo", "images/train", {"labels/train/a.txt": YOLO, "data.yaml": "names: {0: maïs, 1: weed}"}),
    "YOLO polygons": (
        "yolo",
        "train/images",
        {"train/labels/a.txt": "0 .05 .2 .25 .3 .1 .6\n1 .5 0 1 1 .6 .5", "data.yaml": "names: [maïs, weed]"},
    ),
    "CVAT YOLO": ("yolo", "obj_train_data", {"obj_train_data/a.txt": YOLO, "obj.names": "maïs\nweed\n"}),
    "YOLO from Windows": (
        "yolo",
        ".",
        {
            "a.txt": "\ufeff" + YOLO.replace(".", ",").replace("\n", "\r\n\r\n"),
            "b.txt": "",
            "classes.txt": "maïs\r\nweed",
        },
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_boxes(tmp_path, layout):
    format, folder, files = LAYOUTS[layout]
    two_images(tmp_path / folder)
    for name, text in {**files, ".DS_Store": "x", "__MACOSX/._a.jpg": "x", f"{folder}/._a.jpg": "x"}.items():
        write(tmp_path / name, text)
    dataset = read_dataset(tmp_path)
    assert (dataset.format, dataset.images["id"].tolist(), boxes_of(dataset)) == (format, ["a", "b"], PLANTS)
    assert not [fault for fault in dataset.faults if fault.severity == "error"]


def test_images_of_one_name_go_to_the_labels_of_their_own_part(tmp_path):
    for part, plants in (("train", BBOXES[:1]), ("val", BBOXES[1:])):
        two_images(tmp_path / "images" / f"{part}2017")
        write(tmp_path / "annotations" / f"instances_{part}2017.json", coco(plants))
    dataset = read_dataset(tmp_path)
    assert dataset.boxes["image"].tolist() == ["images/train2017/a.jpg", "images/val2017/a.jpg"]
    assert dataset.images["given"].tolist() == ["train", "train", "val", "val"]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("labelled_upright", [True, False])
def test_boxes_land_on_their_plants_under_exif_rotation(tmp_path, orientation, labelled_upright):
    stored = Image.new("RGB", (200, 100))
    stored.paste((0, 255, 0), (16, 8, 64, 40))
    stored.getexif()[274] = orientation
    stored.save(tmp_path / "a.jpg", exif=stored.getexif(), quality=98)
    upright = ImageOps.exif_transpose(stored)
    xmin, ymin, xmax, ymax = (seen := upright if labelled_upright else stored).getbbox()
    write(tmp_path / "coco.json", coco([{"bbox": [xmin, ymin, xmax - xmin, ymax - ymin]}], ["a.jpg"], seen.size))
    assert boxes_of(read_dataset(tmp_path)) == [("maïs", *upright.getbbox())]
    assert np.abs(read_color(tmp_path, "a.jpg").astype(int) - np.asarray(upright)).mean() < 3


def test_all_faults_are_found_in_one_pass(tmp_path):
    two_images(tmp_path)
    write(tmp_path / "pointer.jpg", "version https://git-lfs.github.com/spec/v1")
    write(tmp_path / "cut.jpg", (tmp_path / "a.jpg").read_bytes()[:900])
    picture(tmp_path / "small.jpg", (100, 50))
    plants = [
        {"bbox": [190, 90, 12, 12]},
        {"bbox": [5, 5, 9, 9], "iscrowd": 1},
        {"bbox": [40, 5, -28, 9]},
        {"bbox": [500, 5, 9, 9]},
        {"bbox": [1, 1, 5, 5], "category_id": 9},
        {"bbox": [1, 1, float("nan"), 5]},
        {},
    ]
    write(tmp_path / "c.json", coco(plants, ["a.jpg", "b.jpg", "gone.jpg", "pointer.jpg", "cut.jpg", "small.jpg"]))
    said = command("inspect", tmp_path, status=2).out
    for cause in [
        "1 box(es) reached over the edge and were clipped",
        "c.json, annotation 2: xmax (12) is not greater than xmin (40). Fix or remove the box.",
        "annotation 3: the box (500, 5, 509, 14) lies mostly outside",
        "annotation 4: cannot be understood (category_id 9 is not listed)",
        "annotation 5: a coordinate is not a number",
        "annotation 6: 'bbox' is missing",
        "gone.jpg is missing",
        "pointer.jpg: this is a Git LFS pointer",
        "cut.jpg: the image is cut off",
        "small.jpg is 100×50, but was labelled at 200×100",
    ]:
        assert cause in said
    assert read_dataset(tmp_path).boxes[[*BOX, "crowd"]].to_numpy().tolist() == [
        [5, 5, 14, 14, True],
        [190, 90, 200, 100, False],
    ]
    assert "data.skip_faulty" in command("run", "experiment=detection", f"data.root={tmp_path}", status=2).err


@pytest.mark.parametrize(
    ("line", "cause"), [("5 .5 .5 .1 .1", "class 5"), ("0 50 50 10 10", "not pixels"), ("0 .5 .5 .1", "not 3")]
)
def test_a_faulty_yolo_line_is_named(tmp_path, line, cause):
    two_images(tmp_path)
    write(tmp_path / "a.txt", YOLO + line)
    write(tmp_path / "classes.txt", "maïs\nweed")
    with pytest.raises(InputError, match=f"a.txt, line 3.*{cause}"):
        read_dataset(tmp_path).refuse_errors()


def test_an_infinite_image_size_is_a_fault(tmp_path):
    two_images(tmp_path)
    write(tmp_path / "c.json", coco([], size=(float("inf"), 100)))
    with pytest.raises(InputError, match=r"c\.json, image 0: cannot be understood"):
        read_dataset(tmp_path)


def test_oppd_reads_the_same_nested_flattened_and_as_supervisely(tmp_path, trays):
    shutil.copytree(trays, tmp_path / "nested" / "OPPD-master-DATA-images_full-ALOMY")
    shutil.copytree(trays / "DATA/images_full", tmp_path / "flat")
    write(tmp_path / "flat/train_0.json", "[]")
    simulate_trays(tmp_path / "ninja", species=3, images=3, scale=0.1, plants=8, layout="supervisely")
    published = read_dataset(trays)
    assert published.images["tray"].nunique() == 9
    assert not any(name.endswith(" ") for name in published.classes)
    for copy in map(read_dataset, (tmp_path / "nested", tmp_path / "flat", tmp_path / "ninja")):
        columns = ["id", "tray", "time", "species", "digest"]
        assert copy.images[columns].equals(published.images[columns])
        assert sorted(boxes_of(copy)) == sorted(boxes_of(published))


@needs_real_data
@pytest.mark.parametrize(
    ("folder", "format", "images", "boxes", "classes"),
    [
        ("oppd", "oppd", 2, 17, 2),
        ("soy", "coco", 330, 5014, 3),
        ("weeds-yolo", "yolo", 60, None, 2),
        ("sesame-darknet", "yolo", 20, None, 2),
        ("seedlings", "folders", 4027, 0, 12),
        ("komatsuna", "frames", 300, 0, 5),
    ],
)
def test_the_real_datasets_read_with_the_right_counts(folder, format, images, boxes, classes):
    if boxes is None:
        files = [path for path in (REAL / folder).rglob("*.txt") if path.name != "classes.txt"]
        boxes = sum(len(path.read_text().split()) // 5 for path in files)
    found = command("inspect", REAL / folder, "--json").json
    assert (found["format"], found["images"], found["boxes"], len(found["classes"])) == (format, images, boxes, classes)


@pytest.mark.parametrize(("name", "value"), [("species", 0), ("species", 9), ("layout", "coco")])
def test_trays_that_cannot_be_simulated_are_refused_before_anything_is_written(tmp_path, name, value):
    with pytest.raises(InputError, match=f"{name}={value}"):
        simulate_trays(tmp_path / "trays", **{name: value})
    assert not (tmp_path / "trays").exists()


def test_a_sheet_of_boxes_can_list_a_bare_image_but_not_one_label_in_two_spellings(tmp_path):
    for name in "ab":
        picture(tmp_path / f"{name}.png")
    rows = "path,label,xmin,ymin,xmax,ymax\na.png,soy,1,2,11,12\nb.png,,,,,\n"
    dataset = read_dataset(write(tmp_path / "labels.csv", rows))
    assert (sorted(dataset.images["image"]), dataset.boxes["image"].tolist()) == (["a.png", "b.png"], ["a.png"])
    with pytest.raises(InputError, match="row 4: label 'Soy' is spelled 'soy' further up"):
        read_dataset(write(tmp_path / "labels.csv", rows + "a.png,Soy,20,2,31,12\n"))
