"""Times as people write them in cells and cameras write them in file names."""

import re
from datetime import datetime, timezone
from functools import cache

import pandas as pd
from dateutil import parser

from plantbench.errors import InputError

_DAY_OR_MONTH_FIRST = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)")
_YEAR_FIRST = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_T .]{0,3}(\d\d)[-_:.h]?(\d\d)(?:[-_:.m]?(\d\d))?(?:\d{3})?(?!\d)"
)


def parse_times(cells: pd.Series, name: str) -> pd.Series:
    """Clock times, NaT where a cell is none. Dates such as 03/04/2022 need another cell to settle their order."""
    texts = [text for text in cells.unique() if text]
    numeric = {text: match for text in texts if (match := _DAY_OR_MONTH_FIRST.match(text))}
    day_first = any(int(match[1]) > 12 or match[2] == "." for match in numeric.values())
    month_first = any(int(match[3]) > 12 for match in numeric.values())
    unclear = [text for text, match in numeric.items() if int(match[1]) != int(match[3])]
    if unclear and day_first == month_first:
        raise InputError(
            f"{name}: in '{unclear[0]}' and its neighbours it is unclear whether the day or the month comes first. "
            "Write dates like 2022-04-03."
        )
    times = {text: _parse(text, day_first and text in numeric) for text in texts}
    # Offsets differ when summer time begins; keep the first one's clock, so that intervals stay true.
    zone = next(
        (timezone(offset) for time in times.values() if time and (offset := time.utcoffset()) is not None), None
    )
    clock = {
        text: (time.astimezone(zone) if time.tzinfo else time).replace(tzinfo=None)
        for text, time in times.items()
        if time and 1900 < time.year < 2200
    }
    return pd.to_datetime(cells.astype(object).map(clock)).astype("datetime64[us]")


def _parse(text: str, day_first: bool) -> datetime | None:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    try:  # dateutil fills gaps from a default, so two defaults agree only on a whole date
        one, other = (parser.parse(text, default=datetime(2000 + n, n, n), dayfirst=day_first) for n in (1, 2))
    except (ValueError, OverflowError):
        return None
    return one if one == other else None


def time_in_name(stem: str, time_format: str | None = None) -> datetime | None:
    """The time in a file's name: year first in any punctuation, or wherever the `strptime` format matches."""
    found = time_pattern(time_format).search(stem)
    try:
        if found and time_format:
            return datetime.strptime(found[0], time_format)
        return datetime(*(int(part or 0) for part in found.groups())) if found else None  # type: ignore[arg-type]
    except ValueError:
        return None


@cache
def time_pattern(time_format: str | None) -> re.Pattern[str]:
    if time_format is None:
        return _YEAR_FIRST
    widths = {"Y": r"\d{4}", "b": "[A-Za-z]{3}", "f": r"\d{1,6}", "j": r"\d{3}", "p": "[AaPp][Mm]"}
    return re.compile(r"(?<!\d)" + re.sub("%(.)", lambda code: widths.get(code[1], r"\d{1,2}"), re.escape(time_format)))
