"""From the bytes of a CSV file or a workbook to a header and the rows of text below it."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from python_calamine import CalamineError, CalamineWorkbook, CellError

from plantbench.errors import InputError, listed, shortened

MAX_BYTES = 2**30
TITLE_ROWS = 30
_MOST_EMPTY_CELLS = 5_000_000
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')

IsHeader = Callable[[Sequence[str]], bool]


@dataclass
class Grid:
    """`cells` has a column for each of `header`, and is indexed by the row numbers that the user sees."""

    header: list[str]
    header_row: int
    cells: pd.DataFrame
    decimal_comma: bool
    merged: set[int] = field(default_factory=set)  # the columns in which a merged cell was repeated
    other_tabs: list[str] = field(default_factory=list)


class NoHeader(Exception):
    """Its argument is the rows that were tried."""


def delimited(data: bytes, name: str, is_header: IsHeader, most_columns: int) -> Grid:
    try:
        lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig")
        top = [lines.readline(2**17) for _ in range(TITLE_ROWS)]
        rows = [(above, mark, _split(line, mark)) for above, line in enumerate(top) if line for mark in ",;\t|"]
        found = next((row for row in rows if is_header(row[2])), None)
        if found is None:
            raise NoHeader([row[2] for row in rows])
        above, separator, header = found
        if len(header) > most_columns:
            raise InputError(f"{name}: the header is over the limit of {most_columns:,} columns.")
        cells = _rows_below(data, above, separator, len(header))
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: the file is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.") from error
    except (pa.ArrowInvalid, csv.Error) as error:
        cause = shortened(error)
        raise InputError(
            f"{name}: {cause}. Save it as UTF-8, with no more cells in a row than in the header."
        ) from error
    if b'"' in data:
        _refuse_open_quotes(cells, name, separator)
    return Grid(header, above + 1, cells, decimal_comma=separator != ",")


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _rows_below(data: bytes, above: int, separator: str, width: int) -> pd.DataFrame:
    """A row may end early, as Excel and people leave them. Its last cells are then empty."""
    ragged: dict[int, list[str]] = {}

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        cells = _split(row.text, separator)
        if any(cell.strip() for cell in cells[width:]):
            return "error"
        ragged[row.number] = (cells + [""] * width)[:width]
        return "skip"

    keys = [str(position) for position in range(width)]
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(data if data.endswith(b"\n") else data + b"\n"),
        pyarrow.csv.ReadOptions(skip_rows=above, column_names=keys, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=separator, ignore_empty_lines=False, newlines_in_values=True, invalid_row_handler=on_ragged
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
    ).to_pandas()
    cells.index = pd.RangeIndex(above + 1, above + 1 + len(cells) + len(ragged)).difference(list(ragged))
    if ragged:
        cells = pd.concat([cells, pd.DataFrame(list(ragged.values()), list(ragged), keys, str)]).sort_index()
    return cells.iloc[1:]


def _refuse_open_quotes(cells: pd.DataFrame, name: str, separator: str) -> None:
    """A quote that is never closed, or a ditto mark, turns the rows after it into the text of one cell."""
    whole_row = max(2, len(cells.columns) - 1)
    for _, column in cells.items():
        for row, text in column[column.str.contains("[\r\n]")].items():
            later_lines = text.splitlines()[1:]
            is_unclosed = row == cells.index[-1] and text.endswith("\n") and any(later_lines)
            if is_unclosed or any(line.count(separator) >= whole_row for line in later_lines):
                raise InputError(
                    f"{name}, row {row}: a cell opens with a quotation mark and swallows the rows after it. "
                    "Remove the mark, or close it."
                )


def workbook(data: bytes, name: str, is_header: IsHeader) -> Grid:
    is_ods = name.lower().endswith(".ods")
    try:
        if zipfile.is_zipfile(io.BytesIO(data)):
            _check_before_loading(data, name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        tabs = {tab: book.get_sheet_by_name(tab, load_merged_cells=not is_ods) for tab in book.sheet_names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{name}: the spreadsheet cannot be read ({error}). Save it again as xlsx.") from error
    tops = {tab: _texts(sheet, TITLE_ROWS) for tab, sheet in tabs.items()}
    headers = {tab: next((n for n, row in enumerate(top) if is_header(row)), None) for tab, top in tops.items()}
    found = {tab: above for tab, above in headers.items() if above is not None}
    if not found:
        raise NoHeader([row for top in tops.values() for row in top])
    if len(found) > 1:
        raise InputError(f"{name}: the tabs {listed(found)} all hold such a table. Keep one, or join them.")
    ((tab, above),) = found.items()
    rows = _texts(tabs[tab], None)
    cells = pd.DataFrame(rows, columns=range(len(rows[above])), dtype=str)
    merged: set[int] = set()
    for (top, left), (bottom, right) in [] if is_ods else tabs[tab].merged_cell_ranges:
        if above < top < len(cells) and left < len(cells.columns):
            cells.iloc[top : bottom + 1, left : right + 1] = cells.iloc[top, left]
            merged.update(range(left, right + 1))
    others = [other for other, top in tops.items() if other != tab and top]
    return Grid(rows[above], above + 1, cells.set_axis(cells.index + 1).iloc[above + 1 :], True, merged, others)


def _texts(sheet: Any, most_rows: int | None) -> list[list[str]]:
    def text(cell: Any) -> str:
        if isinstance(cell, CellError):
            return cell.value
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)

    rows = sheet.to_python(skip_empty_area=False, nrows=most_rows, preserve_errors=True)
    return [[text(cell) for cell in row] for row in rows]


def _check_before_loading(data: bytes, name: str) -> None:
    """The library holds a tab as one rectangle, which a single far cell makes vast. It cannot see merges in ods."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{name}: unpacked, the file is over the limit of 1 GiB for a table.")
        for member in archive.namelist():
            if member == "content.xml" and re.search(rb'number-rows-spanned="(?!1")', archive.read(member)):
                raise InputError(f"{name}: it has cells that are merged over several rows. Save it as xlsx.")
            if member.startswith("xl/worksheets/") and (cells := _FILLED_CELL.findall(archive.read(member))):
                lowest, rightmost = cells[-1], max(cells, key=lambda cell: (len(cell[0]), cell[0]))
                columns = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(rightmost[0])))
                if int(lowest[1]) * columns - len(cells) > _MOST_EMPTY_CELLS or int(lowest[1]) - len(cells) > 10**5:
                    far = " or ".join(dict.fromkeys(b"".join(cell).decode() for cell in (lowest, rightmost)))
                    raise InputError(f"{name}: a stray cell lies far outside the table, at {far}. Delete it.")
