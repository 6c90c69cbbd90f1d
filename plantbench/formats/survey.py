"""One look at every image file: its size, the hash of its contents, and whether it can be read."""

import json
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import xxhash

from plantbench.errors import InputError, listed
from plantbench.files import CANNOT_WRITE, digest, in_threads, progress, write_text
from plantbench.formats.images import COLOR_BITS, bits_used, check_pixels, header
from plantbench.formats.reading import Unreadable, read_bytes, zip_member

COLUMNS = ["width", "height", "orientation", "mode", "bits", "digest", "problem"]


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
        with suppress(*CANNOT_WRITE):
            write_text(store, json.dumps({key: known[key] for key in keys.values()}))
    return [known[key] for key in keys.values()]


def survey(root: Path, names: Iterable[str], cache: Path | None, depths: Container[str] = ()) -> pd.DataFrame:
    """`COLUMNS`, indexed by name. `bits` is 0 for an 8-bit image, and for those of `names` that are among `depths`."""

    def stamp(name: str) -> str:
        try:
            if member := zip_member(root, name):
                return f"{name}|{member[0].getinfo(member[1]).CRC}"
            status = (root / name).stat()
            return f"{name}|{status.st_size}|{status.st_mtime_ns}|{status.st_ctime_ns}"
        except OSError, KeyError:
            return name

    def look(name: str) -> list[Any]:
        try:
            data = read_bytes(root, name)
            facts = header(data, name)
            check_pixels(data, name, facts)
            bits = bits_used(data, name) if facts.is_deep and name not in depths else 0
            return [facts.width, facts.height, facts.orientation, facts.mode, bits, xxhash.xxh3_128_hexdigest(data), ""]
        except Unreadable as error:
            return [0, 0, 1, "", 0, "", error.cause]

    store = cache / "files" / f"{digest([root.resolve(), COLUMNS])}.json" if cache else None
    keys = {name: f"{stamp(name)}|{name in depths}" if cache else name for name in names}
    return pd.DataFrame(remembered(store, keys, look, "Checking images"), index=list(keys), columns=COLUMNS)


def with_color_bits(images: pd.DataFrame, chosen: int | None) -> pd.DataFrame:
    """Turn each image's own `bits` into its camera's `color_bits`, if any image is stored with 16.

    The brightest value of all decides, so that a frame taken at night stays dark.
    """
    if chosen not in (None, *COLOR_BITS):
        raise InputError(f"color_bits={chosen} is not one of {listed(COLOR_BITS)}.")
    own, images = images["bits"], images.drop(columns="bits")
    if not own.any():
        if chosen not in (None, 8):
            raise InputError(f"color_bits={chosen} has no effect, since all the images have 8 bits. Remove it.")
        return images
    if chosen and own.max() > chosen:
        raise InputError(f"{images['image'][own.idxmax()]} has values above {chosen} bits. Raise color_bits.")
    bits = own.groupby(images["camera"]).transform("max") if "camera" in images else pd.Series(own.max(), own.index)
    images["color_bits"] = chosen or bits.clip(lower=8)
    # The same file gives other pixels at another depth, and the digest stands for the pixels in caches and identities.
    is_rescaled = (own > 0) & (images["color_bits"] != 16)
    return images.assign(digest=images["digest"].mask(is_rescaled, images["digest"] + images["color_bits"].astype(str)))
