"""The commands that take Hydra overrides, as functions."""

from dataclasses import asdict
from pathlib import Path

from plantbench.challenge.benchmark import Benchmark
from plantbench.challenge.freezing import write_frozen
from plantbench.errors import InputError
from plantbench.experiment.loop import Job
from plantbench.experiment.settings import composed
from plantbench.experiment.study import Study
from plantbench.runs.folder import Run


def run(*overrides: str) -> Run:
    """Train and score every fold, or go on where the same call stopped.

    >>> run("experiment=species", "data.root=seedlings", "cv.folds=5").scores["metrics"]["accuracy"]["mean"]
    """
    return Job(composed(overrides), list(overrides)).finish()


def prepare(*overrides: str) -> list[Path]:
    """Fetch the weights and fill the cache for every fold, so that `run` needs no network. Returns its files."""
    from plantbench.experiment.inputs import Inputs
    from plantbench.tasks.hardware import Hardware

    settings = composed(overrides)
    inputs = Inputs(Study.of(settings))
    hardware = Hardware.choose(settings.trainer["accelerator"], settings.trainer["precision"], settings.threads)
    inputs.items(inputs.new_predictor(0, hardware))
    sources = {inputs.preprocessing(inputs.truth(fold, "train"))[0] for fold in inputs.study.folds["fold"].unique()}
    return sorted(inputs.pixels(source).path for source in sources)


def freeze(*overrides: str, hidden: bool = False) -> Benchmark:
    """Write the truth, folds and protocol to `out=`, with no training. `hidden` keeps the test labels apart."""
    flags = {word: word.lower().endswith("true") for word in overrides if word.lstrip("+").startswith("hidden=")}
    hidden, overrides = hidden or any(flags.values()), tuple(word for word in overrides if word not in flags)
    if hidden and not any(word.startswith("cv=") for word in overrides):
        overrides = (*overrides, "cv=holdout", "cv.repeats=1")
    settings = composed(overrides)
    if not settings.out:
        raise InputError("Say where the benchmark goes, with out=FOLDER.")
    settings.cv.val_fraction, settings.data.train_species = 0, None
    study, out = Study.of(settings), Path(settings.out).expanduser()
    data = {key: getattr(settings.data, key) for key in ("group", "classes", "stages")}
    cv = {key: value for key, value in asdict(settings.cv).items() if key not in ("file", "only", "val_fraction")}
    record = {"name": out.resolve().name, "simulated": study.simulated, "protocol": {"data": data, "cv": cv}}
    return write_frozen(out, study.root, study.truth, study.folds, record, hidden)
