"""Gathering the runs of a sweep into variants: the runs that differ only in their seed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from plantbench.errors import InputError
from plantbench.files import digest
from plantbench.runs.folder import Run, flattened

ABSENT = "–"
_GROUPS = ("experiment", "data", "model", "loss", "optim", "augment", "cv", "callbacks", "trainer")


@dataclass
class Variant:
    """`name` has a value for each setting in which the variants differ."""

    runs: list[Run]
    name: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.name.items())


def find_runs(paths: Sequence[Run | Path | str]) -> list[Run]:
    """Each path is a run, or a folder with runs in it. Those of a folder are sorted by their settings."""
    runs = []
    for path in paths:
        if isinstance(path, Run) or (Path(path) / "run.json").exists():
            runs.append(Run(path))
            continue
        inside = [Run(file.parent) for file in sorted(Path(path).glob("*/run.json"))]
        if not inside:
            raise InputError(f"{path}: this is neither a run nor a folder with runs in it.")
        runs += [run for variant in sorted(variants_of(inside), key=_natural_order) for run in variant.runs]
    return runs


def variant_key(record: dict[str, Any]) -> str:
    """The same for runs that differ only in their seed."""
    return digest([record["settings"] | {"seed": 0}, record["fingerprint"], record.get("own_files") or {}])


def variants_of(runs: list[Run]) -> list[Variant]:
    by_key: dict[str, Variant] = {}
    for run in runs:
        by_key.setdefault(variant_key(run.record), Variant([])).runs.append(run)
    variants = list(by_key.values())
    for variant in variants:
        variant.runs.sort(key=lambda run: run.record["settings"]["seed"])
    for key, values in _differences([variant.runs[0] for variant in variants]).items():
        for variant, value in zip(variants, values, strict=True):
            variant.name[key] = value
    return variants


def _differences(runs: list[Run]) -> dict[str, list[str]]:
    """Each run's value for the settings that tell them apart, in the user's own words as far as those go.

    `model=resnet50` changes several settings, so it stands for all of them.
    """
    typed = [_typed(run) for run in runs]
    settings = [flattened(run.record["settings"]) for run in runs]
    keys = dict.fromkeys(key for own in settings for key in own if key != "seed")
    # A setting that has its default may be missing from run.json, but it is in config.yaml.
    complete = [flattened(run.config) | own for run, own in zip(runs, settings, strict=True)]
    values_of: dict[str, list[Any]] = {key: [own.get(key, ABSENT) for own in complete] for key in keys}
    columns: dict[str, list[str]] = {}

    def add(key: str, values: list[Any]) -> None:
        texts = [_as_text(value) for value in values]
        if len(set(texts)) > 1:
            columns.setdefault(key, texts)

    for key in dict.fromkeys(key for own in typed for key in own):
        if len({own.get(key) for own in typed}) == 1:
            continue
        if key in _GROUPS:
            add(key, [own.get(key, "default") for own in typed])
        elif key in values_of:
            add(key, values_of[key])
    chosen = {key.removesuffix("._target_") for key in columns if key in _GROUPS or key.endswith("._target_")}
    for key, values in values_of.items():
        is_explained = {"experiment", "data", key.partition(".")[0], key.rpartition(".")[0]} & chosen
        if not is_explained and not any(isinstance(value, list) for value in values):
            add(key, values)
    add("data.root", [run.record["root"] for run in runs])

    # Whatever else it takes to give every row a name of its own.
    values_of["code or files"] = [digest(run.record.get("own_files"))[:6] for run in runs]
    values_of["data version"] = [run.record["fingerprint"][:6] for run in runs]
    for key, values in values_of.items():
        names = [tuple(column[row] for column in columns.values()) for row in range(len(runs))]
        if len(set(zip(names, map(_as_text, values), strict=True))) > len(set(names)):
            add(key, values)
    return columns


def _typed(run: Run) -> dict[str, str]:
    pairs = (word.partition("=") for word in run.record["overrides"] if "=" in word)
    return {key.lstrip("+"): value for key, _, value in pairs}


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _natural_order(variant: Variant) -> list[tuple[bool, float, str]]:
    """Defaults first, and numbers by their size."""
    return [(text not in ("default", "null", ABSENT), as_number(text) or 0, text) for text in variant.name.values()]
