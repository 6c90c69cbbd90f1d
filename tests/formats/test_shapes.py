"""The shapes that annotation tools save, each with a box that was worked out from its definition."""

import base64
import io
import zlib
from pathlib import Path

import pytest
from PIL import Image

from plantbench import InputError, read_dataset
from plantbench.tables.dataset import BOX
from tests.formats.layouts import YOLO_LINE, coco, cvat, files, images, labelme, region, supervisely, task, voc
from tests.tools import command


def bitmap(width, height):
    Image.new("1", (width, height), 1).save(buffer := io.BytesIO(), "PNG")
    return base64.b64encode(zlib.compress(buffer.getvalue())).decode()


def in_labelme(kind, points):
    return {"a.json": labelme("a.png", {"shape_type": kind, "points": points})}


def in_label_studio(kind, **value):
    return {"project.json": [task("/data/local-files/?d=my%20photos/a.png", region(kind, **value))]}


def in_cvat(shape):
    return {"annotations.xml": cvat(["a.png"], shape.replace(" ", ' label="weed" ', 1))}


ROTATION = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
SHAPES = {
    "LabelMe rectangle, drawn backwards": (in_labelme("rectangle", [[30, 40], [10, 10]]), (10, 10, 30, 40)),
    "LabelMe polygon": (in_labelme("polygon", [[10, 20], [30, 10], [25, 40]]), (10, 10, 30, 40)),
    "LabelMe circle": (in_labelme("circle", [[50, 40], [53, 44]]), (45, 35, 55, 45)),
    "LabelMe mask": (in_labelme("mask", [[10, 10], [29, 39]]), (10, 10, 30, 40)),
    "LabelMe group": (
        {
            "a.json": labelme(
                "a.png",
                {"points": [[10, 10], [15, 12], [12, 15]], "group_id": 1},
                {"points": [[30, 40], [25, 30], [22, 35]], "group_id": 1},
            )
        },
        (10, 10, 30, 40),
    ),
    "Label Studio rectangle": (in_label_studio("rectanglelabels"), (10, 10, 30, 40)),
    "Label Studio rectangle, turned about its corner": (
        in_label_studio("rectanglelabels", x=50, y=25, width=20, height=12.5, rotation=90),
        (40, 20, 50, 40),
    ),
    "Label Studio polygon": (
        in_label_studio("polygonlabels", points=[[10, 25], [30, 12.5], [20, 50]]),
        (10, 10, 30, 40),
    ),
    "Label Studio ellipse": (in_label_studio("ellipselabels", x=50, y=50, radiusX=10, radiusY=25), (40, 20, 60, 60)),
    "CVAT box, turned about its centre": (
        in_cvat('<box xtl="20" ytl="35" xbr="80" ybr="45" rotation="90"/>'),
        (45, 10, 55, 70),
    ),
    "CVAT polygon": (in_cvat('<polygon points="10,20;30,10;25,40"/>'), (10, 10, 30, 40)),
    "CVAT ellipse": (in_cvat('<ellipse cx="50" cy="40" rx="20" ry="5" rotation="90"/>'), (45, 20, 55, 60)),
    "CVAT mask": (in_cvat('<mask rle="0, 600" left="10" top="10" width="20" height="30"/>'), (10, 10, 30, 40)),
    "CVAT's COCO, turned": (
        {"a.json": coco(["a.png"], bbox=[20, 35, 60, 10], attributes={"occluded": False, "rotation": 90.0})},
        (45, 10, 55, 70),
    ),
    "CVAT's COCO, a mask that is marked as a crowd": (
        {"a.json": coco(["a.png"], iscrowd=1, segmentation={"counts": [8000]}, attributes={"occluded": False})},
        (10, 10, 30, 40),
    ),
    "CVAT's VOC, turned": ({"a.xml": voc("a.png", [(20, 35, 80, 45)], ROTATION)}, (45, 10, 55, 70)),
    "Supervisely's inclusive corners": (
        {"ann/a.png.json": supervisely({"geometryType": "rectangle", "points": {"exterior": [[0, 0], [99, 79]]}})},
        (0, 0, 100, 80),
    ),
    "Supervisely bitmap": (
        {
            "ann/a.png.json": supervisely(
                {"geometryType": "bitmap", "bitmap": {"data": bitmap(20, 30), "origin": [10, 10]}}
            )
        },
        (10, 10, 30, 40),
    ),
    "YOLO pose": (
        {"a.txt": "0 0.5 0.5625 0.2 0.375 0.5 0.7", "data.yaml": "kpt_shape: [1, 2]\nnames: [weed]"},
        (40, 30, 60, 60),
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_box_around_it(tmp_path, shape):
    texts, box = SHAPES[shape]
    images(tmp_path, "a.png")
    dataset = read_dataset(files(tmp_path, texts))
    assert (dataset.errors, dataset.boxes[["label", *BOX, "crowd"]].to_numpy().tolist()) == (
        [],
        [["weed", *box, False]],
    )


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (in_labelme("point", [[5, 5]]), "a.json, shape 1.*a point has no area"),
        (in_cvat('<polyline points="1,1;5,5"/>'), "shape 1.*polyline has no area"),
        (in_label_studio("brushlabels", rle=[1]), "region 1.*brushlabels region gives no box"),
        ({"p.json": [task("a.png") | {"annotations": [{"result": []}] * 2}]}, "task 1: it has 2 annotations"),
    ],
)
def test_what_gives_no_box_is_named(tmp_path, texts, cause):
    images(tmp_path, "a.png")
    with pytest.raises(InputError, match=cause):
        read_dataset(files(tmp_path, texts)).refuse_errors()


def test_label_studio_tasks_that_nobody_labelled_are_not_taken_for_empty(tmp_path):
    images(tmp_path, "a.png", "b.png", "c.png", "d.png")
    tasks = [
        task("s3://bucket/a.png"),
        task("b.png") | {"annotations": [{"result": []}]},
        task("c.png") | {"annotations": [], "predictions": [{"result": [region()]}]},
        task("d.png") | {"annotations": [{"result": [], "was_cancelled": True}]},
    ]
    dataset = read_dataset(files(tmp_path, {"project.json": tasks}))
    assert (dataset.images["id"].tolist(), len(dataset.boxes), dataset.unlabelled) == (
        ["a", "b"],
        1,
        ["c.png", "d.png"],
    )


@pytest.mark.parametrize(
    "texts",
    [
        {"p.json": [task("a.png", {"type": "choices", "value": {"choices": ["dock"]}})]},
        {"annotations.xml": cvat(["a.png"], '<tag label="dock"/>')},
        {"a.json": labelme("a.png", flags={"dock": True, "rye": False}) | {"shapes": []}},
    ],
)
def test_tags_of_whole_images_are_classes(tmp_path, texts):
    images(tmp_path, "a.png")
    dataset = read_dataset(files(tmp_path, texts))
    assert (dataset.boxes, dataset.classes) == (None, ["dock"])


def test_a_cvat_project_keeps_its_subsets(tmp_path):
    images(tmp_path, "images/Train/a.png", "images/Validation/a.png")
    both = cvat(["a.png"], attributes='subset="Train"')[: -len("</annotations>")]
    both += cvat(["a.png"], attributes='subset="Validation"').partition("</version>")[2]
    found = read_dataset(files(tmp_path, {"annotations.xml": both})).images
    assert found[["image", "given"]].to_numpy().tolist() == [
        ["images/Train/a.png", "train"],
        ["images/Validation/a.png", "val"],
    ]


def turned_image(orientation):
    image = Image.new("RGB", (100, 80))
    image.getexif()[274] = orientation
    image.save("a.jpg", exif=image.getexif())


def test_a_sheets_stated_size_shows_that_its_boxes_ignore_an_exif_turn():
    turned_image(6)
    files(Path(), {"labels.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,80,weed,10,10,30,40"})
    assert read_dataset(".").boxes[BOX].to_numpy().tolist() == [[40, 10, 70, 30]]


@pytest.mark.parametrize(
    ("orientation", "texts", "is_noted"),
    [(3, {"a.xml": voc("a.jpg")}, True), (6, {"a.txt": YOLO_LINE}, True), (6, {"a.xml": voc("a.jpg")}, False)],
)
def test_an_exif_turn_that_the_labels_cannot_settle_is_noted(orientation, texts, is_noted):
    turned_image(orientation)
    assert ("EXIF turn (a.jpg)" in command("inspect", files(Path(), texts)).out) == is_noted
