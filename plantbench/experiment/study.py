"""The data that a configuration names: its truth, its folds and its run folder. No network is built here."""

import re
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from plantbench.challenge.benchmark import Benchmark, identity_of
from plantbench.errors import InputError
from plantbench.experiment.settings import Settings, decisive, species_list
from plantbench.files import digest
from plantbench.formats import read_dataset
from plantbench.runs.folder import Run
from plantbench.specs import SPECS
from plantbench.splits import make_folds
from plantbench.tables.dataset import BOX
from plantbench.tables.truth import Truth, table_digest

_LIBRARIES = ["plantbench", "torch", "torchvision", "lightning", "timm", "albumentations", "numpy", "pandas", "hotcoco"]


@dataclass
class Study:
    settings: Settings
    root: Path
    format: str
    simulated: bool
    truth: Truth
    folds: pd.DataFrame
    benchmark: Benchmark | None = None

    @classmethod
    def of(cls, settings: Settings) -> "Study":
        data, cache = settings.data, settings.cache.path
        if (settings.cv.scheme == "benchmark") != bool(settings.cv.file):
            raise InputError("cv=benchmark and cv.file=BENCHMARK go together. Give both, or neither.")
        benchmark = Benchmark(settings.cv.file) if settings.cv.file else None
        if benchmark and benchmark.record["task"] != settings.task:
            raise InputError(f"{benchmark.path} is a {benchmark.record['task']} benchmark, not one of {settings.task}.")
        if benchmark and benchmark.record["side"] == "private":
            raise InputError(f"{benchmark.path} is the private side of a hidden benchmark. Train on its public side.")
        if benchmark and benchmark.is_blind:
            root, format, simulated, truth = benchmark.path, "benchmark", benchmark.record["simulated"], benchmark.truth
        else:
            dataset = read_dataset(data.root, data, cache)
            root, format, simulated = dataset.root, dataset.format, dataset.simulated
            truth = SPECS[settings.task].truth(dataset, data, cache)
            truth = benchmark.adopt(truth) if benchmark else truth
        given = benchmark.folds if benchmark else None
        folds = make_folds(truth, settings.cv, species_list(data.train_species), given)
        return cls(settings, root.resolve(), format, simulated, truth, folds, benchmark)

    def open_run(self, overrides: list[str], out_is_parent: bool = False) -> Run:
        settings, table = self.settings, self.truth.table
        content = [name for name in ("id", "digest", "label", *BOX, "crowd", "group", "species") if name in table]
        parts = self.folds.assign(part=self.folds["part"].cat.codes)[["fold", "part"]]
        fingerprint = digest([table_digest(table[content]), table_digest(parts)])
        identity = digest([decisive(settings), fingerprint])[:10]
        path = Path(settings.out or "runs").expanduser()
        if out_is_parent or not settings.out:
            path /= f"{settings.name}-{identity}"
        record = {
            "identity": identity,
            "fingerprint": fingerprint,
            "settings": decisive(settings),
            "overrides": [
                word for word in overrides if not re.match(r"\+*(out=|cv\.only=|hydra[./]|logger[.=])", word)
            ],
            "folds": int(self.folds["fold"].max()) + 1,
            "root": str(self.root),
            "format": self.format,
            "simulated": self.simulated,
            "benchmark": self.benchmark.identity if self.benchmark else identity_of(self.truth, self.folds),
            "versions": {name: version(name) for name in _LIBRARIES},
        }
        config = asdict(settings)
        config["cv"]["only"] = None
        return Run.open_or_create(path, record, config, self.truth, self.folds)
