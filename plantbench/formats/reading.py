"""Reading one file of a dataset, which may lie in a zip."""

import os
import re
import zipfile
import zlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from plantbench.errors import InputError

MAX_FILE_BYTES = 2**31

#: Where named files are: a folder, or a function that gives a name's contents.
Root = Path | Callable[[str], bytes]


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


@lru_cache(maxsize=32)
def _archive(path: Path, changed: int, process: int) -> zipfile.ZipFile:
    """`process` gives each forked worker a file position of its own."""
    return zipfile.ZipFile(path)


def zip_member(root: Path, name: str) -> tuple[zipfile.ZipFile, str] | None:
    found = re.match(r"(.+?\.zip)/(.+)", name, re.IGNORECASE)
    if found and (path := root / found[1]).is_file():
        return _archive(path, path.stat().st_mtime_ns, os.getpid()), found[2]
    return None


def read_bytes(root: Root, name: str, first: int | None = None) -> bytes:
    """A file's contents, or its `first` bytes. `trial.zip/color/a.png` is read from the zip in place."""
    if not isinstance(root, Path):
        return root(name)[:first]
    try:
        member = zip_member(root, name)
        size = member[0].getinfo(member[1]).file_size if member else (root / name).stat().st_size
        if min(size, first or size) > MAX_FILE_BYTES:
            raise Unreadable(name, "the file is over the limit of 2 GiB.")
        if not size:  # Reading a pipe or a device would never end.
            return b""
        with member[0].open(member[1]) if member else (root / name).open("rb") as file:
            return file.read(min(size, first)) if first else file.read()
    except (OSError, KeyError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise Unreadable(name, f"cannot be read ({getattr(error, 'strerror', None) or error}).") from error
