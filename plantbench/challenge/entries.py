"""A stranger's predictions, checked against a benchmark without its truth."""

import json
from typing import Any

import numpy as np
import pandas as pd

from plantbench.challenge.benchmark import Benchmark
from plantbench.errors import InputError, listed
from plantbench.scoring.detection import MAX_BOXES
from plantbench.tables.dataset import BOX
from plantbench.tables.sheets import Sheet, parse_sheet
from plantbench.tables.truth import among, probability_columns
from plantbench.tables.writing import exact_csv, unguarded

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def limits(benchmark: Benchmark) -> tuple[int, int]:
    """The most rows and bytes that predictions for this benchmark may have."""
    tests, classes = len(benchmark.tests), len(benchmark.record["classes"])
    rows = 100_000 + 1000 * tests if benchmark.record["task"] == "detection" else 1000 + 3 * tests
    row_bytes = 250 if benchmark.record["task"] == "detection" else 250 + 10 * classes
    return rows, min(2**20 + rows * row_bytes, 2**30)


def from_csv(data: bytes, name: str, benchmark: Benchmark) -> pd.DataFrame:
    """The columns that scoring needs. Whatever else the file claims is dropped."""
    most_rows, _ = limits(benchmark)
    if max(data.count(b"\n"), data.count(b"\r")) > most_rows:
        raise InputError(f"{name}: the file is over this benchmark's limit of {most_rows:,} rows.")
    classes, detects = benchmark.record["classes"], benchmark.record["task"] == "detection"
    required: dict[str, list[str]] = {column: [] for column in ["id", *[*BOX, "score"] * detects]}
    optional = ["fold", "label", "counted"] if detects else ["fold", "predicted", *probability_columns(classes)]
    sheet = parse_sheet(data, name, required, {column: [] for column in optional}, most_columns=len(classes) + 50)
    table = _placed(sheet, benchmark, once=not detects)
    table = table.join(_boxes(sheet, table, benchmark) if detects else _classes(sheet, classes))
    return table.reset_index(drop=True)


def _known(sheet: Sheet, column: str, names: pd.Series) -> pd.Series:
    """The cells, less the apostrophe that guards a name from spreadsheets."""
    cells = sheet.cells[column]
    return cells if (found := among(cells, names)).all() else cells.where(found, unguarded(cells))


def _placed(sheet: Sheet, benchmark: Benchmark, once: bool) -> pd.DataFrame:
    tests = benchmark.tests
    sheet.text("id")
    table = pd.DataFrame({"id": _known(sheet, "id", tests["id"])})
    sheet.refuse(
        ~among(table["id"], tests["id"]),
        "id",
        f"is not a test sample of {benchmark.name}. Is this the right benchmark?",
    )
    if "fold" in sheet:
        table.insert(0, "fold", sheet.numbers("fold"))
    elif tests["id"].duplicated().any():
        raise InputError(
            f"{sheet.name}: this benchmark tests a sample in several folds, so the file needs a fold column."
        )
    else:
        table.insert(0, "fold", tests["fold"].to_numpy()[pd.Index(tests["id"]).get_indexer(table["id"])])
    position = pd.MultiIndex.from_frame(tests).get_indexer(pd.MultiIndex.from_frame(table))
    sheet.refuse(
        pd.Series(position < 0, table.index), "id", "is not tested in that fold. Use the benchmark's folds.csv."
    )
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


def _named(sheet: Sheet, column: str, classes: list[str], needed: Any = True) -> pd.Series:
    names = _known(sheet, column, pd.Series(classes))
    sheet.refuse(
        ~among(names, pd.Series(classes)) & needed,
        column,
        f"is an unknown class. The classes are {listed(classes, 50)}.",
    )
    return names.where(needed & (names != ""))


def _share(sheet: Sheet, column: str, blank: bool = False) -> pd.Series:
    values = sheet.numbers(column, blank)
    sheet.refuse((values < 0) | (values > 1), column, "is not between 0 and 1.")
    return values


def _classes(sheet: Sheet, classes: list[str]) -> pd.DataFrame:
    wanted, given = probability_columns(classes), [column for column in sheet.cells if column.startswith("p_")]
    if given and set(given) != set(wanted):
        odd = [f"{name} is missing" for name in wanted if name not in given] + [
            f"{name} is an unknown class" for name in given if name not in wanted
        ]
        raise InputError(f"{sheet.name}: {listed(odd, 4)}. Give a p_ column for every class, or none.")
    if not given and "predicted" not in sheet:
        raise InputError(f"{sheet.name}: no column is named predicted, and there are no p_<class> columns.")
    p = pd.DataFrame({column: _share(sheet, column) for column in wanted if given}, index=sheet.cells.index)
    if given:
        sheet.refuse((p.sum(axis=1) - 1).abs() > 0.02, "id", "has probabilities that do not sum to 1.")
        p = p.div(p.sum(axis=1).where(lambda total: total > 1 + 1e-4, 1), axis=0)  # no credit for an excess
    predicted = (
        _named(sheet, "predicted", classes) if "predicted" in sheet else np.array(classes)[p.to_numpy().argmax(axis=1)]
    )
    return p.assign(predicted=predicted)


def _boxes(sheet: Sheet, placed: pd.DataFrame, benchmark: Benchmark) -> pd.DataFrame:
    boxes = pd.DataFrame({side: sheet.numbers(side, blank=True) for side in BOX}).assign(
        score=_share(sheet, "score", True)
    )
    full, empty = boxes.notna().all(axis=1), boxes.isna().all(axis=1)
    sheet.refuse(~full & ~empty, "id", "has only part of a box. Give all four sides and the score, or none.")
    sheet.refuse(
        empty & placed.duplicated(keep=False), "id", "has an empty row, which means no plants, and other rows too."
    )
    size = benchmark.truth.samples.set_index("id")[["width", "height"]].reindex(placed["id"]).set_axis(placed.index)
    for low, high, side in (("xmin", "xmax", "width"), ("ymin", "ymax", "height")):
        sheet.refuse(boxes[high] <= boxes[low], high, f"is not greater than {low}. Boxes are xmin, ymin, xmax, ymax.")
        outside = (
            (boxes[low] >= size[side])
            | (boxes[high] <= 0)
            | (boxes[low] < -size[side])
            | (boxes[high] > 2 * size[side])
        )
        sheet.refuse(outside, low, "puts the box outside its image. Boxes are in pixels of the original image.")
    if full.any() and boxes[BOX].max(axis=None) <= 1:
        raise InputError(f"{sheet.name}: the boxes are fractions of the image. Give them in pixels.")
    classes = benchmark.record["classes"]
    if "label" not in sheet and len(classes) > 1:
        raise InputError(f"{sheet.name}: no column is named label, and this benchmark has several classes.")
    boxes["label"] = (
        _named(sheet, "label", classes, full) if "label" in sheet else pd.Series(classes[0], boxes.index).where(full)
    )
    counted = sheet.cells["counted"].str.lower().map(_TRUTHS) if "counted" in sheet else boxes["score"] >= 0.5
    sheet.refuse(counted.isna() & full, "counted", "is neither true nor false.")
    return boxes.assign(counted=counted.eq(True) & full)


def coco_index(benchmark: Benchmark) -> dict[str, Any]:
    """The numbers by which a COCO results file names images and classes."""
    images = benchmark.truth.samples[["id", "image", "width", "height"]].rename(
        columns={"id": "name", "image": "file_name"}
    )
    return {
        "images": [{"id": number, **image} for number, image in enumerate(images.to_dict("records"), 1)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(benchmark.record["classes"], 1)],
    }


def from_coco(data: bytes, name: str, benchmark: Benchmark, absent_is_empty: bool) -> pd.DataFrame:
    if benchmark.record["task"] != "detection":
        raise InputError(
            f"{name}: COCO results are for detection, and {benchmark.name} is a {benchmark.record['task']} benchmark."
        )
    if data.count(b"{") + data.count(b"[") > 2 * limits(benchmark)[0]:
        raise InputError(f"{name}: the file is over this benchmark's limit of {limits(benchmark)[0]:,} results.")
    try:
        results = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: the JSON is damaged ({str(error)[:200]}).") from error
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
    return from_csv(exact_csv(pd.concat([table, absent.to_frame()])), f"{name} (result n is row n + 1)", benchmark)
