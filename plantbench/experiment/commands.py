"""The commands that take Hydra overrides, as functions."""

from contextlib import chdir
from dataclasses import asdict
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from plantbench.challenge.benchmark import Benchmark
from plantbench.challenge.freezing import write_frozen
from plantbench.errors import InputError
from plantbench.experiment.composition import Command, settings_from
from plantbench.experiment.identity import is_incidental
from plantbench.experiment.job import Job
from plantbench.experiment.overrides import PATH_KEYS
from plantbench.experiment.requests import key_of
from plantbench.runs.folder import Run


def run(*overrides: str, config_dir: Path | str | None = None) -> Run:
    """Train and score every fold, or resume where the same call stopped.

    Args:
        *overrides: Hydra overrides, as on the command line.
        config_dir: A folder with YAML files of your own, as for `--config-dir`.

    Returns:
        The finished run.

    Example:
        >>> run("experiment=species", "data.root=seedlings", "cv.folds=5").scores["metrics"]["accuracy"]["mean"]
    """
    return Job(Command.compose(overrides, config_dir)).finish()


def resume(run: Run | Path | str, *overrides: str) -> Run:
    """Finish a run from its stored settings, whatever the recipes and defaults have become since.

    Args:
        run: The run, or its folder.
        *overrides: Only settings that cannot change the result, such as `data.root` if the data has moved,
            `test=true`, `cv.only` or `threads`.

    Returns:
        The finished run.
    """
    run = Run(Run(run).path.resolve())
    # Relative paths and the user's modules are found from where the run was started.
    started_in = Path(run.record.get("working_folder", "."))
    started_in = started_in if started_in.is_dir() else Path()
    config: Any = OmegaConf.create(run.config | {"out": str(run.path)})
    if not (started_in / Path(config.data.root).expanduser()).exists():
        config.data.root = run.record["root"]
    for override in overrides:
        key, value = key_of(override), override.partition("=")[2]
        if key == "out" or not is_incidental(key):
            raise InputError(f"{key} cannot be changed when resuming. Start another run with `plantbench run`.")
        if key in PATH_KEYS:
            OmegaConf.update(config, key, str(Path(value).expanduser().resolve()))
        else:
            config.merge_with_dotlist([f"{'logger.name' if key == 'logger' else key}={value}"])
    with chdir(started_in):
        stored: Any = OmegaConf.to_container(config)
        return Job(Command(settings_from(stored), run.record["overrides"])).finish()


def prepare(*overrides: str, config_dir: Path | str | None = None) -> list[Path]:
    """Fetch the weights and fill the cache for every fold, so that `run` needs no network.

    Args:
        *overrides: Those of `run`.
        config_dir: A folder with YAML files of your own, as for `--config-dir`.

    Returns:
        The cache's files of pixels.
    """
    from plantbench.experiment.components import build_datamodule
    from plantbench.experiment.folds import initial_network
    from plantbench.hardware import Hardware

    settings = Command.compose(overrides, config_dir).settings
    dataset = settings.read_dataset()
    hardware = Hardware.choose(settings.trainer["accelerator"], settings.trainer["precision"], settings.threads)
    files = {}
    for fold in range(dataset.num_folds):
        data = build_datamodule(settings, dataset, fold)
        if data.source not in files:  # Folds nearly always share their preprocessing.
            files[data.source] = data.fill_cache(initial_network(settings, data), hardware)
    return sorted(files.values())


def freeze(*overrides: str, hidden: bool = False, config_dir: Path | str | None = None) -> Benchmark:
    """Write the truth, folds and protocol as a benchmark, with no training.

    Args:
        *overrides: Those of `run`, with `out=` for the benchmark's folder.
        hidden: Whether there is one test split, whose labels stay in `private/`.
        config_dir: A folder with YAML files of your own, as for `--config-dir`.

    Returns:
        The benchmark, or the public side of a hidden one.
    """
    hidden = hidden or any(word.lstrip("+").lower() == "hidden=true" for word in overrides)
    overrides = tuple(word for word in overrides if key_of(word) != "hidden")
    if hidden and not any(key_of(word) == "cv" for word in overrides):
        overrides = (*overrides, "cv=holdout")
    settings = Command.compose(overrides, config_dir).settings
    if not settings.out:
        raise InputError("Say where the benchmark goes, with out=FOLDER.")
    settings.cv.val_fraction, settings.data.train_species = 0, None  # Those are each entrant's own choice.
    dataset, out = settings.read_dataset(), Path(settings.out).expanduser()
    data = {key: getattr(settings.data, key) for key in ("group", "classes", "stages")}
    cv = {key: value for key, value in asdict(settings.cv).items() if key not in ("file", "only", "val_fraction")}
    record = {"name": out.resolve().name, "simulated": dataset.simulated, "protocol": {"data": data, "cv": cv}}
    return write_frozen(out, dataset.root, dataset.truth, dataset.folds, record, hidden)
