"""Creating a run's folder, or opening it if it already holds the same run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from filelock import FileLock

from plantbench.errors import InputError, listed
from plantbench.files import write_bytes, write_json, write_text
from plantbench.runs.folder import RUN_FORMAT_VERSION, Run
from plantbench.tables.truth import Truth
from plantbench.tables.writing import exact_csv, write_parquet

_BEGUN = ".begun"  # It tells a folder that we were killed while creating from someone else's.


def check_run_folder(path: Path) -> None:
    """Refuse a place that holds anything but a run."""
    if blocking := next((place for place in (path, *path.parents) if place.is_file()), None):
        raise InputError(f"{blocking}: this is a file. Give a folder as `out`.")
    if (path / "run.json").exists():
        Run(path)  # Someone else's run.json is refused here.
        return
    # The marker is made before any file, and removed after run.json is written, so this order of looking is safe.
    others = [file.name for file in path.iterdir() if not file.name.startswith(".")] if path.is_dir() else []
    if others and not (path / _BEGUN).exists() and not (path / "run.json").exists():
        raise InputError(f"{path}: the folder holds other files ({listed(others, 3)}). Choose another `out`.")


def open_or_create(
    path: Path,
    record: dict[str, Any],
    config: dict[str, Any],
    truth: Truth,
    folds: pd.DataFrame,
    is_resumed: bool = False,
) -> Run:
    """`record` holds the `identity`, and the `settings`, `fingerprint` and `own_files` that it is the hash of."""
    check_run_folder(path)
    path.mkdir(parents=True, exist_ok=True)
    begun = path / _BEGUN
    with FileLock(path / ".run.lock"):
        if (path / "run.json").exists():
            stored = Run(path)
            changes = _changes(stored, record, is_resumed)
            if changes and (is_resumed or not _holds_no_work(stored)):
                remedy = (
                    "cannot be resumed, because" if is_resumed else "holds another run. Choose another `out`, or undo"
                )
                raise InputError("\n  ".join([f"{path} {remedy}:", *changes]))
            if changes:
                begun.touch()
                _clear(stored)
        if not (path / "run.json").exists():
            begun.touch()
            write_text(path / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
            write_bytes(path / "folds.csv", exact_csv(folds))
            write_parquet(path / "truth.parquet", truth.table)
            about = {"task": truth.task, "classes": truth.classes, "notes": truth.notes}
            write_json(path / "run.json", {"format_version": RUN_FORMAT_VERSION, **about, **record})
            begun.unlink()
    run = Run(path)
    run.truth, run.folds = truth, folds
    return run


def _changes(stored: Run, record: dict[str, Any], is_resumed: bool) -> list[str]:
    changes = list(_differences(stored.record["settings"], record["settings"]))
    if stored.record["fingerprint"] != record["fingerprint"]:
        changes.append("the images, labels, groups or splits have changed")
    before, now = stored.record.get("own_files"), record["own_files"]
    if before is not None:
        changes += [f"{name} has changed" for name in before | now if before.get(name) != now.get(name)]
    elif now and not is_resumed:
        changes.append(
            f"an earlier release stored it without a hash of {listed(now)}. If nothing has been edited since, use "
            "`plantbench resume`"
        )
    return changes


def _differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key in old | new:
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            yield from _differences(old[key], new[key], f"{prefix}{key}.")
        elif old.get(key) != new.get(key):
            yield f"{prefix}{key}: {old.get(key, 'not set')} there, {new.get(key, 'not set')} here"


def _holds_no_work(run: Run) -> bool:
    """Whether it only ever failed before it saved anything, or was a `fast_dev_run`. No job may be working on it."""
    states = {fold.status["status"] for fold in run.all_folds} - {"waiting"}
    if run.config["trainer"].get("fast_dev_run"):
        return bool(states) and states <= {"failed", "finished"}
    has_weights = any(fold.model.exists() or fold.checkpoint.exists() for fold in run.all_folds)
    return states == {"failed"} and not has_weights


def _clear(run: Run) -> None:
    """Remove the results that such a run can have. Any file of the user's stays."""
    for fold in run.all_folds:
        for file in (fold.model, fold.checkpoint, fold.history_file, fold.path / "status.json"):
            file.unlink(missing_ok=True)
    for name in ("scores.json", "report.html", "run.json"):
        (run.path / name).unlink(missing_ok=True)
