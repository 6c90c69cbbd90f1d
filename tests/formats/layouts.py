"""One small dataset, written in each format as its tool saves it."""

import json

from tests.tools import picture, write

BOX = (10, 10, 30, 40)  # of the one weed in each 100×80 image
YOLO_LINE = "0 0.2 0.3125 0.2 0.375\n"


def images(root, *names):
    for name in names:
        picture(root / name, (100, 80))


def files(root, texts):
    for name, text in texts.items():
        write(root / name, text if isinstance(text, str | bytes) else json.dumps(text))
    return root


def coco(names, **annotation):
    return {
        "images": [{"id": n, "file_name": name, "width": 100, "height": 80} for n, name in enumerate(names)],
        "categories": [{"id": 1, "name": "weed"}],
        "annotations": [
            {"id": n, "image_id": n, "category_id": 1, "bbox": [10, 10, 20, 30], **annotation}
            for n in range(len(names))
        ],
    }


def voc(name, boxes=(BOX,), extra=""):
    sides = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    objects = "".join(f"<object><name>weed</name>{sides.format(*box)}{extra}</object>" for box in boxes)
    size = "<size><width>100</width><height>80</height></size>"
    return f"<annotation><filename>{name}</filename>{size}{objects}</annotation>"


def labelme(name, *shapes, **extra):
    shapes = shapes or [{"shape_type": "rectangle", "points": [[30, 40], [10, 10]]}]
    shapes = [{"label": "weed", "group_id": None, **shape} for shape in shapes]
    return {"shapes": shapes, "imagePath": name, "imageWidth": 100, "imageHeight": 80, **extra}


def region(kind="rectanglelabels", **value):
    value = value or {"x": 10, "y": 12.5, "width": 20, "height": 37.5, "rotation": 0}
    return {"type": kind, "original_width": 100, "original_height": 80, "value": {kind: ["weed"], **value}}


def task(address, *regions):
    return {"data": {"image": address}, "annotations": [{"result": list(regions or [region()])}]}


def cvat(names, shapes='<box label="weed" xtl="10" ytl="10" xbr="30" ybr="40"/>', attributes=""):
    each = "".join(
        f'<image id="{n}" name="{name}" width="100" height="80" {attributes}>{shapes}</image>'
        for n, name in enumerate(names)
    )
    return f"<annotations><version>1.1</version>{each}</annotations>"


def supervisely(*objects):
    objects = objects or [{"geometryType": "rectangle", "points": {"exterior": [[10, 10], [29, 39]]}}]
    return {"size": {"width": 100, "height": 80}, "tags": [], "objects": [{"classTitle": "weed", **o} for o in objects]}


def oppd(name):
    plant = {"eppo": "weed", "bndbox": dict(zip(["xmin", "ymin", "xmax", "ymax"], BOX, strict=True))}
    return {"filename": name, "trial_id": "T1", "box_id": "Box1", "date": "2017-09-04T07:00:00", "plants": [plant]}


def sheet_of_boxes(names, header="path,xmin,ymin,xmax,ymax,label"):
    return header + "\n" + "".join(f"{name},10,10,30,40,weed\n" for name in names)


def write_dataset(root, format):
    """Six images in two parts. Returns the names of the files that hold labels."""
    parts = {"train": ["north1", "north2", "north3", "north4"], "val": ["south1", "south2"]}
    texts = {}
    for part, stems in parts.items():
        names = [f"{stem}.png" for stem in stems]
        if format == "oppd":
            names = [f"T1_Box1_2017-09-0{stem[-1]}T0{len(part)}.png" for stem in stems]
        folder = {"yolo": f"images/{part}", "supervisely": f"{part}/img"}.get(format, part)
        if format == "folders":
            images(root, *(f"{part}/{('crop', 'weed')[n % 2]}/{name}" for n, name in enumerate(names)))
            continue
        images(root, *(f"{folder}/{name}" for name in names))
        stems = [name.removesuffix(".png") for name in names]
        texts |= {
            "coco": {f"annotations/instances_{part}.json": coco(names)},
            "voc": {f"{part}/{stem}.xml": voc(f"{stem}.png") for stem in stems},
            "yolo": {f"labels/{part}/{stem}.txt": YOLO_LINE for stem in stems},
            "labelme": {f"{part}/{stem}.json": labelme(f"{stem}.png") for stem in stems},
            "label_studio": {f"{part}.json": [task(f"/data/upload/1/0a1b2c3d-{name}") for name in names]},
            "cvat": {f"{part}/annotations.xml": cvat(names)},
            "supervisely": {f"{part}/ann/{name}.json": supervisely() for name in names},
            "oppd": {f"{part}/{stem}.json": oppd(f"{stem}.png") for stem in stems},
            "csv": {f"{part}/_annotations.csv": sheet_of_boxes(names)},
        }[format]
    files(root, texts | ({"data.yaml": "names: [weed]"} if format == "yolo" else {}))
    return list(texts)


def write_time_lapse(root, format):
    """Two pots in three frames. Returns the names of the files that hold labels."""
    times = [f"2022-04-0{day} 09:00" for day in (4, 5, 6)]
    names = [f"color/{time.replace(' ', '_').replace(':', '-')}.png" for time in times]
    images(root, *names)
    boxes = {"A1": "0,0,50,80", "A2": "50,0,100,80"}
    if format == "frames":
        rows = [f"{pot},{t},{name},{box}\n" for pot, box in boxes.items() for t, name in zip(times, names, strict=True)]
        write(root / "frames.csv", "pot,time,color,xmin,ymin,xmax,ymax\n" + "".join(rows))
    else:
        write(root / "pots.csv", "pot,xmin,ymin,xmax,ymax\n" + "".join(f"{pot},{box}\n" for pot, box in boxes.items()))
    stages = "time,stage\n" + "".join(f"{time},{stage}\n" for stage, time in enumerate(times))
    files(root, {f"labels/{pot}.csv": stages for pot in boxes})
    return [f"labels/{pot}.csv" for pot in boxes]
