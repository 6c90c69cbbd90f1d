"""A stranger's predictions, checked against a benchmark without its truth."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plantbench.challenge.benchmark import Benchmark
from plantbench.errors import InputError, listed, shortened
from plantbench.formats.tree import stem
from plantbench.metrics.detection import MAX_BOXES
from plantbench.specs.cells import known_names
from plantbench.tables.columns import SIDES, ChosenColumns
from plantbench.tables.dataset import BOX
from plantbench.tables.sheets import Conventions, Sheet, parse_sheet
from plantbench.tables.truth import among
from plantbench.tables.writing import exact_csv

ABOUT = ("method", "pretraining", "link")  # what an entrant may say of an entry
_OWN_FOLD = "Each sample is predicted by the model of the one fold that tests it, as the benchmark's folds.csv shows."
_SPELLINGS = {
    "id": ["image_id", "sample_id"],
    "predicted": ["prediction", "pred"],
    "score": ["confidence", "conf"],
    "label": ["class", "category"],
    **SIDES,
}


@dataclass
class Entry:
    name: str
    predictions: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    about: dict[str, str] = field(default_factory=dict)  # any of `ABOUT`


def limits(benchmark: Benchmark) -> tuple[int, int]:
    """The most rows and bytes that predictions for this benchmark may have."""
    rows, row_bytes = benchmark.spec.submission_limits(
        max(len(benchmark.tests), len(benchmark.truth.samples)), len(benchmark.record["classes"])
    )
    return rows, min(2**20 + rows * row_bytes, 2**30)


def from_csv(data: bytes, name: str, benchmark: Benchmark, columns: Mapping[str, str] | None = None) -> Entry:
    """The columns that scoring needs. Whatever else the file claims is dropped."""
    most_rows, _ = limits(benchmark)
    if max(data.count(b"\n"), data.count(b"\r")) > most_rows:
        raise InputError(f"{name}: the file is over this benchmark's limit of {most_rows:,} rows.")
    spec, classes = benchmark.spec, benchmark.record["classes"]
    required, optional = spec.submission_columns(classes)
    conventions = Conventions(ChosenColumns(columns or {}))
    sheet = parse_sheet(
        data,
        name,
        required={column: _SPELLINGS.get(column, []) for column in ["id", *required]},
        optional={column: _SPELLINGS.get(column, []) for column in ["fold", *optional]},
        conventions=conventions,
        most_columns=len(classes) + 50,
    )
    conventions.columns.refuse_unused(name)
    sheet.text("id")
    sheet.cells["id"] = known_names(sheet, "id", benchmark.truth.samples["id"])
    notes = []
    if benchmark.tests["fold"].nunique() == 1:
        # `predict` covers all that is in a folder, and its fold column says whose model it used.
        sheet.cells = sheet.cells.drop(columns="fold", errors="ignore")
        is_other = among(sheet.cells["id"], benchmark.folds["id"][benchmark.folds["part"] != "test"])
        if "image" in sheet:
            photographs = benchmark.truth.samples["image"].drop_duplicates().map(stem)
            is_other |= among(sheet.cells["image"].map(stem), photographs) & ~among(
                sheet.cells["id"], benchmark.tests["id"]
            )
        if is_other.any() and not is_other.all():
            count = sheet.cells["id"][is_other].nunique()
            notes.append(f"The predictions for {count:,} samples outside the test split are not scored.")
            sheet = sheet.only(~is_other)
    placed = _placed(sheet, benchmark, once=not spec.predicts_boxes)
    predictions = placed.join(spec.read_submission(sheet, placed, benchmark.truth)).reset_index(drop=True)
    return Entry(Path(name).stem, predictions, notes)


def _placed(sheet: Sheet, benchmark: Benchmark, once: bool) -> pd.DataFrame:
    tests = benchmark.tests
    table = sheet.cells[["id"]].copy()
    sheet.refuse(
        ~among(table["id"], tests["id"]),
        "id",
        f"is not a test sample of {benchmark.name}. Is this the right benchmark?",
    )
    if "fold" in sheet:
        sheet.refuse(
            sheet.cells["fold"].str.contains("+", regex=False), "fold", f"is the mean of several models. {_OWN_FOLD}"
        )
        table.insert(0, "fold", sheet.numbers("fold"))
    elif tests["id"].duplicated().any():
        raise InputError(
            f"{sheet.name}: this benchmark tests a sample in several folds, so the file needs a fold column."
        )
    else:
        table.insert(0, "fold", tests["fold"].to_numpy()[pd.Index(tests["id"]).get_indexer(table["id"])])
    position = pd.MultiIndex.from_frame(tests).get_indexer(pd.MultiIndex.from_frame(table))
    sheet.refuse(pd.Series(position < 0, table.index), "id", f"is not tested in that fold. {_OWN_FOLD}")
    if once:
        sheet.refuse(table.duplicated(), "id", "is repeated. Give each sample one row.")
    rows = np.bincount(position, minlength=len(tests))
    if (missing := tests["id"][rows == 0]).size:
        remedy = (
            "Every test sample needs a row." if once else "For an image with no plants, give a row with only its id."
        )
        raise InputError(
            f"{sheet.name}: {len(missing):,} of {len(tests):,} test samples are missing ({listed(missing, 3)}). "
            + remedy
        )
    if rows.max() > MAX_BOXES:
        raise InputError(
            f"{sheet.name}: {tests['id'][rows.argmax()]} is over the limit of {MAX_BOXES:,} boxes for an image."
        )
    return table.astype({"fold": int})


def coco_index(benchmark: Benchmark) -> dict[str, Any]:
    """The numbers by which a COCO results file names images and classes."""
    images = benchmark.truth.samples[["id", "image", "width", "height"]].rename(
        columns={"id": "name", "image": "file_name"}
    )
    return {
        "images": [{"id": number, **image} for number, image in enumerate(images.to_dict("records"), 1)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(benchmark.record["classes"], 1)],
    }


def from_coco(data: bytes, name: str, benchmark: Benchmark, absent_is_empty: bool) -> Entry:
    if not benchmark.spec.predicts_boxes:
        raise InputError(
            f"{name}: COCO results are for detection, and {benchmark.name} is a {benchmark.record['task']} benchmark."
        )
    if data.count(b"{") + data.count(b"[") > 2 * limits(benchmark)[0]:
        raise InputError(f"{name}: the file is over this benchmark's limit of {limits(benchmark)[0]:,} results.")
    try:
        results = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: the JSON is damaged ({shortened(error)}).") from error
    if not isinstance(results, list):
        raise InputError(f"{name}: COCO results are a list of objects with image_id, category_id, bbox and score.")
    ids, classes = (dict(enumerate(names, 1)) for names in (benchmark.truth.samples["id"], benchmark.record["classes"]))
    rows = []
    for number, result in enumerate(results, 1):
        try:
            x, y, width, height = map(float, result["bbox"])
            image, kind = (
                str(known.get(result[key], result[key])) for key, known in (("image_id", ids), ("category_id", classes))
            )
            rows.append((image, kind, *map(repr, (x, y, x + width, y + height, float(result["score"])))))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"{name}, result {number}: it needs image_id, category_id, a bbox of 4 numbers and a score."
            ) from error
    table = pd.DataFrame(rows, columns=["id", "label", *BOX, "score"], dtype=str)
    absent = benchmark.tests["id"][~among(benchmark.tests["id"], table["id"])]
    if len(absent) and not absent_is_empty and among(table["id"], benchmark.tests["id"]).all():
        raise InputError(
            f"{name}: {len(absent):,} test images are missing ({listed(absent, 3)}). "
            "If they were run and no plant was found, say so with --absent-is-empty."
        )
    entry = from_csv(exact_csv(pd.concat([table, absent.to_frame()])), f"{name} (result n is row n + 1)", benchmark)
    return replace(entry, name=Path(name).stem)
