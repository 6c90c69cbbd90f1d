"""Pascal VOC XML as LabelImg, Roboflow and CVAT save it. Coordinates are taken as written."""

from xml.etree import ElementTree

from plantbench.formats.labelled import Gathered
from plantbench.formats.tree import Tree, Unreadable, part_named, part_of, read_bytes, stem
from plantbench.tables.dataset import BOX, Dataset, Reading


def recognises(tree: Tree) -> bool:
    return any(b"<annotation" in read_bytes(tree.root, name) for name in tree.ending(".xml"))


def _text(element: ElementTree.Element, path: str) -> str:
    if not (text := element.findtext(path, "").strip()):
        raise KeyError(path)
    return text


def read(tree: Tree, settings: Reading) -> Dataset:
    found = Gathered(tree)
    parts = {
        line.strip().rsplit("/", 1)[-1]: part
        for name in tree.ending(".txt")
        if "imagesets/main/" in name.lower() and "_" not in stem(name) and (part := part_named(stem(name)))
        for line in tree.text(name).splitlines()
    }
    for file in tree.ending(".xml"):
        with found.reading(file):
            record = ElementTree.fromstring(read_bytes(tree.root, file))
            if record.tag != "annotation":
                raise ValueError(f"<{record.tag}> is not Pascal VOC; export as Pascal VOC, COCO or YOLO")
            try:  # the file's own name is the better guide: <filename> goes stale when images are renamed
                image = tree.image_for(file, file, any_suffix=True)
            except Unreadable:
                image = tree.image_for(record.findtext("filename") or file, file)
            found.add_image(
                image,
                file,
                given=parts.get(stem(file)) or part_of(image),
                stated_width=int(float(record.findtext("size/width") or 0)),
                stated_height=int(float(record.findtext("size/height") or 0)),
            )
            for number, plant in enumerate(record.findall("object"), 1):
                with found.reading(file, f"object {number}"):
                    corners = [_text(plant, f"bndbox/{side}").replace(",", ".") for side in BOX]
                    found.add_box(image, file, f"object {number}", _text(plant, "name"), corners)
    return found.dataset("voc")
