"""Count sheets as people lay them out, all brought into one long form with a row for each look at a dish."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.tables.columns import FACTORS, REPLICATES, SOWN, Names, bare, plain, unit_of
from plantbench.tables.sheets import Conventions, MissingColumns, Sheet, read_sheet
from plantbench.tables.times import is_date

END = {
    "end": [
        *("time_af", "time_after", "time", "day", "days", "das", "dai", "dap", "days_after_sowing", "hour", "hours"),
        *("week", "weeks", "date", "datetime", "count_date"),
    ]
}
COUNT = {
    "count": [
        *("new", "newly_germinated", "germinated", "emerged", "seedlings", "germination", "emergence", "counts"),
        *("n_germinated", "n_germ", "germ", "seeds_germinated", "germinated_seeds", "n_seeds"),
    ]
}
CUMULATIVE = {"cumulative": ["n_cum", "cum", "cumulative_count", "cumulative_germinated", "running_total"]}
OTHERS = {
    "lot": [],
    "start": ["time_bef", "time_before"],
    "seeds": ["total_seeds", "seeds_sown", "n_sown", "n_viable", "viable", "n_seeds", "number_of_seeds"],
    "seed": ["seed_id", "seed_no", "seed_number", "individual"],
    "stage": [],
    **SOWN,
}
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}
_LOOK = re.compile(
    r"(?P<before>d|days?|das|dai|dag|t|x|h|hours?|w|weeks?)?_?(?P<time>\d+(?:[.,]\d+)?)"
    r"_?(?P<after>d|days?|das|dai|h|hrs?|hours?|w|weeks?)?"
)
_DISH = re.compile(rf"(?:r|{'|'.join(map(bare, REPLICATES))})(?:\d+|[a-f]|i{{1,3}}|iv)")


def read_long(path: Path, conventions: Conventions) -> tuple[Sheet, str | None]:
    """A sheet with `end` and `count` or `cumulative`, and the unit of its times if its headings show one."""

    def has(row: Sequence[str], names: Names) -> bool:
        return bool(conventions.columns.match(row, names))

    def is_long(row: Sequence[str]) -> bool:
        return has(row, END) and (has(row, COUNT | CUMULATIVE) or (has(row, {"pot": []}) and has(row, {"start": []})))

    def has_dish_columns(row: Sequence[str]) -> bool:
        return has(row, END) and len(_dishes(row)) > 1

    def has_look_columns(row: Sequence[str]) -> bool:
        looks = [match for cell in row if (match := _LOOK.fullmatch(plain(cell)))]
        if has(row, END) or max(len(looks), sum(map(_is_dated, row))) < 2:
            return False
        # A row of data has plain numbers or dates too, but no heading that we know.
        known = {**OTHERS, "factor": FACTORS, "replicate": REPLICATES}
        return has(row, known) or sum(bool(look["before"] or look["after"]) for look in looks) > len(row) / 2

    try:
        sheet = read_sheet(path, {}, END | CUMULATIVE | COUNT | OTHERS, conventions, is_long)
        return sheet, _unit(sheet.spellings["end"])
    except MissingColumns as error:
        not_long = error
    try:
        sheet = read_sheet(
            path, {}, END | OTHERS, conventions, lambda row: has_dish_columns(row) or has_look_columns(row)
        )
    except MissingColumns:
        raise MissingColumns(
            f"{not_long} Counts need a column of times (day, time or date) and one of counts (count or cumulative), "
            "or a column for each day (D1, D2, ...) or replicate (rep1, rep2, ...). Onsets and stages need a pot "
            "column. --column OURS=YOURS gives other names."
        ) from None
    if "end" in sheet:
        return _melted(sheet, _dishes(sheet.cells.columns), "replicate"), _unit(sheet.spellings["end"])
    return _by_look(sheet)


def _dishes(header: Sequence[str]) -> list[str]:
    return [cell for cell in header if _DISH.fullmatch(bare(cell))]


def _is_dated(heading: str) -> bool:
    return bool(re.search(r"\d+[-./ ]\w+[-./ ]\d+", heading)) and (is_date(heading) or ":" in heading)


def _unit(heading: str) -> str | None:
    for word in (unit_of(heading).lower(), bare(heading)):
        if re.fullmatch(r"d|days?|da[sipg]|daysafter.*|h|hrs?|hours?|w|weeks?", word):
            return _UNITS[word[0]]
    return None


def _by_look(sheet: Sheet) -> tuple[Sheet, str | None]:
    looks = {column: match for column in sheet.cells if (match := _LOOK.fullmatch(plain(column)))}
    units = {_unit(match["after"] or match["before"] or "") for match in looks.values()}
    if len(units) > 1:
        raise InputError(f"{sheet.name}: the columns {listed(looks, 20)} are not all in one unit. Use one.")
    times = {column: match["time"].replace(",", ".") for column, match in looks.items()}
    times = times or {column: column for column in sheet.cells if _is_dated(column)}
    long = _melted(sheet, list(times), "end")
    long.cells["end"] = long.cells["end"].map(times)
    # Each row is a dish, whatever it is called.
    long.cells["dish_number"], long.spellings["dish_number"] = long.row_numbers.astype(str).to_numpy(), "row"
    return long, next(iter(units), None)


def _melted(sheet: Sheet, columns: list[str], name: str) -> Sheet:
    """A row for each of these columns' cells, with its heading under `name`. An empty cell is a missed look."""
    cells = sheet.cells.melt(
        [column for column in sheet.cells if column not in columns], columns, name, "count", ignore_index=False
    )
    cells = cells[~cells["count"].isin(["", "-", "NA"])].sort_index(kind="stable")
    merged = sheet.merged | ({"count"} if sheet.merged & set(columns) else set())
    spellings = sheet.spellings | {name: "the heading", "count": "the number"}
    rows = pd.Series(cells.index)
    return replace(sheet, cells=cells.reset_index(drop=True), spellings=spellings, merged=merged, rows=rows)
