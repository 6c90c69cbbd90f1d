"""A dataset as its files describe it, before any task is chosen."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from plantbench.errors import InputError

BOX = ["xmin", "ymin", "xmax", "ymax"]
PAPER_STAGES = ["soil", "cotyledons_appear", "cotyledons_open", "first_leaf"]


def longer_sides(table: pd.DataFrame) -> np.ndarray:
    """Of each row's box, or of its image where there are no boxes."""
    if "xmin" in table:
        return np.maximum(table["xmax"] - table["xmin"], table["ymax"] - table["ymin"]).to_numpy()
    return table[["width", "height"]].max(axis=1).to_numpy()


@dataclass(frozen=True)
class Fault:
    """An `error` stops a run. A `note` was mended, or is harmless."""

    file: str
    message: str
    place: str = ""
    severity: Literal["error", "note"] = "error"

    def __str__(self) -> str:
        return f"{self.file}{', ' + self.place if self.place else ''}: {self.message}"


@dataclass
class Reading:
    """The `data.*` settings that decide how files are read. docs/settings.md describes each."""

    format: str | None = None
    stages: list[str] = field(default_factory=lambda: list(PAPER_STAGES))
    labels: str | None = None
    pots: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    time_format: str | None = None
    pair_seconds: float = 60.0
    depth: bool = True


@dataclass
class Dataset:
    """`images` has a row per photograph, or per pot and time; `boxes` a row per plant, joined on `image`.

    Whatever has an error in `faults` is absent from both.
    """

    root: Path
    format: str
    images: pd.DataFrame
    boxes: pd.DataFrame | None = None
    faults: list[Fault] = field(default_factory=list)
    simulated: bool = False

    @property
    def classes(self) -> list[str]:
        table = self.images if self.boxes is None else self.boxes
        return sorted(table["label"].dropna().unique()) if "label" in table else []

    def reject(self, table: pd.DataFrame, bad: pd.Series, message: str, severity: Any = "error") -> pd.DataFrame:
        """Record a fault for each bad row and return the others. `message` may name columns, as in `{xmin}`."""
        for row in table[bad].to_dict("records"):
            self.faults.append(Fault(row["file"], message.format(**row), row.get("place", ""), severity))
        return table[~bad]

    def refuse_errors(self) -> None:
        errors = [str(fault) for fault in self.faults if fault.severity == "error"]
        if errors:
            more = [f"... and {len(errors) - 20:,} more; `plantbench inspect` lists all."] * (len(errors) > 20)
            remedy = "Mend these, or leave them out with data.skip_faulty=true."
            raise InputError("\n".join([f"{self.root}: {len(errors):,} fault(s).", *errors[:20], *more, remedy]))
