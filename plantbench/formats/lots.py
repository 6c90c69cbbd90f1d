"""Which columns of a sheet tell lots apart. Rows are never pooled over a column that could be a treatment."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.tables.columns import FACTORS, REPLICATES, bare, is_one_of
from plantbench.tables.sheets import Sheet

ONE_LOT = "all"
NO_REPLICATES = "none"
# Remarks, positions, and figures that follow from the counts.
_NO_FACTOR = re.compile(
    r"(?:notes?|comments?|remarks?|observer|operator|scorer|id|no|number|index|row|col|column|position|cell|camera|"
    r"simulated|[xy](?:min|max)|unnamedcolumn1)$|total|sum|mean|.*(?:percent|%|cum|dead|mou?ld|abnormal|final)"
)


@dataclass
class Choices:
    """The columns that the user named as making a lot, and as making a replicate."""

    lot: list[str]
    replicate: list[str]


def replicate_columns(sheet: Sheet) -> list[str]:
    names = [name + ending for name in REPLICATES for ending in ("", "_id", "_no", "_number")]
    return [column for column in sheet.cells if is_one_of(column, names)]


def chosen_replicates(sheet: Sheet, chosen: Sequence[str], without: Collection[str]) -> list[str]:
    """The columns that the user chose, or else all that are named like a tray or a dish and are filled in."""
    if chosen:
        return [] if list(chosen) == [NO_REPLICATES] else _named(sheet, chosen, "--replicate")
    return [name for name in replicate_columns(sheet) if name not in without and (sheet.cells[name] != "").any()]


def _named(sheet: Sheet, names: Sequence[str], option: str) -> list[str]:
    known = {bare(theirs): ours for ours, theirs in sheet.spellings.items() if ours in sheet}
    if absent := [name for name in names if bare(name) not in known]:
        raise InputError(
            f"{sheet.name}: {option} {listed(absent)} is not a column. It has {listed(sheet.spellings.values(), 20)}."
        )
    return [known[bare(name)] for name in names]


def lot_columns(sheet: Sheet, chosen: Sequence[str] | None) -> list[str]:
    """Those that the user chose, or else `lot`, or else all that are named like a treatment."""
    if chosen:
        return _named(sheet, chosen, "--lot")
    if "lot" in sheet:
        return ["lot"]
    factors = [column for column in sheet.cells if is_one_of(column, FACTORS) and (sheet.cells[column] != "").any()]
    return [column for column in factors if sheet.cells[column].nunique() > 1] or factors[:1]


def lot_names(sheet: Sheet, columns: list[str]) -> pd.Series:
    """With several columns, a lot is named like `temp 16 / water -1.5`."""
    if len(columns) < 2:
        return sheet.names(columns[0]) if columns else pd.Series(ONE_LOT, sheet.cells.index)
    first, *others = (f"{sheet.spellings[column]} " + sheet.names(column) for column in columns)
    return first.str.cat(others, sep=" / ")


def unused_columns(sheet: Sheet, used: Collection[str]) -> list[str]:
    """Those that could be a treatment, for all that their names show."""
    harmless = {*used, *replicate_columns(sheet)}
    return [column for column in sheet.cells if column not in harmless and not _NO_FACTOR.match(bare(column))]


def refuse_pooling(sheet: Sheet, columns: list[str], lots: pd.Series, suspects: list[str]) -> None:
    """Stop if one of `suspects` has several values within a lot."""
    if splitting := [name for name in suspects if (sheet.cells[name].groupby(lots).nunique() > 1).any()]:
        spelled = [sheet.spellings[name] for name in (*columns, *splitting)]
        pooled = ",".join(spelled[: len(columns)]) or ONE_LOT
        raise InputError(
            f"{sheet.name}: {listed(spelled[len(columns) :])} could tell lots apart, and would be pooled. "
            f"Say which columns make a lot: --lot '{','.join(spelled)}' keeps them apart, "
            f"and --lot '{pooled}' pools them."
        )
