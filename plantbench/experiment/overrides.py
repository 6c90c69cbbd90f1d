"""Overrides as people type them, turned into what Hydra's grammar needs."""

import re
from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from plantbench.experiment.requests import key_of
from plantbench.experiment.settings import default_config
from plantbench.experiment.starting_point import task_of
from plantbench.runs.folder import flattened

PATH_KEYS = ("data.root", "out", "init", "cache.dir", "cv.file", "data.labels", "data.pots", "model.pretrained")
_TEXT_KEYS = (*PATH_KEYS, "name", "objective", "cv.by", "data.group", "data.time_format", "data.start")
_NAME_LISTS = ("data.stages", "data.train_species", "logger.tags")


def as_typed(overrides: Sequence[str], is_sweep: bool = False) -> list[str]:
    keys = [key_of(override) for override in overrides]
    own_classes = tuple(key.removesuffix("_target_") for key in keys if key.endswith("._target_"))
    rewritten = []
    for key, override in zip(keys, overrides, strict=True):
        name, _, value = override.partition("=")
        if value and value[0] not in "'\"" and "${" not in value and not name.startswith("-"):
            override = f"{name}={_value(key, value, is_sweep)}"
        # The arguments of a user's class need no plus, and a plus on a setting that exists does no harm.
        if key.startswith((*own_classes, "data.columns.")) or (
            override.startswith("+") and key in flattened(default_config())
        ):
            override = "++" + override.lstrip("+")
        rewritten.append(override)
    init = dict(zip(keys, overrides, strict=True)).get("init", "").partition("=")[2]
    if init not in ("", "null") and not {"experiment", "data"} & set(keys):
        rewritten.insert(0, f"data={task_of(init)}")
    if "model._target_" in keys and "model" not in keys:
        rewritten.append("model=custom")  # A user's model must not inherit the arguments of the recipe's.
    return rewritten


def _value(key: str, value: str, is_sweep: bool) -> str:
    if key in _TEXT_KEYS or key.startswith("data.columns."):
        # In a sweep commas part the values, but not those within the brackets of a pattern or a file's name.
        values = value.split(",") if is_sweep and not re.search(r"[(\[{][^)\]}]*,", value) else [value]
        return ",".join(_as_text(_as_path(each) if key in PATH_KEYS else each) for each in values)
    if key in _NAME_LISTS and not re.search("['\"]\\s*[,\\]]", value):
        return re.sub(r"[^\s,\[\]](?:[^,\[\]]*[^\s,\[\]])?", lambda name: _as_text(name[0]), value)
    return value


def _as_path(text: str) -> str:
    """A path that was written for Windows also finds its file elsewhere."""
    with_slashes = text.replace("\\", "/")
    return with_slashes if not Path(text).exists() and Path(with_slashes).exists() else text


def _as_text(value: str) -> str:
    """In quotes, if Hydra would refuse it or read it as something else, like 2022_04_04 or 1.10 as a number."""
    if value.lower() in ("null", "true", "false") or re.fullmatch(r"0|[1-9]\d*", value):
        return value
    try:
        is_kept = OverridesParser.create().parse_overrides([f"key={value}"])[0].value() == value
    except HydraException:
        is_kept = False
    return value if is_kept else quoted(value)


def quoted(value: str) -> str:
    """Within quotes, Hydra takes a backslash for an escape only before a quote."""
    return "'" + re.sub(r"(\\*)('|$)", lambda found: 2 * found[1] + ("\\'" if found[2] else ""), value) + "'"
