"""Writing a benchmark: open, or hidden with a public and a private side."""

import os
import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from plantbench.challenge.benchmark import Benchmark, identity_of, write_benchmark
from plantbench.challenge.entries import coco_index
from plantbench.errors import InputError
from plantbench.files import in_threads, progress, whole_folder, write_bytes, write_json
from plantbench.formats.images import color_of_row, depth_of_row, encode
from plantbench.formats.reading import read_bytes
from plantbench.specs import SPECS, TaskSpec
from plantbench.tables.dataset import BOX
from plantbench.tables.truth import Truth, among
from plantbench.tables.writing import exact_csv

_EPOCH = 946684800  # the start of 2000; zip files cannot hold 1970


def write_frozen(
    out: Path, root: Path, truth: Truth, folds: pd.DataFrame, record: dict[str, Any], hidden: bool
) -> Benchmark:
    if not (folds["part"] == "test").any():
        raise InputError("cv=all has no test split, so there is nothing to benchmark. Choose another cv.")
    if hidden and folds["fold"].nunique() > 1:
        raise InputError("A hidden benchmark has one fixed test split. Use cv=given, or cv=holdout with cv.repeats=1.")
    _refuse_unless_empty(out)
    folds = folds.assign(part=folds["part"].where(folds["part"] != "val", "train"))  # Validation is the entrant's.
    with whole_folder(out) as scratch:
        if hidden:
            _write_hidden(scratch, root, truth.only(folds["id"]), folds, record)
        else:
            _write_side(scratch, record | {"identity": identity_of(truth, folds), "side": "open"}, truth, folds)
        _refuse_unless_empty(out)  # Another command may have finished meanwhile.
    return Benchmark(out)


def _refuse_unless_empty(out: Path) -> None:
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} is not empty, and a benchmark is never changed. Give the new version another `out`.")
    if out.resolve() == Path.cwd().resolve():
        raise InputError(f"{out} is the working folder, which cannot be replaced. Give `out` a new folder's name.")


def _write_side(path: Path, record: dict[str, Any], truth: Truth, folds: pd.DataFrame) -> None:
    write_benchmark(path, record, truth, folds)
    benchmark = Benchmark(path)
    if record["side"] != "private":
        write_bytes(path / "labels.csv", exact_csv(truth.table.drop(columns="digest")))
    if benchmark.spec.predicts_boxes:
        write_json(path / "coco.json", coco_index(benchmark))
    sample = benchmark.tests.assign(**benchmark.spec.sample_prediction(truth.classes))
    write_bytes(path / "sample_submission.csv", exact_csv(sample))


def _write_hidden(out: Path, root: Path, truth: Truth, folds: pd.DataFrame, record: dict[str, Any]) -> None:
    samples = truth.samples.assign(hidden=among(truth.samples["id"], folds["id"][folds["part"] == "test"]))
    spec = SPECS[truth.task]
    keys = samples[spec.anonymous_column]
    tokens = keys.map({key: secrets.token_hex(8) for key in keys.unique()}).astype(str)
    anonymous = spec.anonymous_names(samples, tokens)
    renamed = pd.DataFrame({column: samples[column].mask(samples["hidden"], anonymous[column]) for column in anonymous})
    renamed["hidden"] = samples["hidden"]
    stems = np.where(samples["hidden"], "test/", "train/") + anonymous["id"].str.replace(":", "-")
    renamed = renamed.join(_write_images(out / "public", root, samples, stems, spec)).set_axis(samples["id"])

    # Unless boxes are the labels, each has now become a file of its own.
    table = truth.table if spec.predicts_boxes else truth.table.drop(columns=BOX, errors="ignore")
    table = table.drop(columns=["color_bits", "depth_unit_mm"], errors="ignore")  # The new files have 8 bits and mm.
    table = table.assign(source=table["id"], **renamed.loc[table["id"]].set_axis(table.index)).sort_values(
        "id", kind="stable", ignore_index=True
    )
    private = replace(truth, table=table.drop(columns="hidden"))
    folds = folds.assign(id=folds["id"].map(renamed["id"])).sort_values("id", ignore_index=True)
    record = record | {"identity": identity_of(private, folds)}
    _write_side(out / "private", record | {"side": "private"}, private, folds)

    # A test row keeps only what a model needs.
    shown = ["id", "image", "depth", "width", "height", "digest", "hidden", *spec.public_columns]
    tests = table[table["hidden"]].drop_duplicates("id").filter(shown)
    tests["group"] = tests[spec.anonymous_column]
    public = pd.concat([table[~table["hidden"]].drop(columns="source"), tests]).sort_values(
        "id", kind="stable", ignore_index=True
    )
    if "crowd" in public:
        public["crowd"] = public["crowd"].eq(True)
    folds = folds.assign(group=folds["id"].map(public.drop_duplicates("id").set_index("id")["group"]))
    # With the split's seed and the data, the test split could be traced.
    protocol = {"data": record["protocol"]["data"]}
    _write_side(out / "public", record | {"side": "public", "protocol": protocol}, replace(truth, table=public), folds)


def _write_images(public: Path, root: Path, samples: pd.DataFrame, stems: pd.Series, spec: TaskSpec) -> pd.DataFrame:
    """Each sample as a file of its own. Test files are encoded anew, which drops their EXIF dates and places."""
    is_cropped = spec.is_cut_out(samples)

    def write(rows: pd.DataFrame) -> list[dict[str, Any]]:
        first, written = rows.iloc[0], []
        planes = {"image": color_of_row(root, first)}
        if "depth" in rows:
            planes["depth"] = depth_of_row(root, first)
        for index, row in rows.iterrows():
            facts, hashed = {"row": index}, xxhash.xxh3_128()
            for column, pixels in planes.items():
                if is_cropped:
                    pixels = spec.sample_pixels(pixels, row[BOX].to_numpy(float))
                suffix = ".png" if is_cropped or column == "depth" else ".jpg"
                if suffix == ".jpg" and not row["hidden"] and "color_bits" not in row:
                    suffix, data = Path(row["image"]).suffix, read_bytes(root, row["image"])
                else:
                    data = encode(pixels, suffix, 98)
                facts |= {
                    column: stems[index] + "-depth" * (column == "depth") + suffix,
                    "width": pixels.shape[1],
                    "height": pixels.shape[0],
                }
                write_bytes(public / facts[column], data, durable=False)
                os.utime(public / facts[column], (_EPOCH, _EPOCH))  # or the order of writing would show the classes
                hashed.update(data)
            written.append(facts | {"digest": hashed.hexdigest()})
        return written

    for part in ("train", "test"):
        (public / part).mkdir(parents=True)
    # In the order of the random names, so that a folder's listing shows nothing either.
    photographs = samples.loc[stems.sort_values().index].groupby("image", sort=False)
    done = progress(in_threads(write, (rows for _, rows in photographs)), "Writing images", photographs.ngroups)
    return pd.DataFrame([facts for written in done for facts in written]).set_index("row")
