"""Dealing whole groups into parts. Chance comes from hashes of names, so no library's version can change a split."""

import hashlib
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from plantbench.errors import InputError
from plantbench.specs import SPECS
from plantbench.tables.truth import Truth


class Groups:
    def __init__(self, truth: Truth, seed: int) -> None:
        self.seed = seed
        self.of_sample, names = pd.factorize(truth.samples["group"], sort=True)
        self.names: list[str] = names.tolist()
        self.sizes: list[int] = np.bincount(self.of_sample).tolist()
        table = truth.table
        rows = pd.DataFrame({"group": names.get_indexer(table["group"]), "label": table["label"]})
        rows["stratum"] = SPECS[truth.task].strata(table)
        counts = rows.fillna({"stratum": ""}).groupby(["group", "stratum"]).size().reset_index(name="count")
        commonest = counts.sort_values(["group", "count"], ascending=[True, False]).drop_duplicates("group")
        self.strata: list[str] = commonest["stratum"].tolist()
        self.labels: list[list[str]] = [[] for _ in self.names]
        pairs = rows[["group", "label"]].dropna().drop_duplicates()
        for group, label in zip(pairs["group"].tolist(), pairs["label"].tolist(), strict=True):
            self.labels[group].append(label)
        self._chances: dict[str, list[float]] = {}

    def __len__(self) -> int:
        return len(self.names)

    def _chance(self, purpose: str, name: str) -> float:
        return int.from_bytes(hashlib.blake2b(f"{self.seed}|{purpose}|{name}".encode(), digest_size=6).digest()) / 2**48

    def _chance_of_each(self, purpose: str) -> list[float]:
        if purpose not in self._chances:
            self._chances[purpose] = [self._chance(purpose, name) for name in self.names]
        return self._chances[purpose]

    def deal(self, folds: int, repeat: int = 0) -> np.ndarray:
        """Each sample's fold. Large groups go first, each to the fold with the least of its stratum, then of all."""
        chance = self._chance_of_each(f"fold, repeat {repeat}" if repeat else "fold")
        total = [0] * folds
        held: dict[str, list[int]] = defaultdict(lambda: [0] * folds)
        fold_of = np.empty(len(self), int)
        for group in sorted(range(len(self)), key=lambda group: -self.sizes[group] * (2 + chance[group])):
            stratum = held[self.strata[group]]
            fold_of[group] = fold = min(zip(stratum, total, range(folds), strict=True))[2]
            stratum[fold] += self.sizes[group]
            total[fold] += self.sizes[group]
        return fold_of[self.of_sample]

    def _shuffled_by_stratum(self, among: np.ndarray, purpose: str) -> dict[str, list[int]]:
        chance = self._chance_of_each(purpose)
        members = defaultdict(list)
        for group in sorted(np.unique(self.of_sample[among]).tolist(), key=chance.__getitem__):
            members[self.strata[group]].append(group)
        return members

    def nested_subset(self, among: np.ndarray, fraction: float) -> np.ndarray:
        """The samples of `fraction` of the groups, and of at least one of each stratum.

        The groups are taken from one fixed order, so a smaller fraction is always a subset of a larger one.
        """
        members = self._shuffled_by_stratum(among, "train fraction")
        queue = sorted((rank / len(groups), group) for groups in members.values() for rank, group in enumerate(groups))
        wanted = max(len(members), round(fraction * len(queue)))
        return among & np.isin(self.of_sample, [group for _, group in queue[:wanted]])

    def set_aside(self, among: np.ndarray, fraction: float, part: str) -> np.ndarray:
        """The samples of `fraction` of the groups, spread over the strata, and never a class's last group."""
        queue = []
        for stratum, groups in self._shuffled_by_stratum(among, part).items():
            offset = self._chance(f"{part} stratum", stratum)
            queue += [((rank + offset) / len(groups), group) for rank, group in enumerate(groups)]
        left = Counter(label for _, group in queue for label in self.labels[group])
        wanted, taken = min(max(1, round(fraction * len(queue))), len(queue) - 1), list[int]()
        for _, group in sorted(queue):
            if len(taken) == wanted:
                break
            if all(left[label] > 1 for label in self.labels[group]):
                left.subtract(self.labels[group])
                taken.append(group)
        if not taken:
            remedy = "cv.val_fraction=0" if part == "val" else "cv=kfold"
            raise InputError(
                f"None of the {len(queue)} training group(s) can be spared for the {part} part without losing a class. "
                f"Use finer groups (data.group), or {remedy}."
            )
        if part == "val":
            taken = self._with_every_class([group for _, group in sorted(queue)], taken, left, wanted)
        return among & np.isin(self.of_sample, taken)

    def _with_every_class(self, queue: list[int], taken: list[int], left: Counter[str], wanted: int) -> list[int]:
        """Add a group for each class that is missing and that training can spare, then give back what is not needed."""
        held = Counter(label for group in taken for label in self.labels[group])
        taken, first_choice = list(taken), list(taken)
        while missing := {label for label, count in left.items() if count > 1 and not held[label]}:
            chosen = set(taken)
            spare = [g for g in queue if g not in chosen and all(left[label] > 1 for label in self.labels[g])]
            best = max(spare, key=lambda group: len(missing.intersection(self.labels[group])), default=None)
            if best is None or missing.isdisjoint(self.labels[best]):
                break
            taken.append(best)
            left.subtract(self.labels[best])
            held.update(self.labels[best])
        for group in reversed(first_choice):
            if len(taken) > wanted and all(held[label] > 1 for label in self.labels[group]):
                taken.remove(group)
                held.subtract(self.labels[group])
        return taken
