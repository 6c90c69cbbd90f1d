"""From overrides, through Hydra, to checked `Settings`."""

import difflib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from plantbench.errors import InputError, listed
from plantbench.experiment.checks import check_all_used, check_values
from plantbench.experiment.overrides import as_typed, quoted
from plantbench.experiment.requests import CONF, Requests, conf_folder
from plantbench.experiment.settings import STOCK_ARGUMENTS, Settings, default_config
from plantbench.experiment.starting_point import with_inherited_settings
from plantbench.metrics.names import is_fraction
from plantbench.specs import SPECS
from plantbench.splits import species_list

_RESOLVERS = {
    "paper_rate": lambda names: 6e-5 if len(species_list(names) or []) == 1 else 3e-5,
    "paper_batch": lambda names: 4096 if species_list(names) == ["rapeseed"] else 2048,
    "windows_in_batch": lambda window: 32 if window in (0, 1) else max(2, 64 // window),
    "paste_fraction": lambda classes: 0.5 if classes == "all" else 0.0,  # Pasting is for rare species.
    "task_monitor": lambda task: SPECS[task].monitor,
    "task_monitor_mode": lambda task: "max" if is_fraction(SPECS[task].monitor) else "min",
}

# Hydra gets plain defaults rather than the dataclass, so that a YAML file can give a `_target_` its arguments.
ConfigStore.instance().store("plantbench_defaults", default_config())
for _name, _resolver in _RESOLVERS.items():
    OmegaConf.register_new_resolver(_name, _resolver, replace=True)


@dataclass
class Command:
    """What one job was told to do.

    Attributes:
        settings: The checked settings.
        arguments: The overrides and any `--config-dir`, which describe the run in its report.
        requests: Which settings the user asked for. It is None for the stored settings of a run.
    """

    settings: Settings
    arguments: list[str]
    requests: Requests | None = None

    @classmethod
    def from_config(cls, config: DictConfig, overrides: Sequence[str], config_dir: str | None = None) -> Command:
        """From what Hydra composed out of `overrides`."""
        if OmegaConf.is_missing(config, "task"):
            raise InputError(
                f"Choose an experiment, with experiment=NAME: {listed(_options('experiment'), 20)}.\n"
                f"Or put one together, beginning with data=NAME: {listed(_options('data'), 20)}."
            )
        requests = Requests(_resolved(config), overrides)
        if config.init:  # What is asked for is settled first, so that inherited settings do not count as such.
            config = with_inherited_settings(config, requests)
        settings = settings_from(_resolved(config), requests)
        check_all_used(settings, requests)
        return cls(settings, [*overrides, *(["--config-dir", config_dir] if config_dir else [])], requests)

    @classmethod
    def compose(cls, arguments: Sequence[str], config_dir: Path | str | None = None) -> Command:
        """From overrides as they are typed. `--config-dir DIR` may be among them."""
        overrides, named_dir = without_config_dir(arguments)
        config_dir = config_dir or named_dir
        overrides, search = as_typed(overrides), []
        if config_dir:
            if not Path(config_dir).is_dir():
                raise InputError(f"--config-dir {config_dir}: there is no such folder.")
            search = [f"hydra.searchpath=[{quoted(f'file://{Path(config_dir).resolve()}')}]"]
        try:
            with _own_hydra():
                config = hydra.compose("config", [*overrides, *search])
        except HydraException as error:
            raise explained(error) from error
        return cls.from_config(config, overrides, str(config_dir) if config_dir else None)


def _resolved(config: DictConfig) -> Any:
    try:
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise explained(error) from error


def without_config_dir(arguments: Sequence[str]) -> tuple[list[str], str | None]:
    """The other arguments, and the value of `--config-dir` or `-cd`."""
    others, folder, remaining = [], None, iter(map(str, arguments))
    for argument in remaining:
        option, _, value = argument.partition("=")
        if option in ("--config-dir", "-cd"):
            folder = value or next(remaining, "")
            if not folder:
                raise InputError("--config-dir needs a folder.")
        else:
            others.append(argument)
    return others, folder


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Hydra is a singleton, and the caller may be a Hydra application itself."""
    theirs = GlobalHydra.instance().hydra
    their_version = hydra.version.getbase()
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_module(CONF, version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = theirs
        hydra.version.VersionBase.instance().version_base = their_version


def settings_from(config: dict[str, Any], requests: Requests | None = None) -> Settings:
    """Check the types and values of a plain configuration. Without `requests`, all its keys count as asked for."""
    config = deepcopy(config)
    _refuse_unknown(config, default_config(), "")
    for section in ("cv", "cache"):
        _refuse_unknown(config[section], default_config()[section], f"{section}.")
    config["extra"] = {section: _take_extra(config, section, requests) for section in STOCK_ARGUMENTS}
    for section in ("callbacks", "metrics"):  # NAME=null switches one off.
        config[section] = {name: value for name, value in config.get(section, {}).items() if value is not None}
    try:
        settings = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Settings), config))
    except OmegaConfBaseException as error:
        raise explained(error) from error
    assert isinstance(settings, Settings)
    check_values(settings)
    return settings


def _take_extra(config: dict[str, Any], section: str, requests: Requests | None) -> dict[str, Any]:
    """Remove from a section, and return, a user's `_target_` and the arguments that are meant for it."""
    values, known = config[section], default_config()[section]
    if "_target_" not in values and section != "optim":  # The stock optimisers take further arguments too.
        _refuse_unknown(values, known, f"{section}.")
    extra = {key: values.pop(key) for key in list(values) if key not in known}
    if "_target_" in extra:
        for key in STOCK_ARGUMENTS[section]:
            if key in values:
                value = values.pop(key)
                if requests is None or requests.find(f"{section}.{key}"):
                    extra[key] = value
    return extra


def _refuse_unknown(values: Any, known: dict[str, Any], prefix: str) -> None:
    for key, value in values.items():
        if key not in known:
            similar = difflib.get_close_matches(str(key), known, 1)
            hint = f"Did you mean {prefix}{similar[0]}?" if similar else "docs/settings.md lists them."
            raise InputError(f"{prefix}{key} is not a setting. {hint}")
        if isinstance(known[key], dict) and not isinstance(value, dict):
            raise InputError(f"{prefix}{key}={value}: this is a group of settings. Set {prefix}{key}.KEY instead.")


def _options(group: str) -> list[str]:
    folder = conf_folder() / group
    return sorted(path.relative_to(folder).with_suffix("").as_posix() for path in folder.rglob("*.yaml"))


def explained(error: Exception) -> InputError:
    """One of Hydra's or OmegaConf's errors, without the lines that only their developers need."""
    noise = r"\s*(\w+_type=|provider=|Config search)"
    lines = [line for line in str(error).strip().splitlines() if not re.match(noise, line)]
    text = "\n".join(lines).strip()
    if missing := re.search(r"(?i)missing mandatory value:? (\S+)", text):
        key = getattr(error, "full_key", None) or missing[1]
        text = f"{key} is not set. Add {key}=... to the command."
    elif isinstance(error.__cause__, OmegaConfBaseException):
        text = f"{lines[0]} {str(error.__cause__).splitlines()[0]}. `plantbench run --help` lists the settings."
    return InputError(text)
