"""Writing files whole or not at all, and working through many of them."""

import errno
import hashlib
import json
import os
import shutil
import sys
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash
from rich.console import Console
from rich.progress import track

from plantbench.errors import NotWritten

UNFINISHED = ".unfinished"
#: What writing raises on a disk that is full or read-only. A cache goes on without the file.
CANNOT_WRITE = (OSError, NotWritten)
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def whole(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block succeeds. If `durable`, it survives a power cut."""
    with _scratch_for(path) as scratch:
        try:
            yield scratch
            if durable:
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
            try:
                scratch.replace(path)
            except PermissionError as error:  # Windows does not replace a file that is open.
                raise NotWritten(f"{path} cannot be replaced. Close any program that has it open.") from error
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Like `whole`, for a folder that is absent or empty. Each call has a scratch folder of its own."""
    with _scratch_for(path.resolve()) as scratch:
        try:
            scratch.mkdir()
            yield scratch
            if path.exists():
                path.resolve().rmdir()
            scratch.rename(path.resolve())
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _scratch_for(path: Path) -> Iterator[Path]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{UNFINISHED}")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise NotWritten(
                f"{path}: the disk is full. Free some space and repeat the command; finished work is kept."
            ) from error
        raise


def remove_unfinished(folder: Path, prefix: str = "") -> None:
    """Remove what a killed process was writing through `whole`. The caller holds the lock on those files."""
    for scratch in folder.glob(f".{prefix}*{UNFINISHED}"):
        scratch.unlink()


def write_bytes(path: Path, data: bytes, durable: bool = True) -> None:
    with whole(path, durable) as scratch:
        scratch.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def json_bytes(value: Any) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, json_bytes(value))


def digest(value: Any) -> str:
    """A hash of anything that JSON can hold, the same on every machine."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True, default=str).encode())


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def cores() -> int:
    """The cores that this process may use, which under Slurm are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def progress[T](items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    return track(items, description, total=total, console=console, transient=True, disable=not console.is_terminal)


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on all cores, in order, and only a few items ahead of the consumer so that memory stays flat."""
    workers = min(cores(), 16)
    with ThreadPoolExecutor(workers) as pool:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
