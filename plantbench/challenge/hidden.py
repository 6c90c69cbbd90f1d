"""The two sides of a hidden benchmark. Nothing on the public side may hint at a test label."""

import os
import secrets
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from plantbench.challenge.benchmark import identity_of
from plantbench.files import in_threads, progress
from plantbench.formats.images import color_of_row, depth_of_row, encode
from plantbench.formats.reading import read_bytes
from plantbench.specs import SPECS, TaskSpec
from plantbench.tables.dataset import BOX
from plantbench.tables.truth import Truth, among

Side = tuple[dict[str, Any], Truth, pd.DataFrame]  # its record, truth and folds
_EPOCH = 946684800  # the start of 2000; zip files cannot hold 1970


def hide(public: Path, root: Path, truth: Truth, folds: pd.DataFrame, record: dict[str, Any]) -> dict[str, Side]:
    """Write the images under random names, and return the tables of `private` and `public`."""
    samples = truth.samples.assign(hidden=among(truth.samples["id"], folds["id"][folds["part"] == "test"]))
    spec = SPECS[truth.task]
    keys = samples[spec.anonymous_column]
    tokens = keys.map({key: secrets.token_hex(8) for key in keys.unique()}).astype(str)
    anonymous = spec.anonymous_names(samples, tokens)
    renamed = pd.DataFrame({column: samples[column].mask(samples["hidden"], anonymous[column]) for column in anonymous})
    renamed["hidden"] = samples["hidden"]
    stems = np.where(samples["hidden"], "test/", "train/") + anonymous["id"].str.replace(":", "-")
    renamed = renamed.join(_write_images(public, root, samples, stems, spec)).set_axis(samples["id"])

    # Unless boxes are the labels, each has now become a file of its own, with 8 bits and in millimetres.
    table = truth.table.drop(
        columns=["color_bits", "depth_unit_mm", *([] if spec.predicts_boxes else BOX)], errors="ignore"
    )
    table = table.assign(source=table["id"], **renamed.loc[table["id"]].set_axis(table.index))
    table = table.sort_values("id", kind="stable", ignore_index=True)
    private = replace(truth, table=table.drop(columns="hidden"))
    folds = folds.assign(id=folds["id"].map(renamed["id"])).sort_values("id", ignore_index=True)
    salt = secrets.token_hex(32)  # Without it, guessed labels could be checked against the public version.
    record = record | {"identity": identity_of(private, folds, salt)}

    # A test row keeps only what a model needs.
    shown = ["id", "image", "depth", "width", "height", "digest", "hidden", *spec.public_columns]
    tests = table[table["hidden"]].drop_duplicates("id").filter(shown)
    tests["group"] = tests[spec.anonymous_column]
    blind = pd.concat([table[~table["hidden"]].drop(columns="source"), tests])
    blind = blind.sort_values("id", kind="stable", ignore_index=True)
    if "crowd" in blind:
        blind["crowd"] = blind["crowd"].eq(True)
    blind_folds = folds.assign(group=folds["id"].map(blind.drop_duplicates("id").set_index("id")["group"]))
    # With the split's seed and the data, the test split could be traced.
    protocol = {"data": record["protocol"]["data"]}
    return {
        "private": (record | {"side": "private", "salt": salt}, private, folds),
        "public": (record | {"side": "public", "protocol": protocol}, replace(truth, table=blind), blind_folds),
    }


def _write_images(public: Path, root: Path, samples: pd.DataFrame, stems: pd.Series, spec: TaskSpec) -> pd.DataFrame:
    """Each sample as a file of its own. Returns their `image`, `depth`, `width`, `height` and `digest`.

    The cut-outs of one photograph are made together, and mostly show one species. A file system remembers the order in
    which files were created, so all go to one scratch file first, and from there to their places in order of name.
    """
    for part in ("train", "test"):
        (public / part).mkdir(parents=True)
    photographs = samples.assign(stem=stems).groupby("image", sort=False)
    encoded = in_threads(lambda rows: _encoded(root, rows, spec), (rows for _, rows in photographs))
    facts = []
    with tempfile.TemporaryFile(dir=public) as scratch:
        for of_photograph in progress(encoded, "Encoding images", photographs.ngroups):
            for about, data in of_photograph:
                facts.append(about | {"start": scratch.tell(), "bytes": len(data)})
                scratch.write(data)
        files = pd.DataFrame(facts).sort_values("name")
        # How well an image compresses depends on what it shows, so test files of one shape are padded to one size.
        largest = files[files["hidden"]].groupby(["column", "width", "height"])["bytes"].transform("max")
        files["padded"] = largest.reindex(files.index).fillna(files["bytes"]).astype(int)
        digests = []
        for file in progress(files.itertuples(), "Writing images", len(files)):
            scratch.seek(file.start)
            data = scratch.read(file.bytes).ljust(file.padded, b"\0")
            (public / file.name).write_bytes(data)
            os.utime(public / file.name, (_EPOCH, _EPOCH))
            digests.append(xxhash.xxh3_128_hexdigest(data))
    of_sample = files.assign(digest=digests).groupby("row").agg({"width": "first", "height": "first", "digest": "sum"})
    return files.pivot(index="row", columns="column", values="name").rename_axis(columns=None).join(of_sample)


def _encoded(root: Path, rows: pd.DataFrame, spec: TaskSpec) -> list[tuple[dict[str, Any], bytes]]:
    """The files of one photograph's samples. Test files are encoded anew, which drops their EXIF dates and places."""
    first, is_cropped, files = rows.iloc[0], spec.is_cut_out(rows), []
    planes = {"image": color_of_row(root, first)}
    if "depth" in rows:
        planes["depth"] = depth_of_row(root, first)
    for index, row in rows.iterrows():
        for column, whole in planes.items():
            pixels = spec.sample_pixels(whole, row[BOX].to_numpy(float)) if is_cropped else whole
            suffix = ".png" if is_cropped or column == "depth" else ".jpg"
            if suffix == ".jpg" and not row["hidden"] and "color_bits" not in row:
                suffix, data = Path(row["image"]).suffix, read_bytes(root, row["image"])
            else:
                data = encode(pixels, suffix, 98)
            name = f"{row['stem']}-depth{suffix}" if column == "depth" else row["stem"] + suffix
            height, width = pixels.shape[:2]
            about = {"row": index, "column": column, "name": name, "hidden": row["hidden"]}
            files.append((about | {"width": width, "height": height}, data))
    return files
