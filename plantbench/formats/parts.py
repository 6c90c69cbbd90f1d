"""A dataset's own training, validation and test parts: in the names of its folders and files, or in lists of images."""

import posixpath
import re

_PART = re.compile(
    r"(?:^|_)(train(?:ing)?|val(?:id(?:ation|ate|ating)?)?|test(?:ing)?)"
    r"(?:\d{4}|[ _-]?(?:data|set|split|images|imgs))?$"
)


def part_named(word: str) -> str | None:
    found = _PART.search(word.casefold())
    return {"tr": "train", "va": "val", "te": "test"}[found[1][:2]] if found else None


def part_of(name: str) -> str | None:
    """The part (train, val or test) that the nearest folder above a file is named after."""
    return next(filter(None, map(part_named, reversed(name.split("/")[:-1]))), None)


def part_of_file(name: str) -> str | None:
    """The part that a file is named after, or else its folder."""
    return part_named(posixpath.splitext(posixpath.basename(name))[0]) or part_of(name)


def one_part_each(members: dict[str, list[str]]) -> dict[str, str]:
    """From the images of each part. One that is listed for training is never also validated or tested."""
    return {image: part for part in ("test", "val", "train") for image in members.get(part, [])}
