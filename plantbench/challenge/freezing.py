"""Writing a benchmark: open, or hidden with a public and a private side."""

from pathlib import Path
from typing import Any

import pandas as pd

from plantbench.challenge.benchmark import Benchmark, identity_of, write_benchmark
from plantbench.challenge.codabench import bundle
from plantbench.challenge.entries import coco_index
from plantbench.challenge.hidden import hide
from plantbench.errors import InputError
from plantbench.files import whole_folder, write_bytes, write_json
from plantbench.scoring.comparison import too_few_groups
from plantbench.tables.truth import Truth
from plantbench.tables.writing import exact_csv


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
            for name, side in hide(scratch / "public", root, truth.only(folds["id"]), folds, record).items():
                _write_side(scratch / name, *side)
        else:
            _write_side(scratch, record | {"identity": identity_of(truth, folds), "side": "open"}, truth, folds)
        write_bytes(scratch / "codabench.zip", bundle(Benchmark(scratch, "private")))
        _refuse_unless_empty(out)  # Another command may have finished meanwhile.
    benchmark = Benchmark(out)
    benchmark.notes = [*truth.notes, *too_few_groups(folds["group"][folds["part"] == "test"].nunique())]
    return benchmark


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
