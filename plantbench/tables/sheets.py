"""The one way in for tables that people typed or exported: CSV, TSV and spreadsheets."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from plantbench.errors import InputError, listed, shortened
from plantbench.tables.columns import ChosenColumns, Names
from plantbench.tables.grids import MAX_BYTES, Grid, IsHeader, NoHeader, delimited, workbook
from plantbench.tables.times import Clock, is_date
from plantbench.tables.writing import unguarded

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SHEETS = (".csv", ".tsv", *WORKBOOKS)
MAX_COLUMNS = 20_000

# Excel saves true and false in the language of its menus.
_TRUE = "true 1 yes y wahr vrai verdadero vero waar verdadeiro sand sant prawda tosi ja oui"
_FALSE = "false 0 no n falsch faux falso onwaar falsk falskt usann fałsz epätosi nein non"
_BOOLEANS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
_SUMMARY = r"(?i)(?:(?:grand|sub)[ -]?)?(?:totals?|sum|summe|gesamt|mean|average|overall):?|total .*|.* total"


class MissingColumns(InputError):
    """The file is a table, but not of the kind asked for."""


@dataclass
class Conventions:
    """What the user has said about all the sheets of one command."""

    columns: ChosenColumns = field(default_factory=ChosenColumns)
    clock: Clock = field(default_factory=Clock)


@dataclass
class Sheet:
    """Cells as trimmed text, indexed by the row numbers that the user sees."""

    name: str
    cells: pd.DataFrame
    decimal_comma: bool
    spellings: dict[str, str]  # our name for each column → the file's
    clock: Clock = field(default_factory=Clock)
    header_row: int = 1
    merged: set[str] = field(default_factory=set)  # the columns in which a merged cell was repeated
    other_tabs: list[str] = field(default_factory=list)
    rows: pd.Series | None = None  # the file's row for each of `cells`, if those have been rearranged

    @property
    def row_numbers(self) -> pd.Series:
        return self.cells.index.to_series() if self.rows is None else self.rows[self.cells.index]

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def only(self, rows: pd.Series) -> Sheet:
        return replace(self, cells=self.cells[rows])

    def refuse(self, bad: pd.Series, column: str, problem: str) -> None:
        if bad.any():
            row = bad.idxmax()
            others = f" ({bad.sum() - 1:,} more rows are like it.)" if bad.sum() > 1 else ""
            cell = shortened(self.cells[column][row])
            place = f"{self.name}, row {self.row_numbers[row]}"
            raise InputError(f"{place}: {self.spellings[column].strip()} '{cell}' {problem}{others}")

    def text(self, column: str) -> pd.Series:
        self.refuse(self.cells[column] == "", column, "is empty. Fill it in or remove the row.")
        return self.cells[column]

    def names(self, column: str, blank: bool = False) -> pd.Series:
        """Text that gathers rows, like a lot or a pot, where a slip of the hand would silently make two of one."""
        cells, first = self.cells[column] if blank else self.text(column), dict[str, str]()
        for name in cells.unique():
            usual = first.setdefault(" ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip("."), name)
            if usual != name:
                self.refuse(cells == name, column, f"is spelled '{usual}' further up. Use one spelling.")
        return cells

    def numbers(self, column: str, blank: bool = False) -> pd.Series:
        cells = self.cells[column] if blank else self.text(column)
        if self.decimal_comma:
            cells = cells.str.replace(",", ".", regex=False)
        try:
            values = pa.array(cells.mask(cells == ""), pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:  # Arrow is exact and fast, but does not say where it failed
            values = pd.to_numeric(cells, errors="coerce").to_numpy(float)
        self.refuse((cells != "") & np.isnan(values), column, "is not a number. Write it like 12.5.")
        return pd.Series(values, index=cells.index)

    def is_numeric(self, column: str) -> bool:
        """Whether every cell that is not empty is a number."""
        cells = pd.Series(self.cells[column].unique())
        return bool(pd.to_numeric(cells[cells != ""].str.replace(",", "."), errors="coerce").notna().all())

    def booleans(self, column: str, blank: pd.Series | bool = False) -> pd.Series:
        """An empty cell is false in the rows where `blank` allows one."""
        values = self.cells[column].str.lower().map(_BOOLEANS)
        self.refuse(values.isna() & ~((self.cells[column] == "") & blank), column, "is neither true nor false.")
        return values.eq(True)

    def times(self, column: str, blank: bool = False) -> pd.Series:
        return self.all_times([column], blank)[column]

    def all_times(self, columns: list[str], blank: bool = False) -> pd.DataFrame:
        """Several columns at once, so that one clear date settles the order of day and month for all."""
        cells = pd.concat({column: self.cells[column] if blank else self.text(column) for column in columns})
        times = self.clock.read(cells, self.name)
        for column in columns:
            unread = times[column].isna() & (self.cells[column] != "")
            self.refuse(
                unread & self.cells[column].str.fullmatch(r"[345]\d{4}([.,]\d+)?"),
                column,
                "is not a time, but a spreadsheet's serial number for one. Format the column as dates and save again.",
            )
            self.refuse(unread, column, "is not a time. Write it like 2022-04-03 14:30.")
        return pd.DataFrame({column: times[column] for column in columns})

    def whole_days(self, column: str) -> pd.Series:
        """Which cells give a date without a time. Each stands for all of that day."""
        cells = self.cells[column]
        return cells.map({text: is_date(text) for text in cells.unique()}).astype(bool)

    def without_summary_rows(self, notes: list[str]) -> Sheet:
        """Without the rows whose first cell that is not empty says `Total`, `Mean` or the like."""
        first = self.cells.iloc[:, 0]
        for column in self.cells.columns[1:3]:
            first = first.mask(first == "", self.cells[column])
        is_summary = first.str.fullmatch(_SUMMARY).astype(bool)
        if not is_summary.any() or is_summary.all():
            return self
        rows = listed(dict.fromkeys(f"{row} ({first[at]})" for at, row in self.row_numbers[is_summary].items()))
        notes.append(f"{self.name}: rows that sum up the others are left out: {rows}.")
        return self.only(~is_summary)

    def unused(self, used: Collection[str]) -> list[str]:
        """A remark on the columns that are not among `used`, and one on other tabs."""
        left = {"columns": [self.spellings[name] for name in self.cells if name not in used], "tabs": self.other_tabs}
        return [f"these {what} are not used: {listed(names, 20)}." for what, names in left.items() if names]


def read_sheet(
    path: Path,
    required: Names,
    optional: Names | None = None,
    conventions: Conventions | None = None,
    is_header: IsHeader | None = None,
) -> Sheet:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: the file is over the limit of 1 GiB for a table.")
    return parse_sheet(path.read_bytes(), str(path), required, optional, conventions, is_header)


def parse_sheet(
    data: bytes,
    name: str,
    required: Names,
    optional: Names | None = None,
    conventions: Conventions | None = None,
    is_header: IsHeader | None = None,
    most_columns: int = MAX_COLUMNS,
) -> Sheet:
    """The table whose header is the first row that names all of `required`, and that `is_header` accepts if given.

    Those of `required` and `optional` get our names. Other columns keep theirs.
    """
    conventions = conventions or Conventions()

    def missing(row: Sequence[str]) -> list[str]:
        found = conventions.columns.match([_cleaned(cell) for cell in row], required)
        return [ours for ours in required if ours not in found]

    def fits(row: Sequence[str]) -> bool:
        return not missing(row) and (is_header is None or is_header(row))

    try:
        is_workbook = name.lower().endswith(WORKBOOKS)
        grid = workbook(data, name, fits) if is_workbook else delimited(data, name, fits, most_columns)
    except NoHeader as error:
        nearest: list[str] = min(error.args[0], key=lambda row: (len(missing(row)), -len(row)), default=[])
        cause = f"no column is named {listed(missing(nearest))}. The header needs {listed(required)}"
        raise MissingColumns(
            f"{name}: {cause if missing(nearest) else 'its columns are not those needed'}; "
            f"found: {listed(nearest, 20) or 'nothing'}."
        ) from None

    cells = pd.DataFrame({position: grid.cells[column].str.strip() for position, column in enumerate(grid.cells)})
    if not data.isascii():  # macOS writes an accent as a character of its own
        cells = cells.apply(lambda column: column.str.normalize("NFC"))
    if not is_workbook and b"'" in data:
        cells = cells.apply(unguarded)
    header = _headings(grid, cells)
    names = _our_names(header, {**required, **(optional or {})}, conventions.columns)
    cells = cells.set_axis(names, axis=1).drop(columns="", errors="ignore")
    if cells.columns.has_duplicates:
        twice = cells.columns[cells.columns.duplicated()].unique()
        raise InputError(f"{name}: the header has {listed(twice)} more than once. Keep one of each.")
    if (cells := cells[(cells != "").any(axis=1)]).empty:
        raise InputError(f"{name}: there are no rows below the header.")
    spellings = dict(zip(names, header, strict=True))
    conventions.columns.note_use(spellings)
    merged = {names[position] for position in grid.merged if position < len(names)}
    return Sheet(
        name, cells, grid.decimal_comma, spellings, conventions.clock, grid.header_row, merged, grid.other_tabs
    )


def _cleaned(heading: str) -> str:
    return unicodedata.normalize("NFC", heading.strip())


def _headings(grid: Grid, cells: pd.DataFrame) -> list[str]:
    """A column that has values but no heading is called after its position."""
    header = unguarded(pd.Series([_cleaned(cell) for cell in grid.header], dtype=str)).tolist()
    for position, heading in enumerate(header):
        if not heading and (cells[position] != "").any():
            header[position] = f"unnamed column {position + 1}"
    return header


def _our_names(header: list[str], wanted: Names, chosen: ChosenColumns) -> list[str]:
    found = chosen.match(header, wanted)
    # A column may bear one of our names although the user chose another for that role.
    names = [f"{heading} (own)" if heading in found else heading for heading in header]
    for ours, positions in found.items():
        for position in positions:
            names[position] = ours
    return names
