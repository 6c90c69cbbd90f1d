"""The files of a dataset: listing them, keeping track of those that were read, and finding the image a label names."""

import json
import os
import posixpath
import re
import unicodedata
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

from plantbench.errors import InputError
from plantbench.formats.parts import part_of, part_of_file
from plantbench.formats.reading import Unreadable, read_bytes
from plantbench.formats.signatures import kind_of
from plantbench.outputs import read_ledger
from plantbench.tables.columns import ChosenColumns, Names
from plantbench.tables.dataset import Fault, Reading
from plantbench.tables.sheets import Conventions, Sheet, parse_sheet
from plantbench.tables.times import Clock

IMAGES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".heic")  # HEIC only to refuse it by name
IMAGE_FOLDERS = ("jpegimages", "images", "image", "img", "imgs")
LABEL_FOLDERS = ("annotations", "annotation", "ann", "anns", "labels", "label", "json", "xml", "xmls")
OVERLAY = "pots-overlay.jpg"
MAX_NESTING = 32
PREDICTED = ".plantbench-predictions"  # marks a folder that `predict` wrote to
#: What Label Studio puts before the name of an uploaded image.
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(?:-|__)")
_RESULTS = (
    *("predict", "track", "kinetics", "census", "review", "inspect", "report", "table"),
    *("leaderboard", "score", "submit", "export"),
)


def stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]


def folded(name: str) -> str:
    """A path without what differs between Windows, macOS and Linux copies of it."""
    return unicodedata.normalize("NFC", name.replace("\\", "/")).casefold()


class Tree:
    """All files under a folder, as sorted paths relative to `root`. Zips are opened if they are all there is.

    Attributes:
        entry: The file that was given, if it was not a folder.
        claimed: The files that a reader has used. The rest must be accounted for.
        passed_over: Files that may hold images, but cannot be listed.
    """

    def __init__(self, path: Path, settings: Reading | None = None) -> None:
        if not path.exists():
            raise InputError(f"{path}: there is no such file or folder.")
        if not _is_unicode(str(path.resolve())):
            raise InputError(f"{_printable(str(path.resolve()))}: the path is not UTF-8 text. Rename it.")
        settings = settings or Reading()
        self.path, self.root, self.entry = path, path, None
        if path.is_file():
            self.root, self.entry = path.parent, path.name
            folder = path.resolve().parent
            if folder.name.lower() in LABEL_FOLDERS and not any(_is_image(name.name) for name in folder.iterdir()):
                self.root, self.entry = folder.parent, f"{folder.name}/{path.resolve().name}"
        self.conventions = Conventions(ChosenColumns(settings.columns), Clock(settings.date_order, settings.time_zone))
        self.claimed: set[str] = set()
        self._badly_named: list[str] = []
        self._kinds: dict[str, str | None] = {}

    @cached_property
    def files(self) -> list[str]:
        alone = self.entry and not self.given_labels
        names = [self.entry] if self.entry and alone else list(self._walk(self.root, "", (), set()))
        loose = any(map(_is_image, names))
        opened = [name for name in names if name.lower().endswith(".zip") and (not loose or "label" in name.lower())]
        members = (member for name in opened for member in self._members(name))
        return sorted({*names, *members, *filter(None, [self.entry])} - set(opened))

    @property
    def given_labels(self) -> str | None:
        """The entry, if it is a file of labels. It then outranks every other."""
        return self.entry if self.entry and not self.entry.lower().endswith((".zip", *IMAGES)) else None

    @property
    def passed_over(self) -> list[Fault]:
        # Zips beside loose images are usually the download that those came from.
        cause = "a zip beside loose images is not opened. Unpack it if it holds others."
        faults = [Fault(name, cause, severity="note") for name in self.ending(".zip") if name != self.entry]
        for name in self._badly_named:
            could_matter = name.lower().endswith((*IMAGES, ".txt", ".xml", ".json", ".csv", "/"))
            cause = "the name is not UTF-8 text, so it cannot be read. Rename it."
            faults.append(Fault(_printable(name), cause, severity="error" if could_matter else "note"))
        return faults

    def _members(self, name: str) -> list[str]:
        try:
            with zipfile.ZipFile(self.root / name) as archive:
                members = [member for member in archive.namelist() if not member.endswith("/")]
        except (OSError, zipfile.BadZipFile) as error:
            raise Unreadable(str(self.root / name), f"the zip is damaged ({error}). Copy it again.") from error
        return [f"{name}/{member}" for member in members if not any(map(_is_litter, member.split("/")))]

    def _walk(self, folder: Path, prefix: str, above: tuple[Path, ...], results: set[str]) -> Iterator[str]:
        """Our own runs, tables and drawings are no part of a dataset, wherever they were put."""
        if len(above) > MAX_NESTING:
            raise InputError(f"{folder}: folders are nested past the limit of {MAX_NESTING} levels.")
        if (real := folder.resolve()) in above:  # a link back up
            return
        results |= {prefix + name for command, name, _ in read_ledger(folder) if command in _RESULTS}
        with os.scandir(folder) as entries:
            for entry in entries:
                if _is_litter(entry.name) or prefix + entry.name in results:
                    continue
                if not _is_unicode(entry.name):
                    self._badly_named.append(prefix + entry.name + ("/" if entry.is_dir() else ""))
                elif not entry.is_dir():
                    yield prefix + entry.name
                elif not _holds_results(Path(entry.path)):
                    yield from self._walk(Path(entry.path), f"{prefix}{entry.name}/", (*above, real), results)

    def only(self, files: list[str]) -> Tree:
        """The same folder, as if it held nothing else."""
        part = Tree(self.path)
        part.conventions, part.files = self.conventions, files
        return part

    def ending(self, *suffixes: str) -> list[str]:
        """Among the files that are not images."""
        return [name for name in self._other_files if name.lower().endswith(suffixes)]

    @cached_property
    def _other_files(self) -> list[str]:
        return [name for name in self.files if not _is_image(name)]

    def label_files(self, *suffixes: str) -> list[str]:
        """The files in which a reader may look for labels: the one that was given, or else all with these endings."""
        if self.given_labels:
            return [self.given_labels] if self.given_labels.lower().endswith(suffixes) else []
        return self.ending(*suffixes)

    def kind(self, name: str) -> str | None:
        """The annotation format that a file's contents show, if any."""
        if name not in self._kinds:
            self._kinds[name] = kind_of(self.root, name)
        return self._kinds[name]

    def of_kind(self, kind: str, *suffixes: str) -> list[str]:
        return [name for name in self.label_files(*suffixes) if self.kind(name) == kind]

    @cached_property
    def images(self) -> list[str]:
        return [name for name in self.files if _is_image(name)]

    @cached_property
    def by_stem(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for name in self.images:
            index[folded(stem(name)).strip()].append(name)
        return dict(index)

    def image_for(self, mention: str, source: str, any_suffix: bool = False) -> str:
        """The image that the file `source` calls `mention`, which may be a path on someone else's machine, or an id."""
        mention = mention.replace("\\", "/")
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(source), mention))
        name = folded(posixpath.basename(mention))
        if not any_suffix and beside.startswith(("../", "/")) and (self.root / beside).is_file():
            return beside
        found = self._called(name, any_suffix) or self._called(UPLOAD_PREFIX.sub("", name), any_suffix)
        if not found:
            raise Unreadable(source, f"the image {mention} is missing. Add it or remove its labels.")
        if len(found) == 1:
            return found[0]
        if exact := next((path for path in (beside, mention) if path in found and "/" in mention), None):
            return exact
        if beside in found:
            return beside

        def nearness(name: str) -> tuple[int, int, bool]:
            folders = PurePosixPath(folded(name)).parent.parts
            mentioned = PurePosixPath(folded(mention)).parent.parts
            around = {*PurePosixPath(folded(source)).parent.parts, part_of_file(source)}
            tail = sum(takewhile(bool, map(eq, reversed(folders), reversed(mentioned), strict=False)))
            return tail, len(around & {*folders, part_of(name) or ""}), not set(folders).isdisjoint(IMAGE_FOLDERS)

        best, second, *_ = sorted(found, key=nearness, reverse=True)
        if nearness(best) == nearness(second):
            raise Unreadable(source, f"{mention} could be {best} or {second}. Give its folder, or rename one.")
        return best

    def _called(self, name: str, any_suffix: bool) -> list[str]:
        if not any_suffix and not _is_image(name):
            return self.by_stem.get(name, [])
        found = self.by_stem.get(stem(name).strip(), [])
        return found if any_suffix else [image for image in found if folded(posixpath.basename(image)).strip() == name]

    def read(self, name: str) -> bytes:
        self.claimed.add(name)
        return read_bytes(self.root, name)

    def text(self, name: str) -> str:
        try:
            return self.read(name).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise Unreadable(name, "the file is not UTF-8 text. Save it as UTF-8.") from error

    def json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except (ValueError, RecursionError) as error:
            raise Unreadable(name, f"the JSON is damaged ({error}). Export it again.") from error

    def xml(self, name: str) -> ElementTree.Element:
        try:
            return ElementTree.fromstring(self.read(name))
        except ElementTree.ParseError as error:
            raise Unreadable(name, f"the XML is damaged ({error}). Export it again.") from error

    def sheet(self, name: str, required: Names, optional: Names | None = None) -> Sheet:
        """A sheet that turns out not to have these columns stays unclaimed."""
        sheet = parse_sheet(read_bytes(self.root, name), name, required, optional, self.conventions)
        self.claimed.add(name)
        return sheet


def _is_image(name: str) -> bool:
    return name.lower().endswith(IMAGES)


def _is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini") or name.endswith(OVERLAY)


def _holds_results(folder: Path) -> bool:
    if folder.name == "overlays" and (folder.parent / PREDICTED).exists() and not read_ledger(folder.parent):
        return True  # Format version 1 kept no ledger of its drawings.
    return (folder / "folds.csv").exists() and (folder / "truth.parquet").exists()


def _is_unicode(name: str) -> bool:
    """Python keeps the bytes of a name that is not UTF-8 as lone surrogates."""
    return name.isascii() or not re.search("[\ud800-\udfff]", name)


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
