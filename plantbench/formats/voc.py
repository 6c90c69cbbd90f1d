"""Pascal VOC XML as LabelImg, Roboflow and CVAT save it. Coordinates are taken as written."""

from xml.etree import ElementTree

from plantbench.formats.labelled import Gathered, turned
from plantbench.formats.reading import Unreadable
from plantbench.formats.tree import Tree, folded, stem
from plantbench.tables.dataset import BOX, Dataset, Reading


def recognises(tree: Tree) -> bool:
    return any(tree.kind(name) == "Pascal VOC" for name in tree.label_files(".xml"))


def _text(element: ElementTree.Element, path: str) -> str:
    if not (text := element.findtext(path, "").strip()):
        raise KeyError(path)
    return text


def read(tree: Tree, settings: Reading) -> Dataset:
    found = Gathered(tree)
    for file in tree.label_files(".xml"):
        # A file that is named after an image and is of no known kind is most likely cut off.
        if tree.kind(file) == "Pascal VOC" or (not tree.kind(file) and folded(stem(file)) in tree.by_stem):
            with found.reading(file):
                _read_file(found, file, tree.xml(file))
    return found.dataset("voc")


def _read_file(found: Gathered, file: str, record: ElementTree.Element) -> None:
    if record.tag != "annotation":
        raise ValueError(f"<{record.tag}> is not Pascal VOC")
    try:  # The file's own name is the better guide: <filename> goes stale when images are renamed.
        image = found.tree.image_for(file, file, any_suffix=True)
    except Unreadable:
        image = found.tree.image_for(record.findtext("filename") or file, file)
    found.add_image(image, file, (record.findtext("size/width"), record.findtext("size/height")))
    for number, plant in enumerate(record.findall("object"), 1):
        with found.reading(file, f"object {number}"):
            xmin, ymin, xmax, ymax = (float(_text(plant, f"bndbox/{side}").replace(",", ".")) for side in BOX)
            degrees = float(plant.findtext("attributes/attribute[name='rotation']/value") or 0)  # from CVAT
            corners = turned((xmin, ymin, xmax, ymax), degrees)
            found.add_box(image, file, f"object {number}", _text(plant, "name"), corners)
