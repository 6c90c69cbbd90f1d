"""The one way to write a command's results: a file is replaced only if the same command wrote it.

Each output folder has a hidden ledger with a line for every file that was written there: the command, the file's
name and the hash of its contents. A line is appended before its file appears, so neither a crash nor two commands at
once can leave one of our files unrecorded.
"""

import json
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from plantbench.errors import InputError
from plantbench.files import file_hash, whole

LEDGER = ".plantbench-outputs"


def read_ledger(folder: Path) -> list[tuple[str, str, str]]:
    """The command, name and hash of everything that was ever written to this folder."""
    if not (folder / LEDGER).is_file():
        return []
    entries = []
    for line in (folder / LEDGER).read_bytes().splitlines():
        with suppress(ValueError, TypeError):  # A full disk can cut a line short. Its file was then never written.
            command, name, contents = json.loads(line)
            entries.append((command, name, contents))
    return entries


class Outputs:
    """The files that one call of a command writes in one folder.

    Args:
        command: The command's name, as it is typed.
        folder: Where the files go.
        names: The files that are known in advance. They are checked at once, before any work is done.
        inputs: Files that the command reads. None of `names` may be one of them.
    """

    def __init__(self, command: str, folder: Path, names: Iterable[str] = (), inputs: Iterable[Path] = ()) -> None:
        self.command, self.folder = command, folder
        self._earlier: dict[str, set[str]] = {}
        self._written: set[str] = set()
        self._lock = threading.Lock()
        for writer, name, contents in read_ledger(folder):
            if writer == command:
                self._earlier.setdefault(name, set()).add(contents)
        read = {path.resolve() for path in inputs}
        for name in names:
            if (folder / name).resolve() in read:
                raise InputError(f"{folder / name} is an input of this command, and would be replaced. {_ELSEWHERE}")
            self.check(name)

    def has_recorded(self, name: str, contents: str | None = None) -> bool:
        """Whether this command ever wrote something under this name or, given a hash, exactly that."""
        return name in self._earlier and (contents is None or contents in self._earlier[name])

    def owns(self, name: str) -> bool:
        """Whether the file is still as this command wrote it."""
        path = self.folder / name
        is_plain_file = path.is_file() and not path.is_symlink()
        return is_plain_file and self.has_recorded(name) and self.has_recorded(name, file_hash(path))

    def check(self, name: str) -> None:
        """Refuse to go on if writing this file would destroy anything."""
        path = self.folder / name
        if blocking := next((parent for parent in path.parents if parent.is_file()), None):
            raise InputError(f"{blocking} is a file, but a folder is needed there. {_ELSEWHERE}")
        if path.is_dir():
            raise InputError(f"{path} is a folder, but a file is to be written there. Give a file's name.")
        if not (path.exists() or path.is_symlink()) or self.owns(name):
            return
        if self.has_recorded(name):
            cause = f"has been changed since `plantbench {self.command}` wrote it"
        else:
            cause = f"was not written by `plantbench {self.command}`"
        raise InputError(f"{path} {cause}, and would be replaced. {_ELSEWHERE}")

    def record(self, name: str, contents: str) -> None:
        with self._lock:
            self._written.add(name)
            if not self.has_recorded(name, contents):
                with (self.folder / LEDGER).open("a", encoding="ascii") as ledger:
                    ledger.write("\n" + json.dumps([self.command, name, contents]))
                self._earlier.setdefault(name, set()).add(contents)

    @contextmanager
    def writing(self, name: str, durable: bool = True, checked: bool = True) -> Iterator[Path]:
        """Yield a scratch path that becomes the file. Turn `checked` off only if nothing of the old file is lost."""
        if checked:
            self.check(name)
        with whole(self.folder / name, durable) as scratch:
            yield scratch
            self.record(name, file_hash(scratch))

    def write(self, name: str, data: bytes, durable: bool = True, checked: bool = True) -> None:
        with self.writing(name, durable, checked) as scratch:
            scratch.write_bytes(data)

    def remove_stale(self) -> None:
        """Remove what an earlier call wrote and this one did not, so that results are never a mixture of two calls."""
        for name in self._earlier.keys() - self._written:
            is_inside = (self.folder / name).resolve().is_relative_to(self.folder.resolve())
            if is_inside and self.owns(name):
                (self.folder / name).unlink()


_ELSEWHERE = "Move it, or write somewhere else."


class OutputFile:
    """The single file that a command writes. It is checked at once, before any work is done."""

    def __init__(self, command: str, path: Path | str, inputs: Iterable[Path] = ()) -> None:
        self.path = Path(path)
        self._outputs = Outputs(command, self.path.parent, [self.path.name], inputs)

    def write(self, data: bytes) -> None:
        self._outputs.write(self.path.name, data)
