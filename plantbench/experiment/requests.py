"""Telling the settings that the user asked for from those that a recipe happens to carry."""

from collections.abc import Sequence
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from plantbench.experiment.settings import default_config
from plantbench.runs.folder import flattened

CONF = "plantbench.conf"


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+")


class Requests:
    """The keys that were typed as overrides, or that got their value from a YAML file of the user's.

    `experiment=detection optim.schedule=constant` leaves the recipe's `optim.hold` without effect, which is fine.
    Typing `optim.hold` as well is a mistake, and is refused.
    """

    def __init__(self, config: dict[str, Any], overrides: Sequence[str]) -> None:
        self.values = flattened(config)
        self.typed = {key_of(override) for override in overrides}

    def find(self, key: str) -> str | None:
        """`key`, or a key below it, if that was asked for."""
        if key in self.typed:
            return key
        defaults = flattened(default_config())
        for name, value in self.values.items():
            if name != key and not name.startswith(f"{key}."):
                continue
            is_default = name in defaults and value == defaults[name]
            if name in self.typed or not (is_default or value in _stock_values().get(name, [])):
                return name
        return None


def conf_folder() -> Path:
    return Path(str(resources.files(CONF)))


@cache
def _stock_values() -> dict[str, list[Any]]:
    """For each key, the values that plantbench's own YAML files give it."""
    values: dict[str, list[Any]] = {}
    for path in conf_folder().glob("*/**/*.yaml"):
        is_global = path.read_text(encoding="utf-8").startswith("# @package _global_")
        content: Any = OmegaConf.to_container(OmegaConf.load(path))
        for key, value in flattened(content, "" if is_global else f"{path.parent.name}.").items():
            values.setdefault(key, []).append(value)
    return values
