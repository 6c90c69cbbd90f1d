"""A model's boxes in the forms that annotation tools import, so that a person can correct them."""

import io
import json
import posixpath
import zipfile

import numpy as np
import pandas as pd

from plantbench.phenotyping.boxes import centres, sides
from plantbench.tables.dataset import BOX

ANNOTATION_FILES = ("coco.json", "yolo.zip")


def annotation_files(images: pd.DataFrame, plants: pd.DataFrame, classes: list[str]) -> dict[str, bytes]:
    """The contents of `ANNOTATION_FILES`, with the images in their given order.

    Args:
        images: `image`, `width` and `height`.
        plants: `image`, `species` and the box.
        classes: All species.
    """
    plants = plants.assign(
        image_number=pd.Index(images["image"]).get_indexer(plants["image"]),
        class_number=pd.Index(classes).get_indexer(plants["species"]),
    ).sort_values("image_number", kind="stable")
    return dict(zip(ANNOTATION_FILES, (_coco(images, plants, classes), _yolo(images, plants, classes)), strict=True))


def _coco(images: pd.DataFrame, plants: pd.DataFrame, classes: list[str]) -> bytes:
    boxes = plants[BOX].to_numpy(float)
    columns = (plants["image_number"] + 1, plants["class_number"] + 1, np.c_[boxes[:, :2], sides(boxes)].round(2))
    record = {
        "info": {"description": "Model-labelled by plantbench. No person has checked these boxes."},
        "licenses": [],
        "categories": [{"id": number, "name": name, "supercategory": ""} for number, name in enumerate(classes, 1)],
        "images": [
            {"id": number, "file_name": row.image, "width": int(row.width), "height": int(row.height)}
            for number, row in enumerate(images.itertuples(), 1)
        ],
        "annotations": [
            {"id": number, "image_id": image, "category_id": category, "bbox": box}
            | {"area": round(box[2] * box[3], 2), "segmentation": [], "iscrowd": 0}
            for number, (image, category, box) in enumerate(zip(*(each.tolist() for each in columns), strict=True), 1)
        ],
    }
    return json.dumps(record).encode()


def _yolo(images: pd.DataFrame, plants: pd.DataFrame, classes: list[str]) -> bytes:
    """CVAT finds the label files through obj.data and train.txt. Label Studio wants `labels` and classes.txt."""
    boxes, sizes = plants[BOX].to_numpy(float), images[["width", "height"]].to_numpy(float)[plants["image_number"]]
    fractions = np.c_[centres(boxes) / sizes, sides(boxes) / sizes].tolist()
    lines: dict[str, list[str]] = {name: [] for name in images["image"]}
    for name, number, (x, y, width, height) in zip(plants["image"], plants["class_number"], fractions, strict=True):
        lines[name].append(f"{number} {x:.6f} {y:.6f} {width:.6f} {height:.6f}")
    files = {
        "obj.data": [f"classes = {len(classes)}", "train = data/train.txt", "names = data/obj.names"],
        "obj.names": classes,
        "classes.txt": classes,
        "train.txt": [f"data/labels/{name}" for name in lines],
    }
    stems = pd.Series([posixpath.splitext(name)[0] for name in lines])
    # Two images that differ only in their suffix would share a label file.
    for (name, own), stem, is_shared in zip(lines.items(), stems, stems.duplicated(keep=False), strict=True):
        files[f"labels/{name if is_shared else stem}.txt"] = own
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, own in files.items():
            archive.writestr(zipfile.ZipInfo(name), "".join(f"{line}\n" for line in own), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
