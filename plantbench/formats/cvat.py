"""CVAT's own XML, "CVAT for images 1.1": one file for all the images of a task or a project."""

from xml.etree.ElementTree import Element

from plantbench.formats.labelled import Corners, Gathered, around_ellipse, extent, turned
from plantbench.formats.parts import part_named, part_of, part_of_file
from plantbench.formats.tree import Tree
from plantbench.tables.dataset import Dataset, Reading


def recognises(tree: Tree) -> bool:
    return bool(tree.of_kind("CVAT", ".xml"))


def read(tree: Tree, settings: Reading) -> Dataset:
    found = Gathered(tree)
    for file in tree.of_kind("CVAT", ".xml"):
        with found.reading(file):
            for entry in tree.xml(file).findall("image"):
                with found.reading(file, f"image {entry.get('id')}"):
                    _read_image(found, file, entry)
    return found.dataset("cvat")


def _read_image(found: Gathered, file: str, entry: Element) -> None:
    subset = entry.get("subset", "")  # A project's export has a folder of images for each.
    image = found.tree.image_for(f"{subset}/{entry.attrib['name']}".lstrip("/"), file)
    part = part_named(subset) or part_of_file(file) or part_of(image)
    found.add_image(image, file, (entry.get("width"), entry.get("height")), given=part)
    for number, shape in enumerate(entry, 1):
        place = f"image {entry.get('id')}, shape {number}"
        with found.reading(file, place):
            if shape.tag == "tag":
                found.add_tag(image, file, shape.attrib["label"])
            else:
                found.add_box(image, file, place, shape.attrib["label"], _corners(shape))


def _corners(shape: Element) -> Corners:
    def numbers(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    degrees = float(shape.get("rotation") or 0)
    if shape.tag == "box":
        xmin, ymin, xmax, ymax = numbers("xtl", "ytl", "xbr", "ybr")
        return turned((xmin, ymin, xmax, ymax), degrees)
    if shape.tag == "polygon":
        return extent(point.split(",") for point in shape.attrib["points"].split(";"))
    if shape.tag == "ellipse":
        x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
        return around_ellipse(x, y, radius_x, radius_y, degrees)
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return left, top, left + width, top + height
    raise ValueError(f"a shape of the type {shape.tag} has no area, so it gives no box")
