"""Telling annotation formats by their contents, whatever their files are called."""

import re
from pathlib import Path

from plantbench.formats.reading import MAX_FILE_BYTES, Unreadable, read_bytes

#: The kinds that there is a reader for.
READ = ("COCO", "LabelMe", "Label Studio", "Supervisely", "OPPD", "CVAT", "Pascal VOC", "YOLO")

# A file is of the first kind whose marks it has, all of them.
_MARKS: dict[str, list[bytes]] = {
    "COCO": [b'"images"', b'"file_name"'],
    "LabelMe": [b'"shapes"', b'"imagePath"'],
    "Label Studio": [b'"data"', b'"annotations"', b'"result"'],
    "Label Studio JSON-MIN": [b'"annotation_id"', b'"annotator"'],
    "Supervisely": [b'"size"', b'"objects"', b'"tags"'],
    "OPPD": [b'"plants"', b'"trial_id"'],
    "VIA (VGG Image Annotator)": [b"shape_attributes"],
    "Create ML": [b'"annotations"', b'"coordinates"'],
    "Darwin (V7)": [b'"annotations"', b'"bounding_box"', b'"item"'],
    "Labelbox": [b'"data_row"'],
    "VoTT": [b'"asset"', b'"regions"'],
    "Datumaro": [b'"items"', b'"label_id"'],
    "GeoJSON": [b'"FeatureCollection"'],
    "CVAT for video": [b"<annotations", b"<track "],
    "CVAT": [b"<annotations", b"<image "],
    "Pascal VOC": [b"<annotation", b"</annotation>"],
}
_NUMBER = rb"[ \t]+-?[\d.,]+(?:[eE][-+]?\d+)?"
_FIRST_LINES = {
    "DOTA": re.compile(rb"imagesource:|[\d.]+(?:%b){7}[ \t]+[A-Za-z]" % _NUMBER),
    "KITTI": re.compile(rb"[A-Za-z]\S*(?:%b){14}" % _NUMBER),
    "YOLO": re.compile(rb"\d[\d.,]*(?:%b){3,}\s*$" % _NUMBER),
}
_ENDINGS = {".tfrecord": "TFRecord", ".record": "TFRecord", ".mat": "MATLAB", ".shp": "shapefile", ".roi": "ImageJ ROI"}
_FIRST_BYTES = 2**20


def kind_of(root: Path, name: str) -> str | None:
    suffix = Path(name).suffix.lower()
    if suffix in _ENDINGS:
        return _ENDINGS[suffix]
    try:  # The keys of a JSON object come in any order, so all of it is searched.
        data = read_bytes(root, name, MAX_FILE_BYTES if suffix in (".json", ".xml") else _FIRST_BYTES)
    except Unreadable:
        return None
    data = data.removeprefix(b"\xef\xbb\xbf")
    start = data[:1000].lstrip()
    if start.startswith((b"{", b"[", b"<")) or suffix == ".csv":
        return next((kind for kind, marks in _MARKS.items() if all(mark in data for mark in marks)), None)
    first_line = data.lstrip().partition(b"\n")[0].partition(b"\r")[0]
    return next((kind for kind, pattern in _FIRST_LINES.items() if pattern.match(first_line)), None)
