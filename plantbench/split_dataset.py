"""A dataset that has been read and split into folds. No torch is imported here."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.challenge.benchmark import Benchmark
from plantbench.errors import InputError
from plantbench.formats import read_dataset
from plantbench.preprocessing.cache import Cache, Pixels
from plantbench.preprocessing.sources import Source
from plantbench.runs.folder import Run, fingerprint_of
from plantbench.specs import Sampling, TaskSpec
from plantbench.splits import DEFAULT_FOLDS, PARTS, Scheme, ids_in, make_folds, validation_notes
from plantbench.tables.truth import Truth


@dataclass
class SplitDataset:
    """The truth of one task and its folds table. The datamodules of all folds can share one."""

    root: Path
    format: str
    simulated: bool
    truth: Truth
    folds: pd.DataFrame
    cache: Cache
    benchmark: Benchmark | None = None
    _pixels: dict[Source, Pixels] = field(default_factory=dict, repr=False)

    @classmethod
    def read(
        cls,
        spec: TaskSpec,
        root: Path | str,
        sampling: Sampling,
        cv: Scheme,
        cache: Cache,
        train_species: list[str] | None = None,
        train_fraction: float = 1.0,
    ) -> SplitDataset:
        benchmark = _benchmark(spec, cv)
        if benchmark and benchmark.is_blind:
            folder, format, simulated = benchmark.path, "benchmark", benchmark.record["simulated"]
            truth = benchmark.truth
        else:
            dataset = read_dataset(root, sampling, cache.path)
            folder, format, simulated = dataset.root, dataset.format, dataset.simulated
            truth = spec.truth(dataset, sampling, cache.path)
            spec.check_trainable(truth, folder)
            if benchmark:
                truth = benchmark.adopt(truth)
        folds = make_folds(truth, cv, train_species, benchmark.folds if benchmark else None, train_fraction)
        groups = truth.samples["group"].nunique()
        if cv.scheme == "kfold" and cv.folds is None and groups < DEFAULT_FOLDS:
            truth.notes.append(f"There are only {groups} groups, so there are {groups} folds, not {DEFAULT_FOLDS}.")
        truth.notes.extend(validation_notes(truth, folds))
        return cls(folder.resolve(), format, simulated, truth, folds, cache, benchmark)

    def with_splits_of(self, run: Run) -> SplitDataset:
        """With the groups and folds that a run has stored, if its images and labels are these."""
        ours, theirs = self.truth.table, run.truth.table
        if len(ours) == len(theirs):
            truth = replace(self.truth, table=ours.assign(group=theirs["group"]))
            if fingerprint_of(truth, run.folds) == run.record["fingerprint"]:
                return replace(
                    self, truth=truth, folds=run.folds.assign(part=run.folds["part"].cat.set_categories(PARTS))
                )
        return self

    @property
    def num_folds(self) -> int:
        return int(self.folds["fold"].max()) + 1

    def check_fold(self, fold: int) -> None:
        if not 0 <= fold < self.num_folds:
            raise InputError(f"{self.root}: there is no fold {fold}; its folds are 0 to {self.num_folds - 1}.")

    def folds_with(self, split: str) -> set[int]:
        """The folds in which `train`, `val` or `test` is not empty."""
        return set(self.folds["fold"][self.folds["part"] == split].unique().tolist())

    def split(self, fold: int, split: str) -> Truth:
        return self.truth.only(ids_in(self.folds, fold, split))

    def rows_of(self, split: Truth) -> np.ndarray:
        """The position of each of the split's samples among all samples, and so in `pixels`."""
        return pd.Index(self.truth.samples["id"]).get_indexer(split.samples["id"])

    def pixels(self, source: Source) -> Pixels:
        """The preprocessed pixels of all samples. The first call fills the cache."""
        if source not in self._pixels:
            self._pixels[source] = Pixels(source, self.root, self.truth.samples, self.cache)
        return self._pixels[source]


def _benchmark(spec: TaskSpec, cv: Scheme) -> Benchmark | None:
    if (cv.scheme == "benchmark") != bool(cv.file):
        raise InputError("cv=benchmark and cv.file=BENCHMARK go together. Give both, or neither.")
    if not cv.file:
        return None
    benchmark = Benchmark(cv.file)
    if benchmark.spec is not spec:
        raise InputError(f"{benchmark.path} is a {benchmark.spec.name} benchmark, not one of {spec.name}.")
    if benchmark.record["side"] == "private":
        raise InputError(f"{benchmark.path} is the private side of a hidden benchmark. Train on its public side.")
    return benchmark
