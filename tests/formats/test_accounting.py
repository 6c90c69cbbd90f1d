"""Every file is used or named, and a dataset's own description outranks the look of its folders."""

import os
import random
import shutil
import sys
from pathlib import Path

import pytest

import plantbench
from plantbench import InputError, Reading, read_dataset
from tests.formats import layouts
from tests.formats.layouts import YOLO_LINE, coco, files, images, sheet_of_boxes, voc
from tests.tools import class_folders, command, write

ABC = ["a.png", "b.png", "c.png"]
IN_IMAGES = [f"images/{name}" for name in ABC]
VIA = {"a.png1": {"filename": "a.png", "regions": [{"shape_attributes": {"name": "rect"}}]}}


def dataset(image_names, texts):
    images(Path("data"), *image_names)
    return files(Path("data"), texts)


def yolo_labels(folder, stems="abc"):
    return {f"{folder}/{stem}.txt": YOLO_LINE for stem in stems}


READ = {
    "Label Studio's YOLO export": (
        IN_IMAGES,
        {"classes.txt": "weed"} | yolo_labels("labels", ["1a2b3c4d-a", "5e6f7a8b-b", "9c0d1e2f__c"]),
        {"images": 3, "boxes": 3},
    ),
    "Darknet's JPEGImages": (
        [f"JPEGImages/{name}" for name in ABC],
        {"obj.names": "weed"} | yolo_labels("labels"),
        {"images": 3, "boxes": 3},
    ),
    "image_path": (
        IN_IMAGES,
        {"train.csv": sheet_of_boxes(IN_IMAGES, "image_path,xmin,ymin,xmax,ymax,label")},
        {"images": 3, "classes": {"weed": 3}},
    ),
    "x1 and y1": (ABC, {"labels.csv": sheet_of_boxes(ABC, "filename,x1,y1,x2,y2,class")}, {"boxes": 3}),
    "a row without a box": (
        ABC[:2],
        {"labels.csv": sheet_of_boxes(ABC[:1]) + "b.png,,,,,\n"},
        {"images": 2, "boxes": 1, "images_without_plants": 1},
    ),
    "numbers beside names": (
        IN_IMAGES,
        {"labels/labels.csv": "Filename,Label,Species\na.png,0,Thistle\nb.png,1,Dock\nc.png,0,Thistle"},
        {"classes": {"Thistle": 2, "Dock": 1}},
    ),
    "Kaggle's ids": (
        [f"train_images/{name}" for name in ("a.1.png", "b.png", "c.png")] + ["test_images/d.png"],
        {"train.csv": "image_id,label\na.1,rust\nb,scab\nc,rust", "sample_submission.csv": "image_id,label\nd,rust"},
        {"classes": {"rust": 2, "scab": 1}},
    ),
    "a sheet in each part": (
        ["train/a.png", "valid/a.png"],
        {f"{part}/_annotations.csv": sheet_of_boxes(["a.png"]) for part in ("train", "valid")},
        {"parts": {"train": 1, "val": 1}, "boxes": 2},
    ),
    "drawn copies": (
        [f"{folder}/{name}" for folder in ("JPEGImages", "AnnotationsVisualization") for name in ABC],
        {f"Annotations/{name[0]}.xml": voc(name) for name in ABC},
        {"images": 3, "boxes": 3},
    ),
    "Validate": (
        [f"{part}/{kind}/{part}{kind}.png" for part in ("Train", "Validate", "Test") for kind in ("crop", "weed")],
        {},
        {"classes": {"crop": 3, "weed": 3}, "parts": {"train": 2, "val": 2, "test": 2}},
    ),
    "parts below the classes": (
        [f"{kind}/{part}/{part}{kind}.png" for part in ("train", "test") for kind in ("crop", "weed")],
        {},
        {"classes": {"crop": 2, "weed": 2}, "parts": {"train": 2, "test": 2}},
    ),
    "a folder for each plant": (
        [f"{kind}/plant{n}/{kind}{n}.png" for n in (1, 2) for kind in ("crop", "weed")],
        {},
        {"classes": {"crop": 2, "weed": 2}},
    ),
    "lists with one stem in two folders": (
        ["images/north/1.png", "images/south/1.png", "images/south/2.png"],
        {
            "data.yaml": "train: train.txt\nval: val.txt\nnames: [weed]",
            "train.txt": "./images/north/1.png",
            "val.txt": "./images/south/1.png\n./images/south/2.png",
        }
        | yolo_labels("labels/north", "1")
        | yolo_labels("labels/south", "12"),
        {"parts": {"train": 1, "val": 2}},
    ),
    "pictures that data.yaml does not name": (
        ["train/images/a.png", "valid/images/b.png", "runs/detect/train/train_batch0.jpg"],
        {"data.yaml": "train: ../train/images\nval: /home/someone/valid/images\nnames: [weed]"}
        | yolo_labels("train/labels", "a")
        | yolo_labels("valid/labels", "b"),
        {"images": 2, "parts": {"train": 1, "val": 1}},
    ),
    "lists beside COCO": (
        ABC,
        {"coco.json": coco(ABC), "splits/train.txt": "a\nb\n", "splits/test.txt": "c.png\n"},
        {"parts": {"train": 2, "test": 1}},
    ),
    "groups beside COCO": (
        ABC,
        {"coco.json": coco(ABC), "meta.csv": "Image,Plot\na.png,1\nb.png,1\nc.png,2"},
        {"groups": 2},
    ),
    "the same labels in two formats": (
        ABC,
        {"coco.json": coco(ABC)} | {f"{name[0]}.xml": voc(name) for name in ABC},
        {"format": "coco", "boxes": 3},
    ),
    "unrelated files beside class folders": (
        [f"{kind}/{kind}{n}.png" for n in range(4) for kind in ("crop", "weed")],
        {
            "notes.csv": "bild;anmerkung\ncrop1.png;trüb".encode("cp1252"),
            "config.json": {"images": "all", "categories": 2},
            "md5sums.txt": "".join(f"{'0' * 32}  crop/crop{n}.png\n" for n in range(4)),
        },
        {"format": "folders", "unused": ["config.json", "md5sums.txt", "notes.csv"]},
    ),
}


@pytest.mark.parametrize("case", READ)
def test_a_published_layout_is_read_without_a_fault(case):
    image_names, texts, wanted = READ[case]
    found = command("inspect", dataset(image_names, texts), "--json").json
    assert {key: found[key] for key in [*wanted, "faults"]} == wanted | {"faults": []}


REFUSED = {
    "via_region_data.json: it holds VIA": (["train/a.png"], {"train/via_region_data.json": VIA}),
    "a.json: it holds Create ML": (
        ["crop/a.png", "weed/b.png"],
        {"a.json": [{"image": "a.png", "annotations": [{"coordinates": {}}]}]},
    ),
    "it holds CVAT for video": (IN_IMAGES, {"annotations.xml": '<annotations><track id="0"/></annotations>'}),
    "a.txt: it holds KITTI": (IN_IMAGES, {"label_2/a.txt": "weed" + " 0.0" * 14}),
    "a.txt: it holds DOTA": (IN_IMAGES, {"labelTxt/a.txt": "1 1 9 1 9 9 1 9 weed 0"}),
    "a.tfrecord: it holds TFRecord": (IN_IMAGES, {"a.tfrecord": b"\0"}),
    "annotations.csv: it may hold labels": (
        IN_IMAGES,
        {"annotations.csv": sheet_of_boxes(IN_IMAGES).partition("\n")[2], "classes.csv": "weed,0"},
    ),
    "As a sheet: the file is not UTF-8": (IN_IMAGES, {"train.csv": "image,label\na.png,maïs".encode("cp1252")}),
    "A folder called images, masks is not a class": ([*IN_IMAGES, "masks/a.png"], {}),
    "Either east, west or crop, weed below them": (
        [f"{site}/{kind}/{site}{kind}.png" for site in ("east", "west") for kind in ("crop", "weed")],
        {},
    ),
    "holdout/: the folder lies beside train": (["train/crop/a.png", "train/weed/b.png", "holdout/c.png"], {}),
    "labels/valid/*.txt": (
        ["images/train/a.png", "images/val/b.png", "images/val/c.png"],
        yolo_labels("labels/train", "a") | yolo_labels("labels/valid", "bc"),
    ),
    "b.xml: it holds Pascal VOC labels, and was not read": (ABC, {"other.json": coco(ABC[:1]), "b.xml": voc("b.png")}),
    "boxes in a form that is not read": (
        ABC,
        {"labels.csv": "path,x,y,w,h,label\na.png,1,1,5,5,weed"},
    ),
    "data.yaml: `names` must be a list": (ABC, {"data.yaml": "names: {weed: 0}"} | yolo_labels(".")),
    "there are no images at val: images/valid": (
        ["images/train/a.png", "images/other/b.png"],
        {"data.yaml": "train: images/train\nval: images/valid\nnames: [weed]"} | yolo_labels("labels/train", "a"),
    ),
    "ann.json: the coordinates are fractions": (ABC, {"ann.json": coco(ABC, bbox=[0.1, 0.125, 0.2, 0.375])}),
    "a bbox is x, y, width and height": (ABC, {"ann.json": coco(ABC, bbox=[10, 10, 20, 30, 0.4])}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_could_change_the_result_is_refused_by_name(cause):
    said = command("inspect", dataset(*REFUSED[cause]), status=2)
    assert cause in said.out + said.err


def test_images_whose_labels_went_astray_are_skipped_and_never_count_as_empty():
    root = dataset(IN_IMAGES, yolo_labels("labels", "ab") | yolo_labels("elsewhere", "c"))
    assert read_dataset(root).images["id"].tolist() == ["a", "b"]


def test_the_file_that_is_given_outranks_all_others():
    root = dataset(ABC, {"other.json": coco(ABC[:1]), "b.xml": voc("b.png", [(1, 1, 9, 9), (20, 1, 29, 9)])})
    found = command("inspect", root / "b.xml", "--json").json
    assert (found["format"], found["images"], found["boxes"]) == ("voc", 1, 2)

    shutil.rmtree(root)
    dataset(IN_IMAGES, {f"annotations/{kind}_train.json": coco(ABC) for kind in ("instances", "person_keypoints")})
    found = command("inspect", root / "annotations/instances_train.json", "--json").json
    assert (found["images"], found["boxes"], found["unused"]) == (3, 3, ["annotations/person_keypoints_train.json"])


def test_naming_the_format_settles_a_doubt_about_folders():
    root = dataset([f"{kind}/{side}/{kind}{side}.png" for side in ("top", "side") for kind in ("crop", "weed")], {})
    assert read_dataset(root, Reading("folders")).classes == ["crop", "weed"]


def test_a_note_is_shown_but_is_no_fault():
    said = command("inspect", dataset(ABC, {"_annotations.csv": sheet_of_boxes(ABC[:1])})).out
    assert "2 image(s) have no labels and are left out: b.png, c.png" in said
    assert "2 notes" in said and "0 faults" in said


@pytest.mark.parametrize(("blank", "groups"), [(False, 4), (True, 5)])
def test_a_group_column_in_any_case_and_with_a_blank_cell(blank, groups):
    names = [f"i{n}.png" for n in range(12)]
    rows = [f"{name},{'ab'[n // 6]},{'' if blank and n == 0 else n // 3}\n" for n, name in enumerate(names)]
    found = command("inspect", dataset(names, {"labels.csv": "path,label,Plant\n" + "".join(rows)}), "--json").json
    assert found["groups"] == groups
    assert any("1 of 12 images, which have no plant" in note for note in found["notes"]) == blank


def test_a_chosen_column_outranks_our_own_name_and_must_exist():
    root = dataset(ABC[:2], {"list.csv": "Foto,label,Art\na.png,sick,dock\nb.png,sick,rye"})
    chosen = ["--column", "path=Foto", "--column", "label=Art"]
    assert command("inspect", root, *chosen, "--json").json["classes"] == {"dock": 1, "rye": 1}
    assert "group=Topf fits no sheet" in command("inspect", root, *chosen, "--column", "group=Topf", status=2).err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such names")
def test_a_name_that_is_not_utf8_is_a_named_fault():
    root = class_folders(Path("data"), each=2)
    shutil.copy(root / "red/0_0.png", os.fsdecode(b"data/red/ma\xefs.png"))
    (fault,) = command("inspect", root, "--json", status=2).json["faults"]
    assert (fault["file"], "not UTF-8" in fault["message"]) == ("red/ma\\xefs.png", True)


def test_our_own_results_inside_a_dataset_are_no_part_of_it(runs):
    root = class_folders(Path("data"), each=3)
    before = plantbench.inspect(root)
    plantbench.predict(runs["detection"], root, root / "out")
    shutil.copytree(runs["species"].path, root / "runs/first")
    assert plantbench.inspect(root, root / "page.html") == plantbench.inspect(root) == before


def test_no_message_is_cut_off_within_a_word():
    root = dataset(ABC, {"labels.csv": "path,label,split\na.png,weed," + "germination " * 60})
    words = command("inspect", root, status=2).err.partition("'")[2].partition("'")[0].split()
    assert set(words) == {"germination", "[...]"}


def result_of(root):
    found = read_dataset(root)
    labels = found.images.filter(["id", "label"]).fillna("").to_numpy().tolist()
    return found, (labels, found.boxes is not None and found.boxes.drop(columns="image").to_numpy().tolist())


def disturb(root, label_files, chance):
    """Move, rename or add files and folders, as happens when datasets are passed around. Returns what was touched."""
    file = root / chance.choice(label_files) if label_files else None
    moves = []
    if file:
        moves = [
            (file, root / "misc" / file.name),
            (file, root / file.name),
            (file, file.with_name(f"copy of {file.name}")),
            (file, file.with_name(f"{file.name}.bak")),
            (file, root / "misc" / f"export{file.suffix}"),
        ]
        if file.parent != root:
            moves += [(file.parent, file.parent.with_name(name)) for name in ("old", f"{file.parent.name}_v2")]
    new = "south9.png"
    additions = [
        {"extra/south9.xml": voc(new)},
        {"extra/south9.txt": YOLO_LINE},
        {"extra/more.json": coco([new])},
        {"extra/south9.json": layouts.labelme(new)},
        {"extra/via.json": {"south9.png1": VIA["a.png1"] | {"filename": new}}},
        {"README.txt": "Collected in 2022.", "config.json": {"seed": 1}},
    ]
    step = chance.choice([*moves, *additions])
    if isinstance(step, dict):
        files(root, step)
        if len(step) == 1:
            images(root, f"extra/{new}")
        return [Path(name) for name in step]
    if step[0] != step[1]:
        step[1].parent.mkdir(exist_ok=True)
        step[0].rename(step[1])
    return [path.relative_to(root) for path in step]


FORMATS = ["coco", "voc", "yolo", "labelme", "label_studio", "cvat", "supervisely", "oppd", "csv", "folders"]


@pytest.mark.parametrize("format", [*FORMATS, "timelapse", "frames"])
def test_a_disturbed_dataset_reads_as_the_clean_one_or_names_a_fault(format):
    write_clean = layouts.write_dataset if format in FORMATS else layouts.write_time_lapse
    label_files = write_clean(Path("clean"), format)
    found, clean = result_of(Path("clean"))
    assert (found.format, found.errors, len(clean[0])) == (format, [], 6)
    faults = 0
    for seed in range(30):
        root = shutil.copytree("clean", Path(f"disturbed{seed}"))
        touched = disturb(root, label_files, random.Random(seed))
        try:
            found, result = result_of(root)
            found.refuse_errors()
        except InputError as error:
            faults += 1
            names = {*(path.stem for path in touched), *(folder for path in touched for folder in path.parts[:-1])}
            assert any(name in str(error) for name in names), (seed, touched, error)
            continue
        is_added = "south9" in str(result) and all(row in result[0] for row in clean[0])  # in the dataset's format
        assert result == clean or (is_added and len(result[1]) == 7), (seed, touched)
    assert faults


def test_a_file_of_labels_in_no_known_format_is_named():
    root = dataset(ABC, {})
    assert "No labels were found in mine.dat" in command("inspect", write(root / "mine.dat", "?"), status=2).err
