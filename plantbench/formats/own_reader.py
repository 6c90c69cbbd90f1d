"""A format of the user's own: a function that turns a folder into the table of the `csv` or the `frames` format."""

import pandas as pd

from plantbench.errors import InputError
from plantbench.formats import frames, listing
from plantbench.formats.tree import Tree
from plantbench.imports import import_function
from plantbench.tables.dataset import Dataset, Reading
from plantbench.tables.sheets import parse_sheet


def read(tree: Tree, settings: Reading, function: str) -> Dataset:
    """The table goes through the readers of those formats, so it gets all their checks."""
    table = import_function(function, f"data.format={function}")(tree.path)
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"data.format={function} must return a pandas DataFrame, not a {type(table).__name__}.")
    if "color" in table:
        sheet = parse_sheet(_as_csv(table), function, frames.REQUIRED, frames.OPTIONAL, tree.conventions)
        return frames.from_sheet(tree, sheet, settings)
    sheet = parse_sheet(_as_csv(table), function, listing.REQUIRED, listing.OPTIONAL, tree.conventions)
    return listing.from_sheets(tree, [sheet])


def _as_csv(table: pd.DataFrame) -> bytes:
    return table.to_csv(index=False).encode()
