"""The pixel cache: one memory-mapped file for each dataset and preprocessing, shared by all folds and jobs."""

import io
import mmap
import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import platformdirs
import xxhash
from filelock import FileLock

from plantbench.files import CANNOT_WRITE, console, digest, progress, remove_unfinished, whole
from plantbench.preprocessing.sources import Item, Photographs, Source, describe, stream
from plantbench.tables.truth import table_digest

_LAYOUT = 1  # raise when a source renders differently
_INDEX = np.dtype([("start", "i8"), ("shape", "i4", 3), ("offset", "f8", 2), ("scale", "f8", 2), ("checksum", "u8")])
_SPARE_DISK = 2**30
_RESIDENT = 2**28


@dataclass
class Cache:
    """The `cache.*` settings."""

    dir: str | None = None
    max_gb: float = 100.0

    @property
    def path(self) -> Path:
        folder = self.dir or os.environ.get("PLANTBENCH_CACHE") or platformdirs.user_cache_dir("plantbench")
        return Path(folder).expanduser()


@contextmanager
def locked(path: Path) -> Iterator[bool]:
    """Keep other jobs from writing this file of the cache. Yields False if the cache is read-only."""
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock")))
            is_writable = True
        except OSError:
            is_writable = False
        yield is_writable


def load_arrays(path: Path) -> dict[str, np.ndarray] | None:
    """None if the file is absent or damaged; the zip format carries a checksum."""
    with suppress(OSError, ValueError, RuntimeError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return {Path(name).stem: np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()}
    return None


def save_arrays(path: Path, **arrays: Any) -> None:
    with whole(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


def _empty_index(count: int) -> np.ndarray:
    index = np.zeros(count, _INDEX)
    index["start"] = -1
    return index


class Pixels:
    """The preprocessed pixels of every sample. What does not fit in the cache is decoded when asked for."""

    def __init__(self, source: Source, root: Path, samples: pd.DataFrame, cache: Cache) -> None:
        self.source, self.root, self.photographs = source, root, Photographs(samples, source)
        boxes = None if self.photographs.boxes is None else xxhash.xxh3_128_hexdigest(self.photographs.boxes.tobytes())
        self.key = digest([_LAYOUT, describe(source), table_digest(samples[["digest"]]), boxes])
        self.path = cache.path / "pixels" / f"{self.key}.bytes"
        budget = int(cache.max_gb * 1e9)
        with locked(self.path) as is_writable:
            self.index = self._index(len(samples), budget if is_writable else 0)
            with suppress(OSError):
                os.utime(self.path)
            self._mapped  # noqa: B018 (mapped now, it outlives eviction by another job)
        self._evict(budget)
        self._sound = np.zeros(len(samples), bool)
        self._touched = 0
        self._last: dict[int, Item] = {}

    def _index(self, count: int, budget: int) -> np.ndarray:
        """Where each sample is in the file. A file that lacks some is made again once there is clearly more room."""
        size = self.path.stat().st_size if self.path.exists() else -1
        stored = load_arrays(self.path.with_suffix(".npz"))
        if stored and stored["size"] != size:
            stored = None
        room = budget and min(budget, shutil.disk_usage(self.path.parent).free + size - _SPARE_DISK)
        if stored and ((stored["index"]["start"] >= 0).all() or room <= 1.1 * stored["budget"]):
            return stored["index"]
        if room > 0:
            with suppress(*CANNOT_WRITE):
                return self._build(count, room)
        console.print(f"{self.path.parent} is full or read-only, so images are decoded as needed, which is slower.")
        return _empty_index(count)

    def _build(self, count: int, room: int) -> np.ndarray:
        remove_unfinished(self.path.parent, self.key)
        self.path.with_suffix(".npz").unlink(missing_ok=True)
        index, size = _empty_index(count), 0
        with whole(self.path, durable=False) as scratch, scratch.open("wb") as file:
            for row, item in progress(stream(self.source, self.root, self.photographs), "Caching pixels", count):
                if size + item.pixels.nbytes > room:
                    kept = (index["start"] >= 0).sum()
                    console.print(
                        f"The cache has room for {kept:,} of {count:,} samples; the others are decoded as needed."
                    )
                    break
                data = np.ascontiguousarray(item.pixels).data
                index[row] = size, item.pixels.shape, item.offset, item.scale, xxhash.xxh3_64_intdigest(data)
                size += file.write(data)
        save_arrays(self.path.with_suffix(".npz"), index=index, size=size, budget=room)
        return index

    def _evict(self, budget: int) -> None:
        """Remove the longest unused of the other datasets' pixels until the folder is within its budget."""
        with suppress(OSError):  # Another job is at it too, or on Windows still has the file open.
            files = sorted(
                (path.stat().st_mtime, path.stat().st_size, path) for path in self.path.parent.glob("*.bytes")
            )
            total = sum(size for _, size, _ in files)
            for _, size, path in files:
                if total > budget and path != self.path:
                    path.unlink()
                    total -= size

    @cached_property
    def _mapped(self) -> mmap.mmap | bytes:
        with suppress(OSError, ValueError), self.path.open("rb") as file:  # evicted or empty
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return b""

    def _view(self, start: int, size: int) -> np.ndarray:
        # Pages once read count as this process's memory until it lets go of them. The system still caches them.
        self._touched += size
        if self._touched > _RESIDENT and hasattr(self._mapped, "madvise"):
            self._mapped.madvise(mmap.MADV_DONTNEED)
            self._touched = size
        return np.frombuffer(self._mapped, np.uint8)[start : start + size]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_mapped"}

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, row: int) -> Item:
        start, (height, width, channels), offset, scale, checksum = self.index[row].item()
        if start >= 0:
            data = self._view(start, int(height) * int(width) * int(channels))
            if self._sound[row] or xxhash.xxh3_64_intdigest(data.data) == checksum:
                self._sound[row] = True
                return Item(data.reshape(height, width, channels), tuple(offset), tuple(scale))
            with suppress(OSError):
                self.path.with_suffix(".npz").unlink()
                console.print(f"{self.path} is damaged. The images are read instead, and it will be rebuilt.")
        if row not in self._last:
            photograph = self.photographs[self.photographs.of_row[row]]
            self._last = dict(zip(photograph.rows.tolist(), self.source.render(self.root, photograph), strict=True))
        return self._last[row]
