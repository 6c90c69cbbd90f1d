"""The files of a dataset: listing them, reading them (in zips too), and finding the one that a label names."""

import json
import os
import posixpath
import re
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePosixPath
from typing import Any

from plantbench.errors import InputError
from plantbench.tables.sheets import Names, Sheet, parse_sheet

IMAGES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".heic")  # HEIC only to refuse it by name
OVERLAY = "pots-overlay.jpg"
MAX_FILE_BYTES = 2**31
MAX_NESTING = 32
PREDICTED = ".plantbench-predictions"  # marks a folder that `predict` wrote to
_PART = re.compile(r"(?:^|_)(train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?)(?:\d{4}|_data|_set)?$")


class Unreadable(InputError):
    """One file cannot be used. Readers record it and go on."""

    @property
    def file(self) -> str:
        return self.args[0]

    @property
    def cause(self) -> str:
        return self.args[1]

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}"


def stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]


def folded(name: str) -> str:
    """A path without what differs between Windows, macOS and Linux copies of it."""
    return unicodedata.normalize("NFC", name.replace("\\", "/")).casefold()


def part_named(word: str) -> str | None:
    found = _PART.search(word.casefold())
    return {"tr": "train", "va": "val", "te": "test"}[found[1][:2]] if found else None


def part_of(name: str) -> str | None:
    """The part (train, val or test) that the nearest folder above a file is named after."""
    return next(filter(None, map(part_named, reversed(name.split("/")[:-1]))), None)


@lru_cache(maxsize=32)
def _archive(path: Path, changed: int, process: int) -> zipfile.ZipFile:
    """`process` gives each forked worker a file position of its own."""
    return zipfile.ZipFile(path)


def zip_member(root: Path, name: str) -> tuple[zipfile.ZipFile, str] | None:
    found = re.match(r"(.+?\.zip)/(.+)", name, re.IGNORECASE)
    if found and (path := root / found[1]).is_file():
        return _archive(path, path.stat().st_mtime_ns, os.getpid()), found[2]
    return None


#: Where named files are: a folder, or a function that gives a name's contents.
Root = Path | Callable[[str], bytes]


def read_bytes(root: Root, name: str) -> bytes:
    """A file's contents. `trial.zip/color/a.png` is read from the zip in place."""
    if not isinstance(root, Path):
        return root(name)
    try:
        member = zip_member(root, name)
        size = member[0].getinfo(member[1]).file_size if member else (root / name).stat().st_size
        if size > MAX_FILE_BYTES:
            raise Unreadable(name, "the file is over the limit of 2 GiB.")
        return member[0].read(member[1]) if member else (root / name).read_bytes()
    except (OSError, KeyError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise Unreadable(name, f"cannot be read ({getattr(error, 'strerror', None) or error}).") from error


class Tree:
    """All files under a folder, as sorted paths relative to `root`.

    Given a file, `entry` is that file and `root` its folder. Zips are listed as folders when they are all there is.
    """

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"{path}: there is no such file or folder.")
        self.path = path
        self.entry = path.name if path.is_file() else None
        self.root = path.parent if self.entry else path

    @cached_property
    def files(self) -> list[str]:
        alone = self.entry and self.entry.lower().endswith((".zip", *IMAGES))
        names = [self.entry] if self.entry and alone else list(self._walk(self.root, "", ()))
        loose = any(name.lower().endswith(IMAGES) for name in names)
        opened = [name for name in names if name.lower().endswith(".zip") and (not loose or "label" in name.lower())]
        return sorted({*names, *(member for name in opened for member in self._members(name))} - set(opened))

    @property
    def unopened(self) -> list[Unreadable]:
        """Zips beside loose images. They are usually the download that those came from."""
        cause = "a zip beside loose images is not opened. Unpack it if it holds others."
        return [Unreadable(name, cause) for name in self.ending(".zip") if name != self.entry]

    def _members(self, name: str) -> list[str]:
        try:
            with zipfile.ZipFile(self.root / name) as archive:
                members = [member for member in archive.namelist() if not member.endswith("/")]
        except (OSError, zipfile.BadZipFile) as error:
            raise Unreadable(str(self.root / name), f"the zip is damaged ({error}). Copy it again.") from error
        return [f"{name}/{member}" for member in members if not any(map(_litter, member.split("/")))]

    def _walk(self, folder: Path, prefix: str, above: tuple[Path, ...]) -> Iterator[str]:
        if len(above) > MAX_NESTING:
            raise InputError(f"{folder}: folders are nested past the limit of {MAX_NESTING} levels.")
        if (real := folder.resolve()) in above:  # a link back up
            return
        with os.scandir(folder) as entries:
            for entry in entries:
                if _litter(entry.name):
                    continue
                if entry.is_dir():
                    if entry.name == "overlays" and (folder / PREDICTED).exists():  # drawings, not photographs
                        continue
                    yield from self._walk(Path(entry.path), f"{prefix}{entry.name}/", (*above, real))
                else:
                    yield prefix + entry.name

    def ending(self, *suffixes: str) -> list[str]:
        if self.entry and self.entry.lower().endswith(suffixes):
            return [self.entry]
        return [name for name in self.files if name.lower().endswith(suffixes)]

    @cached_property
    def images(self) -> list[str]:
        return self.ending(*IMAGES)

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for name in self.images:
            index[folded(stem(name))].append(name)
        return index

    def image_for(self, mention: str, source: str, any_suffix: bool = False) -> str:
        """The image that the file `source` calls `mention`, which may be a path on someone else's machine."""
        mention = mention.replace("\\", "/")
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(source), mention))
        found = self._by_stem.get(folded(stem(mention)), [])
        if not any_suffix:
            if beside in found or (beside.startswith(("../", "/")) and (self.root / beside).is_file()):
                return beside
            found = [name for name in found if folded(posixpath.basename(name)) == folded(posixpath.basename(mention))]
        if not found:
            raise Unreadable(source, f"the image {mention} is missing. Add it or remove its labels.")
        if len(found) == 1:
            return found[0]

        def nearness(name: str) -> tuple[int, int]:
            folders = PurePosixPath(folded(name)).parent.parts
            mentioned = PurePosixPath(folded(mention)).parent.parts
            around = {*PurePosixPath(folded(source)).parent.parts, part_named(stem(source)) or part_of(source)}
            tail = sum(takewhile(bool, map(eq, reversed(folders), reversed(mentioned))))
            return tail, len(around & {*folders, part_of(name) or ""})

        best, second, *_ = sorted(found, key=nearness, reverse=True)
        if nearness(best) == nearness(second):
            raise Unreadable(source, f"{mention} could be {best} or {second}. Give its folder, or rename one.")
        return best

    def text(self, name: str) -> str:
        try:
            return read_bytes(self.root, name).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise Unreadable(name, "the file is not UTF-8 text. Save it as UTF-8.") from error

    def json(self, name: str) -> Any:
        try:
            return json.loads(read_bytes(self.root, name))
        except (ValueError, RecursionError) as error:
            raise Unreadable(name, f"the JSON is damaged ({error}). Export it again.") from error

    def sheet(self, name: str, required: Names, optional: Names | None = None) -> Sheet:
        return parse_sheet(read_bytes(self.root, name), name, required, optional)


def _litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini") or name.endswith(OVERLAY)
