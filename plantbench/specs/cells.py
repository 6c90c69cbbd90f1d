"""Checks on the cells of a submission that all tasks share."""

import pandas as pd

from plantbench.errors import listed
from plantbench.tables.sheets import Sheet
from plantbench.tables.truth import among
from plantbench.tables.writing import unguarded


def known_names(sheet: Sheet, column: str, names: pd.Series) -> pd.Series:
    """The cells, with whatever a sheet loses of one of `names` put back: spaces around it, or a leading apostrophe."""
    cells = sheet.cells[column]
    found = among(cells, names)
    if found.all():
        return cells
    names = names.drop_duplicates()
    as_read = dict(zip(unguarded(names.str.strip().str.normalize("NFC")), names, strict=True))
    return cells.where(found, cells.map(as_read).fillna(cells))


def class_names(sheet: Sheet, column: str, classes: list[str], needed: pd.Series | bool = True) -> pd.Series:
    """The cells, which must name a class in the rows where one is `needed`."""
    names = known_names(sheet, column, pd.Series(classes))
    unknown = ~among(names, pd.Series(classes)) & needed
    sheet.refuse(unknown, column, f"is an unknown class. The classes are {listed(classes, 50)}.")
    return names.where(needed & (names != ""))


def fractions(sheet: Sheet, column: str, blank: bool = False) -> pd.Series:
    """The cells as numbers from 0 to 1."""
    values = sheet.numbers(column, blank)
    sheet.refuse((values < 0) | (values > 1), column, "is not between 0 and 1.")
    return values
