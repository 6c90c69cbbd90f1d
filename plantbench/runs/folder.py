"""Reading and writing a run's files."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import yaml
from filelock import FileLock

from plantbench.errors import InputError
from plantbench.files import digest, write_json
from plantbench.runs.damage import opening, read_json, read_parquet, with_keys
from plantbench.runs.migrations import upgrade_config, upgrade_settings
from plantbench.scoring import has_labels, independent_folds, over_folds, score_folds
from plantbench.splits import PARTS, ids_in
from plantbench.tables.dataset import BOX
from plantbench.tables.truth import Truth, table_digest
from plantbench.tables.writing import write_parquet

FORMAT_VERSION = 1  # of models, benchmarks and submissions
RUN_FORMAT_VERSION = 2
_RECORD = ["task", "classes", "notes", "settings", "folds", "fingerprint", "benchmark", "root", "simulated"]
_DERIVED = "Delete it and resume the run, which writes it again."


def read_record(path: Path, what: str, keys: list[str], newest: int = FORMAT_VERSION) -> dict[str, Any]:
    """The JSON file that describes a stored run or benchmark, which has `keys` among others."""
    if not path.is_file():
        raise InputError(f"{path.parent}: this is not a {what}; it has no {path.name}.")
    record = read_json(path, ["format_version"])
    with opening(path):
        if record["format_version"] > newest:
            raise InputError(f"{path}: a newer plantbench wrote this {what}. Upgrade plantbench.")
        return with_keys(record, keys)


def fingerprint_of(truth: Truth, folds: pd.DataFrame) -> str:
    """A hash of the images, labels, groups and splits."""
    content = [name for name in ("id", "digest", "label", *BOX, "crowd", "group", "species") if name in truth.table]
    splits = folds[["fold"]].assign(part=folds["part"].cat.set_categories(PARTS).cat.codes)
    return digest([table_digest(truth.table[content]), table_digest(splits)])


def flattened(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """With dotted keys, as on the command line."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, dict):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def read_folds(path: Path) -> pd.DataFrame:
    types = {"id": pa.string(), "group": pa.string(), "part": pa.dictionary(pa.int32(), pa.string())}
    with opening(path):
        return pyarrow.csv.read_csv(
            path,
            parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
            convert_options=pyarrow.csv.ConvertOptions(column_types=types),
        ).to_pandas()[["id", "group", "fold", "part"]]


@dataclass(frozen=True)
class Fold:
    """The folder of one fold."""

    path: Path
    number: int

    @classmethod
    def of(cls, run: Path, number: int) -> Fold:
        return cls(run / f"fold-{number}", number)

    @property
    def model(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def predictions(self) -> Path:
        return self.path / "predictions.parquet"

    @property
    def checkpoint(self) -> Path:
        return self.path / "resume.ckpt"

    @property
    def history_file(self) -> Path:
        return self.path / "history.csv"

    @property
    def history(self) -> pd.DataFrame:
        """A row for each step at which something was logged. Columns that were not logged at that step are NaN."""
        with opening(self.history_file, "Delete it; only the learning curves are lost."):
            return pd.read_csv(self.history_file) if self.history_file.exists() else pd.DataFrame()

    @property
    def status(self) -> dict[str, Any]:
        path = self.path / "status.json"
        return read_json(path, []) if path.exists() else {"status": "waiting"}

    def record(self, **facts: Any) -> None:
        write_json(self.path / "status.json", self.status | facts)

    @property
    def trained(self) -> bool:
        return "steps" in self.status and self.model.exists()

    def lock(self, name: str = "job") -> FileLock:
        self.path.mkdir(exist_ok=True)
        return FileLock(self.path / f".{name}.lock")


def mean_validation(folds: list[Fold], metric: str) -> float | None:
    """The mean score of the kept weights, over those of the folds that have one."""
    values = [fold.status.get("validation", {}).get(metric) for fold in folds]
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


class Run:
    """A run folder, finished or not.

    Args:
        path: The folder, or another `Run`.

    Attributes:
        record: The contents of run.json.
    """

    def __init__(self, path: Run | Path | str) -> None:
        self.path: Path = path.path if isinstance(path, Run) else Path(path)
        self.record = read_record(self.path / "run.json", "run", _RECORD, RUN_FORMAT_VERSION)
        upgrade_settings(self.record["settings"], self.record["format_version"])

    @property
    def name(self) -> str:
        return self.path.resolve().name

    @property
    def task(self) -> str:
        return self.record["task"]

    @cached_property
    def config(self) -> dict[str, Any]:
        """The resolved configuration."""
        with opening(path := self.path / "config.yaml"):
            config = with_keys(yaml.safe_load(path.read_bytes()), [*self.record["settings"], "trainer"])
            upgrade_config(config, self.record["format_version"])
            for section in ("data", "trainer"):
                with_keys(config[section], self.record["settings"][section])
        return config

    @cached_property
    def truth(self) -> Truth:
        """The labels and metadata of all samples."""
        return Truth(self.task, read_parquet(self.path / "truth.parquet"), self.record["classes"], self.record["notes"])

    @cached_property
    def folds(self) -> pd.DataFrame:
        """The table of folds.csv."""
        folds = read_folds(self.path / "folds.csv")
        if fingerprint_of(self.truth, folds) != self.record["fingerprint"]:
            raise InputError(
                f"{self.path}: folds.csv or truth.parquet is cut off or was edited, so it no longer fits run.json. "
                "Restore it from a copy."
            )
        return folds

    def fold(self, number: int) -> Fold:
        """One fold's `history`, `status` and files."""
        if not 0 <= number < self.record["folds"]:
            raise InputError(f"{self.path}: there is no fold {number}; its folds are 0 to {self.record['folds'] - 1}.")
        return Fold.of(self.path, number)

    @property
    def all_folds(self) -> list[Fold]:
        return [self.fold(number) for number in range(self.record["folds"])]

    def ids(self, fold: int, part: str) -> pd.Series:
        """The samples in a fold's `train`, `val` or `test` split."""
        return ids_in(self.folds, fold, part)

    @property
    def predictions(self) -> pd.DataFrame:
        """The test predictions of every finished fold."""
        tables = [read_parquet(fold.predictions, _DERIVED) for fold in self.all_folds if fold.predictions.exists()]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame({"fold": [], "id": []})

    def score(self, predictions: pd.DataFrame) -> dict[str, Any]:
        labelled = has_labels(self.truth, predictions["id"])
        scores = score_folds(self.truth, self.folds, predictions if labelled else predictions[:0])
        if not labelled or not scores["folds_planned"]:  # nothing to score: finished means trained
            finished = [fold.number for fold in self.all_folds if fold.trained]
            planned = self.record["folds"]
            scores |= {"complete": len(finished) == planned, "folds_finished": finished, "folds_planned": planned}
        else:
            own = [self.fold(number).status.get("own_test_scores", {}) for number in scores["folds_finished"]]
            for name in dict.fromkeys(name for values in own for name in values):
                scores["metrics"][name] = over_folds(
                    [values.get(name) for values in own], independent_folds(self.folds)
                )
        return scores | {"simulated": self.record["simulated"]}

    @property
    def scores(self) -> dict[str, Any]:
        """The contents of `scores.json`, or of what it will be."""
        path = self.path / "scores.json"
        return read_json(path, ["metrics", "complete"], _DERIVED) if path.exists() else self.score(self.predictions)

    def derive(self) -> None:
        """Write the files that follow from the finished folds. The caller holds `lock`."""
        if len(predictions := self.predictions):
            write_parquet(self.path / "predictions.parquet", predictions)
        write_json(self.path / "scores.json", self.score(predictions))

    def lock(self) -> FileLock:
        return FileLock(self.path / ".run.lock")
