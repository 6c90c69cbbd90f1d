"""Reading and writing a run's files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import yaml
from filelock import FileLock

from plantbench.errors import InputError, listed
from plantbench.files import write_bytes, write_json, write_text
from plantbench.scoring import has_labels, score_folds
from plantbench.splits import ids_in
from plantbench.tables.truth import Truth
from plantbench.tables.writing import exact_csv, write_parquet

FORMAT_VERSION = 1


def read_record(path: Path, what: str) -> dict[str, Any]:
    """The JSON file that describes a stored run or benchmark."""
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"{path.parent}: this is not a {what}; it has no {path.name}.") from error
    except ValueError as error:
        raise InputError(f"{path}: the file is damaged ({error}). Restore it from a copy.") from error
    if record.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{path}: a newer plantbench wrote this {what}. Upgrade plantbench.")
    return record


def read_folds(path: Path) -> pd.DataFrame:
    types = {"id": pa.string(), "group": pa.string(), "part": pa.dictionary(pa.int32(), pa.string())}
    return pyarrow.csv.read_csv(
        path,
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(column_types=types),
    ).to_pandas()


@dataclass(frozen=True)
class Fold:
    path: Path
    number: int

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
    def history(self) -> pd.DataFrame:
        path = self.path / "history.csv"
        return pd.read_csv(path) if path.exists() else pd.DataFrame()

    def write_history(self, rows: list[dict[str, Any]]) -> None:
        write_text(self.path / "history.csv", pd.DataFrame(rows).to_csv(index=False))

    @property
    def status(self) -> dict[str, Any]:
        path = self.path / "status.json"
        return json.loads(path.read_bytes()) if path.exists() else {"status": "waiting"}

    def record(self, **facts: Any) -> None:
        write_json(self.path / "status.json", self.status | facts)

    @property
    def trained(self) -> bool:
        return "steps" in self.status and self.model.exists()

    def lock(self, name: str = "job") -> FileLock:
        self.path.mkdir(exist_ok=True)
        return FileLock(self.path / f".{name}.lock")


class Run:
    """A run folder, finished or not."""

    def __init__(self, path: "Run | Path | str") -> None:
        self.path: Path = path.path if isinstance(path, Run) else Path(path)
        self.record = read_record(self.path / "run.json", "run")

    @classmethod
    def open_or_create(
        cls, path: Path, record: dict[str, Any], config: dict[str, Any], truth: Truth, folds: pd.DataFrame
    ) -> "Run":
        """`record` holds the `identity`, and the `settings` and `fingerprint` that it is the hash of."""
        if path.is_file():
            raise InputError(f"{path}: this is a file. Give a folder as `out`.")
        path.mkdir(parents=True, exist_ok=True)
        with FileLock(path / ".run.lock"):
            if not (path / "run.json").exists():
                begun = path / ".begun"
                if not begun.exists() and (others := [p.name for p in path.iterdir() if not p.name.startswith(".")]):
                    raise InputError(
                        f"{path}: the folder holds other files ({listed(others, 3)}). Choose another `out`."
                    )
                begun.touch()
                write_text(path / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
                write_bytes(path / "folds.csv", exact_csv(folds))
                write_parquet(path / "truth.parquet", truth.table)
                about = {"task": truth.task, "classes": truth.classes, "notes": truth.notes}
                write_json(path / "run.json", {"format_version": FORMAT_VERSION, **about, **record})
                begun.unlink()
        run = cls(path)
        if changes := list(_differences(run.record["settings"], record["settings"])) + [
            "the images, labels or groups have changed"
        ] * (run.record["fingerprint"] != record["fingerprint"]):
            raise InputError("\n  ".join([f"{path} holds another run. Choose another `out`, or undo:", *changes]))
        run.__dict__.update(truth=truth, folds=folds)
        return run

    @property
    def name(self) -> str:
        return self.path.resolve().name

    @property
    def task(self) -> str:
        return self.record["task"]

    @cached_property
    def config(self) -> dict[str, Any]:
        return yaml.safe_load((self.path / "config.yaml").read_bytes())

    @cached_property
    def truth(self) -> Truth:
        return Truth(
            self.task, pd.read_parquet(self.path / "truth.parquet"), self.record["classes"], self.record["notes"]
        )

    @cached_property
    def folds(self) -> pd.DataFrame:
        return read_folds(self.path / "folds.csv")

    def fold(self, number: int) -> Fold:
        if not 0 <= number < self.record["folds"]:
            raise InputError(f"{self.path}: there is no fold {number}; its folds are 0 to {self.record['folds'] - 1}.")
        return Fold(self.path / f"fold-{number}", number)

    @property
    def all_folds(self) -> list[Fold]:
        return [self.fold(number) for number in range(self.record["folds"])]

    def ids(self, fold: int, part: str) -> pd.Series:
        return ids_in(self.folds, fold, part)

    @property
    def predictions(self) -> pd.DataFrame:
        """The test predictions of every finished fold."""
        tables = [pd.read_parquet(fold.predictions) for fold in self.all_folds if fold.predictions.exists()]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame({"fold": [], "id": []})

    def score(self, predictions: pd.DataFrame) -> dict[str, Any]:
        labelled = has_labels(self.truth, predictions["id"])
        scores = score_folds(self.truth, self.folds, predictions if labelled else predictions[:0])
        if not labelled or not scores["folds_planned"]:  # nothing to score: finished means trained
            finished = [fold.number for fold in self.all_folds if fold.trained]
            planned = self.record["folds"]
            scores |= {"complete": len(finished) == planned, "folds_finished": finished, "folds_planned": planned}
        return scores | {"simulated": self.record["simulated"]}

    @property
    def scores(self) -> dict[str, Any]:
        """The contents of `scores.json`, or of what it will be."""
        path = self.path / "scores.json"
        return json.loads(path.read_bytes()) if path.exists() else self.score(self.predictions)

    def derive(self) -> None:
        """Write the files that follow from the finished folds. The caller holds `lock`."""
        if len(predictions := self.predictions):
            write_parquet(self.path / "predictions.parquet", predictions)
        write_json(self.path / "scores.json", self.score(predictions))

    def lock(self) -> FileLock:
        return FileLock(self.path / ".run.lock")


def _differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key in old | new:
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            yield from _differences(old[key], new[key], f"{prefix}{key}.")
        elif old.get(key) != new.get(key):
            yield f"{prefix}{key}: {old.get(key)} there, {new.get(key)} here"
