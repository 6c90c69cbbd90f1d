"""Truth → the folds table: `id, group, fold, part`."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np
import pandas as pd
import yaml

from plantbench.errors import InputError, listed
from plantbench.splits.groups import Groups
from plantbench.tables.truth import Truth

DEFAULT_FOLDS = 10
_VALIDATION_LACKS = "The validation split has no"
PARTS = ["train", "val", "test"]
_TRAIN, _VAL, _TEST, _UNUSED = 0, 1, 2, -1


@dataclass
class Scheme:
    """How a dataset is split: the `cv.*` settings of docs/settings.md.

    Args:
        scheme: `kfold`, `holdout`, `leave_one_out`, `given`, `all` or `benchmark`.
        folds: For `kfold`, the number of folds. With None it is 10, or the number of groups if there are fewer.
        repeats: For `kfold`, how often the groups are dealt anew. For `holdout`, how often the one split is trained.
        by: For `leave_one_out`, the column whose values make the folds.
        file: For `benchmark`, its folder.
        val_fraction: The fraction of the training groups that is kept for validation.
        test_fraction: For `holdout`, the fraction of the groups that is tested.
        seed: The seed of the split.
        only: The one fold that a job trains. It does not change the split.
    """

    scheme: str = "kfold"
    folds: int | None = None
    repeats: int = 1
    by: str | None = None
    file: str | None = None
    val_fraction: float = 0.1
    test_fraction: float = 0.1
    seed: int = 0
    only: int | None = None

    @classmethod
    def named(cls, name: str) -> Scheme:
        """What `cv=NAME` stands for on the command line."""
        files = {
            file.name.removesuffix(".yaml"): file for file in (resources.files("plantbench.conf") / "cv").iterdir()
        }
        if name not in files:
            raise InputError(f"cv={name} is not one of {listed(sorted(files))}.")
        return cls(**yaml.safe_load(files[name].read_bytes()))


def species_list(names: Any) -> list[str] | None:
    """`data.train_species`, which may be one name or several, as a list."""
    if not names:
        return None
    if isinstance(names, str | int):
        return [str(names)]
    return [str(name) for name in names]


def make_folds(
    truth: Truth,
    cv: Scheme,
    train_species: list[str] | None = None,
    frozen: pd.DataFrame | None = None,
    train_fraction: float = 1.0,
) -> pd.DataFrame:
    """`frozen` is a benchmark's folds table. It fixes the test splits; validation is each entrant's own affair."""
    if not 0 <= cv.val_fraction < 1 or not 0 < cv.test_fraction < 1:
        raise InputError("cv.val_fraction and cv.test_fraction are shares of the groups: give them between 0 and 1.")
    if not 0 < train_fraction <= 1:
        raise InputError(f"data.train_fraction={train_fraction} must be above 0 and at most 1.")
    samples, groups = truth.samples, Groups(truth, cv.seed)
    allowed = _of_species(samples, train_species)
    tables = []
    for fold, parts in enumerate(_outer(samples, groups, cv) if frozen is None else _frozen(samples, frozen)):
        parts[(parts != _TEST) & ~allowed] = _UNUSED
        if not (parts == _TRAIN).any():
            raise InputError(f"Fold {fold} has nothing to train on. Use another cv scheme, or more data.")
        if cv.val_fraction and not (parts == _VAL).any():
            parts[groups.set_aside(parts == _TRAIN, cv.val_fraction, "val")] = _VAL
        if train_fraction < 1:
            parts[(parts == _TRAIN) & ~groups.nested_subset(parts == _TRAIN, train_fraction)] = _UNUSED
        table = samples[["id", "group"]].assign(fold=fold, part=pd.Categorical.from_codes(parts, PARTS))
        tables.append(table[parts != _UNUSED])
    folds = pd.concat(tables, ignore_index=True)
    audit(folds)
    return folds


def _outer(samples: pd.DataFrame, groups: Groups, cv: Scheme) -> list[np.ndarray]:
    """For each fold, every sample's part, before a validation split is cut from training."""
    everything = np.ones(len(samples), bool)
    if cv.repeats < 1:
        raise InputError(f"cv.repeats={cv.repeats}: give 1 or more.")
    if cv.scheme == "kfold":
        count = min(DEFAULT_FOLDS, len(groups)) if cv.folds is None else cv.folds
        if not 2 <= count <= len(groups):
            raise InputError(
                f"cv.folds={count} needs between 2 and the number of groups, which is {len(groups)} "
                f"({listed(groups.names, 4)}). Change cv.folds, or data.group."
            )
        deals = [groups.deal(count, repeat) for repeat in range(cv.repeats)]
        tests = [fold_of == fold for fold_of in deals for fold in range(count)]
    elif cv.scheme == "holdout":
        tests = [groups.set_aside(everything, cv.test_fraction, "test")] * cv.repeats
    elif cv.scheme == "leave_one_out":
        if cv.by not in samples or samples[cv.by].isna().any():
            full = [column for column in samples if samples[column].notna().all()]
            raise InputError(f"cv.by={cv.by} must name a column that every sample has: {listed(full, 30)}.")
        tests = [(samples[cv.by] == value).to_numpy() for value in sorted(samples[cv.by].unique())]
    elif cv.scheme == "given":
        return [_given(samples)]
    elif cv.scheme == "all":
        tests = [~everything]
    else:
        raise InputError(
            f"cv.scheme={cv.scheme} is unknown. Choose with cv=kfold, holdout, leave_one_out, given or all."
        )
    return [np.where(test, _TEST, _TRAIN) for test in tests]


def _frozen(samples: pd.DataFrame, folds: pd.DataFrame) -> Iterator[np.ndarray]:
    ids = pd.Index(samples["id"])
    for _, fold in folds.groupby("fold"):
        parts = np.full(len(samples), _UNUSED)
        parts[ids.get_indexer(fold["id"])] = pd.Index(PARTS).get_indexer(fold["part"])
        yield parts


def _given(samples: pd.DataFrame) -> np.ndarray:
    given = samples.get("given", pd.Series(None, samples.index, object))
    if given.isna().any():
        stray = samples["image"][given.isna().idxmax()]
        raise InputError(f"cv=given: {stray} is in no train, valid or test folder. Move it, or use cv=kfold.")
    if (given == "train").all():
        raise InputError("cv=given: the dataset has neither a valid nor a test split. Use cv=kfold or cv=holdout.")
    parts = pd.Index(PARTS).get_indexer(given)
    return parts if (parts == _TEST).any() else np.where(parts == _VAL, _TEST, parts)


def _of_species(samples: pd.DataFrame, wanted: list[str] | None) -> np.ndarray:
    if not wanted:
        return np.ones(len(samples), bool)
    known = sorted(samples["species"].dropna().unique()) if "species" in samples else []
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(
            f"data.train_species: there is no {listed(unknown)}. The data has {listed(known, 50) or 'none'}."
        )
    return samples["species"].isin(wanted).to_numpy()


def ids_in(folds: pd.DataFrame, fold: int, part: str) -> pd.Series:
    return folds["id"][(folds["fold"] == fold) & (folds["part"] == part)]


def validation_notes(truth: Truth, folds: pd.DataFrame) -> list[str]:
    """Name the classes that are trained on but not validated."""
    labels = truth.table[["group", "label"]].dropna().drop_duplicates()
    held = folds.drop_duplicates(["fold", "group"]).merge(labels, on="group").groupby(["fold", "part"], observed=True)
    classes = {key: set(rows["label"]) for key, rows in held}
    lacking: dict[str, list[int]] = {}
    for fold in folds["fold"][folds["part"] == "val"].unique().tolist():
        if missing := classes.get((fold, "train"), set()) - classes.get((fold, "val"), set()):
            lacking.setdefault(listed(sorted(missing), 12), []).append(fold)
    return [
        f"{_VALIDATION_LACKS} {names} in fold {listed(numbers, 12)}, so its score, the weights that are kept and any "
        "counting threshold take no account of that."
        for names, numbers in lacking.items()
    ]


def is_about_validation(note: str) -> bool:
    return note.startswith(_VALIDATION_LACKS)


def audit(folds: pd.DataFrame) -> None:
    """Stop if any group lies in two parts of a fold."""
    placed = folds.drop_duplicates(["fold", "group", "part"])
    leaks = placed[placed.duplicated(["fold", "group"], keep=False)]
    if len(leaks):
        first = leaks.iloc[0]
        same = leaks[(leaks["fold"] == first["fold"]) & (leaks["group"] == first["group"])]
        where = " and ".join(f"{row.part} ({row.id})" for row in same.itertuples())
        raise InputError(
            f"Fold {first['fold']} leaks: group '{first['group']}' is in {where}; "
            f"{leaks['group'].nunique():,} group(s) do so. "
            "Identical images and copies of one photograph are one group. "
            "Move each group into one part, or use cv=kfold."
        )
