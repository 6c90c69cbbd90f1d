"""A run's identity, and the folder and record that follow from it."""

import re
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from plantbench.challenge.benchmark import identity_of
from plantbench.experiment.composition import Command
from plantbench.experiment.own_code import own_files
from plantbench.experiment.settings import Settings, default_config
from plantbench.experiment.starting_point import starting_models
from plantbench.files import console, digest, file_hash
from plantbench.runs.creation import open_or_create
from plantbench.runs.folder import Run, fingerprint_of
from plantbench.split_dataset import SplitDataset
from plantbench.splits import DEFAULT_FOLDS

_LIBRARIES = ["plantbench", "torch", "torchvision", "lightning", "timm", "albumentations", "numpy", "pandas", "hotcoco"]

_SPLIT_RULES = 2  # Raise it whenever the same data and settings come to give other groups or folds.

# By section, what cannot change a run's results, or reaches its identity through the data's fingerprint.
_INCIDENTAL = {
    "": ["out", "name", "logger", "cache", "test", "objective", "threads", "checkpoint_minutes", "cuda_graphs"],
    "data": [
        *("root", "workers", "format", "labels", "pots", "columns", "time_format", "skip_faulty", "published"),
        *("date_order", "time_zone", "start", "interval_minutes", "depth_unit_mm", "color_bits", "follow_trays"),
    ],
    "cv": ["only", "file"],
    "trainer": ["enable_progress_bar", "enable_model_summary", "log_every_n_steps", "profiler"],
}

# The keys that are in every identity. Never add to these. Any other setting enters an identity only when it differs
# from its default, so a new setting leaves the runs that do not use it as they are.
_ALWAYS = {
    "": "task seed minutes default_epochs default_steps decoder data cv optim loss model augment trainer",
    "data": "stages pair_seconds depth group classes train_species size batch_size sides plant_px depth_as",
    "cv": "scheme folds repeats by val_fraction test_fraction seed",
    "loss": "name smoothing",
    "optim": "name lr backbone_lr_share weight_decay momentum eps clip schedule patience factor every_epochs "
    "warmup_steps hold total_steps early_stop keep",
    "trainer": "accelerator devices num_nodes precision max_epochs max_steps check_val_every_n_epoch "
    "val_check_interval limit_train_batches limit_val_batches",
}
_TRAINER_DEFAULTS = {"accumulate_grad_batches": 1, "fast_dev_run": False, "overfit_batches": 0}


def is_incidental(key: str) -> bool:
    """Whether a dotted key is outside a run's identity."""
    first, _, rest = key.partition(".")
    return first in _INCIDENTAL[""] or rest.partition(".")[0] in _INCIDENTAL.get(first, [])


def decisive(settings: Settings) -> dict[str, Any]:
    """The settings that a run's identity is made of."""
    config, defaults = settings.as_config(), default_config() | {"trainer": _TRAINER_DEFAULTS}
    config["cv"]["folds"] = settings.cv.folds or DEFAULT_FOLDS
    # Format version 1 skipped dark frames exactly when the decoder was `path`, so that pairing is the unchanged one.
    defaults["data"] = defaults["data"] | {"skip_dark": settings.decoder == "path"}
    for section, always in _ALWAYS.items():
        values, own_defaults = (config[section], defaults[section]) if section else (config, defaults)
        for key in list(values):
            is_unused = key not in always.split() and key in own_defaults and values[key] == own_defaults[key]
            if is_unused or key in _INCIDENTAL.get(section, []):
                del values[key]
    return config


@dataclass
class PlannedRun:
    """Where a run belongs and what describes it. Nothing is written until `open`."""

    path: Path
    record: dict[str, Any]
    config: dict[str, Any]
    dataset: SplitDataset
    is_resumed: bool

    @classmethod
    def of(cls, command: Command, dataset: SplitDataset, out_is_parent: bool = False) -> PlannedRun:
        settings = command.settings
        chosen = decisive(settings)
        if settings.cv.scheme == "kfold":  # There may be fewer than the default.
            chosen["cv"]["folds"] = dataset.num_folds // settings.cv.repeats
        if settings.out and not out_is_parent:
            dataset = _as_first_split(dataset, Path(settings.out).expanduser(), chosen)
        fingerprint = fingerprint_of(dataset.truth, dataset.folds)
        earlier = starting_models(settings, dataset)
        files = own_files(chosen) | {f"the file {path}": file_hash(path) for path in dict.fromkeys(earlier.values())}
        identity = digest([chosen, fingerprint, files] if files else [chosen, fingerprint])[:10]
        path = Path(settings.out or "runs").expanduser()
        if out_is_parent or not settings.out:
            path /= f"{settings.name}-{identity}"
        about_the_job = r"\+*(out=|cv\.only=|hydra[./]|logger[.=])"
        record = {
            "identity": identity,
            "fingerprint": fingerprint,
            "settings": chosen,
            "own_files": files,
            "starting_models": {str(fold): str(path.resolve()) for fold, path in earlier.items()},
            "overrides": [word for word in command.arguments if not re.match(about_the_job, word)],
            "working_folder": str(Path.cwd()),
            "folds": dataset.num_folds,
            "split_rules": _SPLIT_RULES,
            "root": str(dataset.root),
            "format": dataset.format,
            "simulated": dataset.simulated,
            "benchmark": dataset.benchmark.identity if dataset.benchmark else identity_of(dataset.truth, dataset.folds),
            "versions": {name: version(name) for name in _LIBRARIES},
        }
        config = settings.as_config()
        config["cv"]["only"] = None
        return cls(path, record, config, dataset, is_resumed=command.requests is None)

    @property
    def exists(self) -> bool:
        return (self.path / "run.json").exists()

    def open(self) -> Run:
        return open_or_create(
            self.path, self.record, self.config, self.dataset.truth, self.dataset.folds, self.is_resumed
        )


def _as_first_split(dataset: SplitDataset, path: Path, chosen: dict[str, Any]) -> SplitDataset:
    """A run that was split by an earlier release's rules is finished on the splits that it stored."""
    if not (path / "run.json").is_file():
        return dataset
    run = Run(path)
    is_same_run = run.record["settings"] == chosen and run.record.get("split_rules", 1) < _SPLIT_RULES
    if not is_same_run or run.record["fingerprint"] == fingerprint_of(dataset.truth, dataset.folds):
        return dataset
    stored = dataset.with_splits_of(run)
    if stored is not dataset:
        console.print(f"{path} keeps the groups and splits that it was stored with. A new run would get others.")
    return stored
