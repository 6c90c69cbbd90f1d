"""A frozen benchmark: truth, folds and protocol."""

import hmac
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.files import digest, write_bytes, write_json
from plantbench.runs.damage import opening, read_parquet
from plantbench.runs.folder import FORMAT_VERSION, read_folds, read_record
from plantbench.specs import SPECS
from plantbench.tables.dataset import BOX
from plantbench.tables.truth import Truth, among, table_digest
from plantbench.tables.writing import exact_csv, write_parquet

_RECORD = ["identity", "name", "task", "classes", "side", "simulated"]


def labels_digest(truth: Truth) -> str:
    """The same for two copies of a dataset that have the same ids and labels."""
    columns = [column for column in ("id", "label", *BOX, "crowd") if column in truth.table]
    return digest([truth.task, truth.classes, table_digest(truth.table[columns].sort_values(columns))])


def tests_digest(folds: pd.DataFrame) -> str:
    return table_digest(folds.loc[folds["part"] == "test", ["fold", "id"]].sort_values(["fold", "id"]))


def identity_of(truth: Truth, folds: pd.DataFrame, salt: str | None = None) -> str:
    """The version of a benchmark. A hidden one's is keyed with a `salt` that only its private side has."""
    unsalted = digest([labels_digest(truth), tests_digest(folds)])
    return (hmac.new(salt.encode(), unsalted.encode(), "sha256").hexdigest() if salt else unsalted)[:16]


def _read_tables(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    return read_parquet(path / "truth.parquet"), read_folds(path / "folds.csv")


def _contents(tables: tuple[pd.DataFrame, pd.DataFrame]) -> str:
    """Unlike the version, this also covers groups, times and training splits."""
    return digest([table_digest(table) for table in tables])


def write_benchmark(path: Path, record: dict[str, Any], truth: Truth, folds: pd.DataFrame) -> None:
    write_parquet(path / "truth.parquet", truth.table)
    write_bytes(path / "folds.csv", exact_csv(folds))
    about = {"format_version": FORMAT_VERSION, "task": truth.task, "classes": truth.classes}
    write_json(path / "benchmark.json", about | record | {"contents": _contents(_read_tables(path))})


class Benchmark:
    """An open benchmark, or one side of a hidden one. Given the folder above both sides, `side` is opened."""

    def __init__(self, path: Path | str, side: str = "public") -> None:
        path = Path(path)
        path = path.parent if path.name == "benchmark.json" else path
        self.path = path / side if (path / side / "benchmark.json").exists() else path
        self.record = read_record(self.path / "benchmark.json", "benchmark", _RECORD)
        self.identity: str = self.record["identity"]
        self.name: str = self.record["name"]
        self.spec = SPECS[self.record["task"]]
        #: What `freeze` has to tell the organiser.
        self.notes: list[str] = []

    @property
    def is_blind(self) -> bool:
        """The public side of a hidden benchmark, where the test split has no labels."""
        return self.record["side"] == "public"

    @cached_property
    def _checked(self) -> tuple[Truth, pd.DataFrame]:
        table, folds = _read_tables(self.path)
        truth = Truth(self.record["task"], table, self.record["classes"])
        with opening(self.path / "truth.parquet"):
            if "contents" in self.record:
                is_intact = _contents((table, folds)) == self.record["contents"]
            else:  # Format version 1 has only the version, which a public side cannot work out.
                is_intact = (
                    len(folds) == len(truth.samples) if self.is_blind else identity_of(truth, folds) == self.identity
                )
            if "salt" in self.record:
                is_intact &= identity_of(truth, folds, self.record["salt"]) == self.identity
        if not is_intact:
            raise InputError(
                f"{self.path}: truth.parquet or folds.csv is cut off or was edited, so this is no longer version "
                f"{self.identity}. Restore it from a copy, or freeze a new version."
            )
        return truth, folds

    @property
    def truth(self) -> Truth:
        return self._checked[0]

    @property
    def folds(self) -> pd.DataFrame:
        return self._checked[1]

    @cached_property
    def tests(self) -> pd.DataFrame:
        return self.folds.loc[self.folds["part"] == "test", ["fold", "id"]].reset_index(drop=True)

    def adopt(self, own: Truth) -> Truth:
        """A user's copy of the data, checked against the benchmark and given its groups."""
        if labels_digest(own) != labels_digest(self.truth):
            ours, theirs = self.truth.samples["id"], own.samples["id"]
            causes = [
                f"{len(ids):,} samples are {what} ({listed(ids, 3)})"
                for what, ids in (("missing", ours[~among(ours, theirs)]), ("extra", theirs[~among(theirs, ours)]))
                if len(ids)
            ]
            raise InputError(
                f"{self.path}: data.root is not the data of this benchmark: "
                f"{' and '.join(causes) or 'the labels differ'}. "
                f"It was frozen with {self.record['protocol']['data']}."
            )
        groups = self.truth.samples.set_index("id")["group"]
        return replace(own, table=own.table.assign(group=own.table["id"].map(groups)))
