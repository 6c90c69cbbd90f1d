"""Label Studio's JSON export: a list of tasks, whose coordinates are percentages of the image."""

from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from plantbench.formats.labelled import Corners, Gathered, around_ellipse, extent, turned
from plantbench.formats.parts import part_of, part_of_file
from plantbench.formats.tree import IMAGES, Tree
from plantbench.tables.dataset import Dataset, Fault, Reading

_SHAPES = ("rectangle", "polygon", "ellipse")
_REMARKS = ("textarea", "rating", "number", "relation", "datetime")


def recognises(tree: Tree) -> bool:
    return bool(tree.of_kind("Label Studio", ".json"))


def read(tree: Tree, settings: Reading) -> Dataset:
    found = Gathered(tree)
    for file in tree.of_kind("Label Studio", ".json"):
        with found.reading(file):
            tasks = tree.json(file)
            for number, task in enumerate(tasks if isinstance(tasks, list) else [tasks], 1):
                place = f"task {task.get('id', number)}"
                with found.reading(file, place):
                    _read_task(found, file, place, task)
    return found.dataset("label_studio")


def _read_task(found: Gathered, file: str, place: str, task: dict[str, Any]) -> None:
    """A model's `predictions` are not labels, and a task that was skipped or never opened has none."""
    annotations = [each for each in task["annotations"] if not each.get("was_cancelled")]
    accepted = [each for each in annotations if each.get("ground_truth")] or annotations
    if not accepted:
        return
    if len(accepted) > 1:
        message = f"it has {len(accepted)} annotations. Keep one, or mark one as the ground truth."
        found.faults.append(Fault(file, message, place))
        return
    image, results = found.tree.image_for(_image_path(task["data"]), file), accepted[0]["result"]
    sizes = [(each["original_width"], each["original_height"]) for each in results if "original_width" in each]
    found.add_image(image, file, sizes[0] if sizes else (0, 0), given=part_of_file(file) or part_of(image))

    # A region's outline and its class may be separate results with one id.
    classes = {each.get("id"): _classes(each) for each in results if each["type"] == "labels"}
    regions = {each.get("id") for each in results if each["type"].removesuffix("labels") in _SHAPES} - {None}
    for number, result in enumerate(results, 1):
        with found.reading(file, f"{place}, region {number}"):
            kind = result["type"].removesuffix("labels")
            if kind in _SHAPES:
                names = _classes(result) or classes.get(result.get("id")) or [result["from_name"]]
                if len(names) > 1:
                    raise ValueError(f"it has several classes: {', '.join(names)}")
                found.add_box(image, file, f"{place}, region {number}", names[0], _corners(kind, result))
            elif kind == "choices" and result.get("id") not in regions:
                for choice in result["value"]["choices"]:
                    found.add_tag(image, file, choice)
            elif result["type"] not in ("labels", "choices", *_REMARKS):
                raise ValueError(f"a {result['type']} region gives no box; draw rectangles, polygons or ellipses")


def _image_path(data: dict[str, Any]) -> str:
    """Local storage gives /data/local-files/?d=PATH, and uploads and buckets a plain address."""
    for value in data.values():
        address = urlsplit(str(value))
        path = parse_qs(address.query.replace("+", "%2B")).get("d", [unquote(address.path)])[0]
        if path.lower().endswith(IMAGES):
            return path.lstrip("/")
    raise ValueError("its data names no image")


def _classes(result: dict[str, Any]) -> list[str]:
    return result["value"].get(result["type"], []) if result["type"].endswith("labels") else []


def _corners(kind: str, result: dict[str, Any]) -> Corners:
    value = result["value"]

    def pixels(x: float, y: float) -> tuple[float, float]:
        width, height = float(result["original_width"]), float(result["original_height"])
        return round(float(x) * width / 100, 6), round(float(y) * height / 100, 6)

    if kind == "polygon":
        return extent(pixels(x, y) for x, y in value["points"])
    (x, y), degrees = pixels(value["x"], value["y"]), float(value.get("rotation") or 0)
    if kind == "ellipse":
        return around_ellipse(x, y, *pixels(value["radiusX"], value["radiusY"]), degrees)
    width, height = pixels(value["width"], value["height"])
    return turned((x, y, x + width, y + height), degrees, about=(x, y))
