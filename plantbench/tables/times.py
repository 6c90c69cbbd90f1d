"""The one way to read a time that a person or a camera wrote."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pandas as pd
from dateutil import parser

from plantbench.errors import InputError

DATE_ORDERS = ("dmy", "mdy", "ymd")
_NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?![\d:])")
_WORDS = parser.parserinfo()


@dataclass
class Clock:
    """Reads all the times of one command, whichever file they are in, onto one clock.

    Args:
        date_order: `dmy`, `mdy` or `ymd`, for dates like 03/04/22 that do not show their order.
        zone: The time zone, like `Europe/Paris`, of the times that have no offset.
        steady: Whether the clock ignores the zone's summer time, so that the difference of two times is true.
    """

    date_order: str | None = None
    zone: str | None = None
    steady: bool = False
    _offsets: list[timedelta] = field(default_factory=list, init=False)  # those that were seen, the first one first
    _with_offset: str | None = field(default=None, init=False)  # a file that has such a time
    _without_offset: str | None = field(default=None, init=False)
    _short_dates: set[tuple[int, int, int]] = field(default_factory=set, init=False)  # with two digits for the year

    def __post_init__(self) -> None:
        if self.date_order not in (None, *DATE_ORDERS):
            raise InputError(f"The date order '{self.date_order}' is not one of {', '.join(DATE_ORDERS)}.")
        try:
            self._zone = ZoneInfo(self.zone) if self.zone else None
        except (KeyError, ValueError, OSError) as error:
            raise InputError(f"The time zone '{self.zone}' is unknown. Name it like Europe/Paris or UTC.") from error

    def read(self, cells: pd.Series, name: str) -> pd.Series:
        """The time in each cell of the file `name`, or NaT. A date alone gives the start of that day."""
        texts = [text for text in cells.unique() if text]
        numeric = {text: match for text in texts if (match := _NUMERIC_DATE.search(text))}
        order = self.date_order or (self._order_of(numeric, name) if numeric else "ymd")
        times = {}
        for text in texts:
            time = _parse(_year_first(numeric[text], order) if text in numeric else text)
            if time and 1900 < time.year < 2200:
                times[text] = self.place(time, name)
        return pd.to_datetime(cells.astype(object).map(times)).astype("datetime64[us]")

    def read_one(self, text: str, option: str) -> pd.Timestamp:
        time = self.read(pd.Series([str(text).strip()]), option)[0]
        if pd.isna(time):
            raise InputError(f"{option} '{text}' is not a time. Write it like '2022-04-03 14:30'.")
        return time

    def place(self, time: datetime, name: str) -> datetime:
        """A time from the file `name`, as this clock shows it."""
        if self._zone and not self.steady:
            return time.astimezone(self._zone).replace(tzinfo=None) if time.tzinfo else time
        if self._zone and not time.tzinfo:
            time = time.replace(tzinfo=self._zone)
        if (offset := time.utcoffset()) is None:
            self._without_offset = name
        else:
            self._with_offset = name
            if offset not in self._offsets:
                self._offsets.append(offset)
            time = time.astimezone(timezone(self._offsets[0])).replace(tzinfo=None)
        # One offset other than UTC is the local clock's own. Otherwise nothing shows the other times' clock.
        if self._without_offset and self._offsets and (len(self._offsets) > 1 or not self._offsets[0]):
            raise InputError(
                f"{self._with_offset} has times in UTC or with changing offsets, and {self._without_offset} has times "
                "without any. Give the zone of those, like --time-zone Europe/Paris (data.time_zone in a run)."
            )
        return time

    def may_miss_summer_time(self, first: pd.Timestamp, last: pd.Timestamp) -> bool:
        """Whether times without a zone span a date on which many countries change their clocks."""
        zones = map(ZoneInfo, ("Europe/Paris", "America/New_York", "Australia/Sydney"))
        changes = any(zone.utcoffset(first.to_pydatetime()) != zone.utcoffset(last.to_pydatetime()) for zone in zones)
        return changes and self._without_offset is not None

    def _order_of(self, dates: dict[str, re.Match[str]], name: str) -> str:
        """The one order of day, month and year that fits all of these dates."""
        readings = {order: [_date_in(match, order) for match in dates.values()] for order in ("dmy", "mdy")}
        if all(match[2] == "." for match in dates.values()) and any(readings["dmy"]):
            del readings["mdy"]
        # A cell that fits no order is refused later, with its row.
        readable = [any(days) for days in zip(*readings.values(), strict=True)]
        fitting = {order: days for order, days in readings.items() if [bool(day) for day in days] == readable}
        example = next((text for text, match in dates.items() if match[1] != match[3]), next(iter(dates)))
        if len({tuple(days) for days in fitting.values()}) != 1:
            doubt = "the day or the month"
        elif self._year_may_be_first(list(dates.values())):
            doubt = "the day or the year"
        else:
            return next(iter(fitting))
        raise InputError(
            f"{name}: '{example}' and its neighbours are ambiguous: it is unclear whether {doubt} comes first. Write "
            "dates like 2022-04-03, or give --date-order dmy, mdy or ymd (data.date_order in a run)."
        )

    def _year_may_be_first(self, dates: list[re.Match[str]]) -> bool:
        """22/04/07 is in 2007 unless, read that way, the dates differ more in their years than in their days."""
        if not all(len(match[1]) == len(match[4]) == 2 and _date_in(match, "ymd") for match in dates):
            return False
        self._short_dates |= {(int(match[1]), int(match[3]), int(match[4])) for match in dates}
        firsts, _, lasts = (max(numbers) - min(numbers) for numbers in zip(*self._short_dates, strict=True))
        return lasts > firsts or (lasts == firsts and dates[0][2] == "-")


def _date_in(match: re.Match[str], order: str) -> date | None:
    """None if there is no such date, or if the text names another day of the week."""
    parts = dict(zip(order, (match[1], match[3], match[4]), strict=True))
    try:
        day = date(_WORDS.convertyear(int(parts["y"])), int(parts["m"]), int(parts["d"]))
    except ValueError:
        return None
    weekdays = {_WORDS.weekday(word) for word in re.findall("[A-Za-z]{3,}", match.string)} - {None}
    return day if weekdays <= {day.weekday()} else None


def _year_first(match: re.Match[str], order: str) -> str:
    day = _date_in(match, order)
    return f"{match.string[: match.start()]}{day.isoformat()}{match.string[match.end() :]}" if day else ""


def _parse(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    try:  # dateutil fills gaps from a default, so two defaults agree only on a whole date
        one, other = (parser.parse(text, default=datetime(2000 + n, n, n)) for n in (1, 2))
    except ValueError, OverflowError:
        return None
    return one if one == other else None


def is_date(text: str) -> bool:
    """Whether the text gives a day, but no time of that day."""
    with suppress(ValueError):
        return bool(datetime.fromisoformat(text)) and len(text) <= len("2022-04-03")
    try:
        one, other = (parser.parse(text, default=datetime(2000 + n, n, n, n)) for n in (1, 2))
    except ValueError, OverflowError:
        return False
    return one.date() == other.date() and one.hour != other.hour
