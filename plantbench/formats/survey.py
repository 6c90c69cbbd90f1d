"""One look at every image file: its size, the hash of its contents, and whether it can be read."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import xxhash

from plantbench.files import digest, in_threads, progress, write_text
from plantbench.formats.images import header
from plantbench.formats.tree import Unreadable, read_bytes, zip_member

COLUMNS = ["width", "height", "orientation", "mode", "digest", "problem"]


def remembered(store: Path | None, keys: dict[str, str], compute: Callable[[str], Any], doing: str) -> list[Any]:
    """`compute(name)` for each of `keys`, kept in the JSON file `store` for as long as the name's key is the same."""
    known: dict[str, Any] = {}
    if store:
        with suppress(OSError, ValueError):  # absent or damaged: compute again
            known = json.loads(store.read_bytes())
    new = [name for name, key in keys.items() if key not in known]
    batches = [new[start : start + 16] for start in range(0, len(new), 16)]
    results = in_threads(lambda batch: {keys[name]: compute(name) for name in batch}, batches)
    for result in progress(results, doing, len(batches)):
        known |= result
    if store and new:
        write_text(store, json.dumps({key: known[key] for key in keys.values()}))
    return [known[key] for key in keys.values()]


def survey(root: Path, names: list[str], cache: Path | None) -> pd.DataFrame:
    """`COLUMNS`, indexed by name."""

    def stamp(name: str) -> str:
        try:
            if member := zip_member(root, name):
                return f"{name}|{member[0].getinfo(member[1]).CRC}"
            status = (root / name).stat()
            return f"{name}|{status.st_size}|{status.st_mtime_ns}|{status.st_ctime_ns}"
        except (OSError, KeyError):
            return name

    def look(name: str) -> list[Any]:
        try:
            data = read_bytes(root, name)
            return [*header(data, name), xxhash.xxh3_128_hexdigest(data), ""]
        except Unreadable as error:
            return [0, 0, 1, "", "", error.cause]

    store = cache / "files" / f"{digest(root.resolve())}.json" if cache else None
    keys = {name: stamp(name) if cache else name for name in names}
    return pd.DataFrame(remembered(store, keys, look, "Checking images"), index=list(keys), columns=COLUMNS)
