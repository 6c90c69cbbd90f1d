"""Self-contained pages: no script, and nothing fetched from anywhere."""

import base64
from dataclasses import dataclass, field

import numpy as np
from jinja2 import Environment, PackageLoader

from plantbench.formats.images import encode
from plantbench.reports.text import TextTable


@dataclass
class Picture:
    source: str
    caption: str

    @classmethod
    def of(cls, data: bytes, kind: str, caption: str) -> Picture:
        return cls(f"data:image/{kind};base64,{base64.b64encode(data).decode()}", caption)

    @classmethod
    def of_pixels(cls, pixels: np.ndarray, caption: str) -> Picture:
        return cls.of(encode(pixels, ".jpg", 82), "jpeg", caption)


@dataclass
class Confusion:
    classes: list[str]
    counts: np.ndarray  # (true, predicted)


@dataclass
class Section:
    title: str
    text: str = ""
    tables: list[TextTable] = field(default_factory=list)
    terms: list[tuple[str, str]] = field(default_factory=list)  # each with its meaning
    lines: list[str] = field(default_factory=list)
    plots: list[Picture] = field(default_factory=list)
    figure: Picture | None = None  # It comes before the tables, at the width of a printed page.
    confusion: Confusion | None = None
    pictures: list[Picture] = field(default_factory=list)
    small_pictures: bool = False
    code: str = ""
    folded: bool = False


@dataclass
class Chapter:
    title: str
    summary: str
    sections: list[Section]
    warnings: list[str] = field(default_factory=list)


def page(title: str, chapters: list[Chapter]) -> bytes:
    templates = Environment(
        loader=PackageLoader("plantbench.reports"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return templates.get_template("page.html").render(title=title, chapters=chapters).encode()
