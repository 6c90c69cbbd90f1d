"""The typed schema of `conf/`, so that a typo fails at once, and the way from overrides to `Settings`."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from importlib.resources import files
from operator import attrgetter
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from plantbench.datamodules.cache import Cache
from plantbench.errors import InputError
from plantbench.specs import SPECS, Sampling
from plantbench.splits import Scheme
from plantbench.tasks.schedule import Optim

CONF = "plantbench.conf"


@dataclass
class Data(Sampling):
    root: str = MISSING
    published: str | None = None
    train_species: Any = None  # one name or a list
    size: int | None = 128
    batch_size: int = 32
    workers: int | None = None
    sides: list[int] | None = None
    plant_px: float = 18
    depth_as: str = "height"


@dataclass
class Loss:
    name: str = "cross_entropy"
    smoothing: float = 0.0


@dataclass
class Logger:
    name: str = "csv"
    project: str | None = None
    entity: str | None = None
    mode: str | None = None
    tags: list[str] = field(default_factory=list)


@dataclass
class Settings:
    name: str = MISSING
    task: str = MISSING
    out: str | None = None
    seed: int = 0
    minutes: float | None = None
    default_epochs: int = 0
    default_steps: int = 0
    objective: str | None = None
    test: bool = True
    decoder: str = "path"
    threads: int | None = None
    checkpoint_minutes: float = 5
    data: Data = field(default_factory=Data)
    cv: Scheme = field(default_factory=Scheme)
    cache: Cache = field(default_factory=Cache)
    optim: Optim = field(default_factory=Optim)
    loss: Loss = field(default_factory=Loss)
    logger: Logger = field(default_factory=Logger)
    model: dict[str, Any] = field(default_factory=dict)
    augment: dict[str, Any] = field(default_factory=dict)
    trainer: dict[str, Any] = field(default_factory=dict)


# What cannot change a run's results, or reaches its identity through the data's fingerprint.
_INCIDENTAL = {
    "": ["out", "name", "logger", "cache", "test", "objective", "threads", "checkpoint_minutes"],
    "data": ["root", "workers", "format", "labels", "pots", "columns", "time_format", "skip_faulty", "published"],
    "cv": ["only", "file"],
    "trainer": ["enable_progress_bar"],
}


def species_list(names: Any) -> list[str] | None:
    return None if not names else [str(names)] if isinstance(names, str | int) else [str(name) for name in names]


ConfigStore.instance().store("schema", Settings)
OmegaConf.register_new_resolver("paper_rate", lambda names: 6e-5 if len(species_list(names) or []) == 1 else 3e-5)
OmegaConf.register_new_resolver("paper_batch", lambda names: 4096 if species_list(names) == ["rapeseed"] else 2048)


def decisive(settings: Settings) -> dict[str, Any]:
    """The settings that a run's identity is made of."""
    values = asdict(settings)
    for section, keys in _INCIDENTAL.items():
        for key in keys:
            (values[section] if section else values).pop(key, None)
    return values


def as_typed(overrides: Sequence[str]) -> list[str]:
    """Overrides as people type them → as Hydra needs them."""
    keys = [override.partition("=")[0] for override in overrides]
    typed = []
    for key, override in zip(keys, overrides, strict=True):
        value = override.partition("=")[2]
        is_path = key in ("data.root", "out", "cache.dir", "cv.file", "data.labels", "data.pots")
        is_pattern = key in ("data.group", "data.time_format")
        # Hydra's grammar has no room for brackets or accents outside quotes. A comma between paths makes a sweep.
        if (is_path or is_pattern) and re.search(r"[^\w\s/.,:+@-]|[^\x00-\x7f]", value) and value[0] not in "'\"$":
            override = f'{key}="{value}"' if "'" in value else f"{key}='{value}'"
        own_argument = key.startswith("model.") and key != "model._target_" and "model._target_" in keys
        typed.append(f"++{override}" if own_argument else override)
    # A user's own class must not inherit the arguments of the recipe's.
    return typed + ["model=custom"] * ("model._target_" in keys and "model" not in keys)


def explained(error: Exception) -> InputError:
    lines = [
        line
        for line in str(error).strip().splitlines()
        if not re.match(r"\s*(\w+_type=|provider=|Config search)", line)
    ]
    text = "\n".join(lines).strip()
    if missing := re.search(r"(?i)missing mandatory value:? (\S+)", text):
        key = getattr(error, "full_key", None) or missing[1]
        text = f"{key} is not set. Add {key}=... to the command."
    elif error.__cause__ and isinstance(error.__cause__, OmegaConfBaseException):
        text = f"{lines[0]} {str(error.__cause__).splitlines()[0]}. `plantbench run --help` lists the settings."
    return InputError(text)


def settings_from(config: DictConfig | dict[str, Any]) -> Settings:
    if "task" not in config:
        conf = Path(str(files(CONF))) / "experiment"
        names = sorted(path.relative_to(conf).with_suffix("").as_posix() for path in conf.rglob("*.yaml"))
        raise InputError(f"Choose an experiment, with experiment=NAME: {', '.join(names)}.")
    try:
        settings = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Settings), config))
    except OmegaConfBaseException as error:
        raise explained(error) from error
    assert isinstance(settings, Settings)
    choices = {"task": list(SPECS), "decoder": ["path", "paper", "raw"], "data.depth_as": ["height", "raw"]}
    for key, known in choices.items():
        if (value := attrgetter(key)(settings)) not in known:
            raise InputError(f"{key}={value} is not one of {', '.join(known)}.")
    for key in ("minutes", "threads", "data.size", "data.batch_size", "optim.lr", "optim.patience"):
        if (value := attrgetter(key)(settings)) is not None and value <= 0:
            raise InputError(f"{key}={value} must be above 0.")
    if settings.seed < 0:
        raise InputError(f"seed={settings.seed} must be 0 or more.")
    return settings


def composed(overrides: Sequence[str]) -> Settings:
    try:
        with initialize_config_module(CONF, version_base="1.3"):
            return settings_from(compose("config", as_typed(overrides)))
    except HydraException as error:
        raise explained(error) from error
