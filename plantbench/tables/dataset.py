"""A dataset as its files describe it, before any task is chosen."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from plantbench.errors import InputError
from plantbench.tables.sheets import Sheet

BOX = ["xmin", "ymin", "xmax", "ymax"]
PAPER_STAGES = ["soil", "cotyledons_appear", "cotyledons_open", "first_leaf"]


def longer_sides(table: pd.DataFrame) -> np.ndarray:
    """Of each row's box, or of its image where there are no boxes."""
    if "xmin" in table:
        return np.maximum(table["xmax"] - table["xmin"], table["ymax"] - table["ymin"]).to_numpy()
    return table[["width", "height"]].max(axis=1).to_numpy()


@dataclass(frozen=True)
class Fault:
    """An `error` is a fault, and stops a run. A `note` tells of something that was mended or is harmless."""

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
    date_order: str | None = None
    time_zone: str | None = None
    start: str | None = None
    interval_minutes: float | None = None
    depth_unit_mm: float | None = None
    color_bits: int | None = None
    follow_trays: bool = True


@dataclass
class Dataset:
    """`images` has a row per photograph, or per pot and time; `boxes` a row per plant, joined on `image`.

    Whatever has an error in `faults` is absent from both. `unlabelled` has the images that no label file covers, and
    `unused` the other files that were not read.
    """

    root: Path
    format: str
    images: pd.DataFrame
    boxes: pd.DataFrame | None = None
    faults: list[Fault] = field(default_factory=list)
    simulated: bool = False
    unlabelled: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    stages: list[str] | None = None  # as the labels of a time-lapse have them
    left_out_pots: dict[str, str] = field(default_factory=dict)  # those that the labels call unsown or unusable

    @property
    def errors(self) -> list[Fault]:
        return [fault for fault in self.faults if fault.severity == "error"]

    @property
    def notes(self) -> list[Fault]:
        return [fault for fault in self.faults if fault.severity == "note"]

    def note(self, message: str, file: str | None = None) -> None:
        """Record something harmless about one file, or else about the whole dataset."""
        self.faults.append(Fault(file or self.root.resolve().name, message, severity="note"))

    def note_unused_columns(self, sheet: Sheet, used: Collection[str]) -> None:
        for message in sheet.unused(used):
            self.note(message, sheet.name)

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
        if self.errors:
            remedy = "Mend these, or leave them out with data.skip_faulty=true."
            raise InputError(f"{self.root}: {len(self.errors):,} fault(s).{self.listed_errors()}\n{remedy}")

    def listed_errors(self) -> str:
        lines = [f"\n{fault}" for fault in self.errors[:20]]
        if len(self.errors) > 20:
            lines.append(f"\n... and {len(self.errors) - 20:,} more; `plantbench inspect` lists all.")
        return "".join(lines)
