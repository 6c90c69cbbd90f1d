"""The one way in for tables that people typed or exported: CSV, TSV and spreadsheets."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from python_calamine import CalamineError, CalamineWorkbook

from plantbench.errors import InputError, listed
from plantbench.tables.times import parse_times

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SHEETS = (".csv", ".tsv", *WORKBOOKS)
MAX_BYTES = 2**30
MAX_COLUMNS = 20_000
TITLE_ROWS = 30

Names = Mapping[str, Sequence[str]]  # our name for a column → other names that people give it


class MissingColumns(InputError):
    """The file is a table, but not of the kind asked for."""


def plain(name: object) -> str:
    """A name without the letter case, spacing and dashes in which spellings differ."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


@dataclass
class Sheet:
    """Cells as trimmed text, indexed by the row numbers that the user sees."""

    name: str
    cells: pd.DataFrame
    decimal_comma: bool
    spellings: dict[str, str]  # our name for each column → the file's

    def __contains__(self, column: str) -> bool:
        return column in self.cells

    def refuse(self, bad: pd.Series, column: str, problem: str) -> None:
        if bad.any():
            row = bad.idxmax()
            others = f" ({bad.sum() - 1:,} more rows are like it.)" if bad.sum() > 1 else ""
            raise InputError(
                f"{self.name}, row {row}: {self.spellings[column].strip()} "
                f"'{self.cells[column][row][:80]}' {problem}{others}"
            )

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

    def times(self, column: str, blank: bool = False) -> pd.Series:
        return self.all_times([column], blank)[column]

    def all_times(self, columns: list[str], blank: bool = False) -> pd.DataFrame:
        """Several columns at once, so that one clear date settles the order of day and month for all."""
        cells = pd.concat({column: self.cells[column] if blank else self.text(column) for column in columns})
        times = parse_times(cells, self.name)
        for column in columns:
            unread = times[column].isna() & (self.cells[column] != "")
            self.refuse(unread, column, "is not a time. Write it like 2022-04-03 14:30.")
        return pd.DataFrame({column: times[column] for column in columns})


def read_sheet(path: Path, required: Names, optional: Names | None = None) -> Sheet:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: the file is over the limit of 1 GiB for a table.")
    return parse_sheet(path.read_bytes(), str(path), required, optional)


def parse_sheet(
    data: bytes, name: str, required: Names, optional: Names | None = None, most_columns: int = MAX_COLUMNS
) -> Sheet:
    """The table whose header is the first row that names all of `required`. Other columns keep their names."""
    if name.lower().endswith(WORKBOOKS):
        header, cells, decimal_comma = _workbook(data, name, required)
    else:
        header, cells, decimal_comma = _delimited(data, name, required, most_columns)
    cells = pd.DataFrame({position: cells[column].str.strip() for position, column in enumerate(cells)})
    if not data.isascii():  # macOS writes an accent as a character of its own
        cells = cells.apply(lambda column: column.str.normalize("NFC"))
    header = [unicodedata.normalize("NFC", cell.strip()) for cell in header]
    names = list(header)
    plains = [plain(cell) for cell in header]
    for ours, others in {**(optional or {}), **required}.items():
        spelling = next((plain(option) for option in (ours, *others) if plain(option) in plains), None)
        exact = [position for position, cell in enumerate(header) if cell.strip() == ours]
        for position in exact or [position for position, cell in enumerate(plains) if cell == spelling]:
            names[position] = ours
    cells = cells.set_axis(names, axis=1).drop(columns="", errors="ignore")
    if cells.columns.has_duplicates:
        twice = cells.columns[cells.columns.duplicated()].unique()
        raise InputError(f"{name}: the header has {listed(twice)} more than once. Keep one of each.")
    if (cells := cells[(cells != "").any(axis=1)]).empty:
        raise InputError(f"{name}: there are no rows below the header.")
    return Sheet(name, cells, decimal_comma, dict(zip(names, header, strict=True)))


def _missing(row: Iterable[object], required: Names) -> list[str]:
    cells = {plain(cell) for cell in row}
    return [ours for ours, others in required.items() if cells.isdisjoint(map(plain, (ours, *others)))]


def _no_header(name: str, rows: list[list[str]], required: Names) -> MissingColumns:
    nearest = min(rows, key=lambda row: (len(_missing(row, required)), -len(row)), default=[])
    return MissingColumns(
        f"{name}: no column is named {listed(_missing(nearest, required))}. "
        f"The header needs {listed(required)}; found: {listed(nearest) or 'nothing'}."
    )


def _delimited(data: bytes, name: str, required: Names, most_columns: int) -> tuple[list[str], pd.DataFrame, bool]:
    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.strip(" \t,;") else "skip"

    try:
        lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig")
        top = [lines.readline(2**17) for _ in range(TITLE_ROWS)]
        rows = [
            (above, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
            for above, line in enumerate(top)
            for separator in ",;\t|"
        ]
        found = next((row for row in rows if not _missing(row[2], required)), None)
        if found is None:
            raise _no_header(name, [row[2] for row in rows], required)
        above, separator, header = found
        if len(header) > most_columns:
            raise InputError(f"{name}: the header is over the limit of {most_columns:,} columns.")
        keys = [str(position) for position in range(len(header))]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data if data.endswith(b"\n") else data + b"\n"),
            pyarrow.csv.ReadOptions(skip_rows=above, column_names=keys, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator, ignore_empty_lines=False, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: the file is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.") from error
    except (pa.ArrowInvalid, csv.Error) as error:
        raise InputError(f"{name}: {str(error)[:300]}. Save it as UTF-8, with the same cells in every row.") from error
    cells = table.slice(1).to_pandas()
    return header, cells.set_axis(cells.index + above + 2), separator != ","


def _workbook(data: bytes, name: str, required: Names) -> tuple[list[str], pd.DataFrame, bool]:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        tabs = {
            tab: book.get_sheet_by_name(tab, load_merged_cells=False).to_python(skip_empty_area=False)
            for tab in book.sheet_names
        }
    except CalamineError as error:
        raise InputError(f"{name}: the spreadsheet cannot be read ({error}). Save it again as xlsx.") from error
    found = {}
    for tab, rows in tabs.items():
        above = next((n for n, row in enumerate(rows[:TITLE_ROWS]) if not _missing(row, required)), None)
        if above is not None:
            found[tab] = above
    if not found:
        raise _no_header(name, [list(map(str, row)) for rows in tabs.values() for row in rows[:TITLE_ROWS]], required)
    if len(found) > 1:
        raise InputError(f"{name}: the tabs {listed(found)} all hold such a table. Keep one, or join them.")
    ((tab, above),) = found.items()
    header, *body = [
        [str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell) for cell in row]
        for row in tabs[tab][above:]
    ]
    cells = pd.DataFrame(body, columns=range(len(header)), dtype=str)
    return header, cells.set_axis(cells.index + above + 2), True
