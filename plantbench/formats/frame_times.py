"""When each image was taken: from its path, from its EXIF, or from a start and an interval."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import NamedTuple

import numpy as np

from plantbench.errors import InputError
from plantbench.files import in_threads
from plantbench.formats.images import taken_at
from plantbench.formats.tree import Tree, stem
from plantbench.tables.dataset import Reading

NO_TIME = (
    "the name holds no time like 2022-04-03_14-30 (a counter is not a time), and neither does its EXIF. Give the "
    "form of the names, like --time-format '%d.%m.%Y_%H-%M', or --start and --interval-minutes for numbered frames "
    "(data.time_format, data.start and data.interval_minutes in a run)."
)
_DATE = r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)"
_YEAR_FIRST = re.compile(
    _DATE + r"(?:[-_T ./]{0,3}| at )(?P<clock>(\d\d|\d(?=[-_:.]\d\d.{0,4}[AaPp][Mm]))[-_:.h]?(\d\d)(?:[-_:.m]?(\d\d))?)"
    r"(?:\.?\d{3})?(?!\d)(?:[-_\s]?([AaPp])[Mm](?![A-Za-z]))?"
)
_WIDTHS = {
    "Y": r"\d{4}", "b": "[A-Za-z]{3}", "B": "[A-Za-z]+", "a": "[A-Za-z]{3}", "f": r"\d{1,6}", "j": r"\d{3}",
    "p": "[AaPp][Mm]", "s": r"\d{10}(?:\d{3})?", "z": r"(?:Z|[+-]\d\d:?\d\d)",
}  # fmt: skip


class Taken(NamedTuple):
    time: datetime
    series: str  # the path up to where the time or the number begins, which all images of one series share


def frame_times(tree: Tree, paths: Mapping[str, str], settings: Reading) -> dict[str, Taken]:
    """`paths` maps each image to the path that is searched for its time. Images without a time are left out."""
    if settings.start or settings.interval_minutes is not None:
        return _numbered(tree, paths, settings)
    matches = {name: _search(path, settings.time_format) for name, path in paths.items()}
    counters = set() if settings.time_format else _counters(matches)
    found = {}
    for name, match in matches.items():
        if match and name not in counters and (time := _time_of(match, settings.time_format)):
            found[name] = Taken(time, match.string[: match.start()])
    if not settings.time_format:
        rest = [name for name in paths if name not in found]
        for name, time in zip(rest, in_threads(lambda name: taken_at(tree.root, name), rest), strict=True):
            if time:
                found[name] = Taken(time, _before_the_number(paths[name]))
        found |= _daily({name: paths[name] for name in rest if name not in found})
    if not tree.conventions.clock.zone and "%s" in (settings.time_format or ""):
        return {name: Taken(time.replace(tzinfo=None), series) for name, (time, series) in found.items()}
    return {name: Taken(tree.conventions.clock.place(time, name), series) for name, (time, series) in found.items()}


def time_in_name(path: str, time_format: str | None = None) -> datetime | None:
    """The time in one path: year first in any punctuation, or wherever the `strptime` format matches."""
    match = _search(path, time_format)
    return _time_of(match, time_format) if match else None


def _search(path: str, time_format: str | None) -> re.Match[str] | None:
    """In the file's own name first, and only then with as many folders before it as are needed."""
    starts = [0, *(slash.end() for slash in re.finditer("/", path))]
    for start in reversed(starts):
        match = _pattern(time_format).search(path, start)
        if match and (match.end() > starts[-1] or time_format):
            return match
    return None


@cache
def _pattern(time_format: str | None) -> re.Pattern[str]:
    if time_format is None:
        return _YEAR_FIRST
    codes = set(re.findall("%(.)", time_format))
    has_date = codes & set("Yy") and ("j" in codes or ("d" in codes and codes & set("mbB")))
    if not has_date and "s" not in codes:
        raise InputError(
            f"The time format '{time_format}' has no date, so frames of different days cannot be told apart. Include "
            "year, month and day, from the folders if need be ('%Y-%m-%d/%H-%M'), or give a start and an interval."
        )
    if "I" in codes and "p" not in codes:
        raise InputError(f"The time format '{time_format}' has a 12-hour clock (%I), but no AM or PM (%p). Add it.")
    return re.compile(
        r"(?<!\d)" + re.sub("%(.)", lambda code: _WIDTHS.get(code[1], r"\d{1,2}"), re.escape(time_format))
    )


def _time_of(match: re.Match[str], time_format: str | None) -> datetime | None:
    try:
        if time_format and "%s" in time_format:
            return datetime.fromtimestamp(int(re.findall(_WIDTHS["s"], match[0])[0][:10]), UTC)
        if time_format:
            return datetime.strptime(match[0], time_format)
        year, month, day, _, hour, minute, second, half = match.groups("0")
        if half != "0" and int(hour) <= 12:
            hour = str(int(hour) % 12 + (12 if half in "Pp" else 0))
        return datetime(int(year), int(month), int(day), int(hour), int(minute), int(second))
    except ValueError, re.error:
        return None


def _counters(matches: Mapping[str, re.Match[str] | None]) -> set[str]:
    """The names in which the digits after the date count up by one, and never roll over from 59 as a clock does."""
    by_series: dict[str, dict[str, int]] = defaultdict(dict)
    for name, match in matches.items():
        if match and match["clock"].isdigit():
            by_series[match.string[: match.start()]][name] = int(match["clock"])
    counters: set[str] = set()
    for numbers in by_series.values():
        values = np.unique(list(numbers.values()))
        steps = np.diff(values)
        rolls_over = ((values[:-1] % 100 == 59) & (steps == 41)).any()
        if (values % 100 >= 60).mean() > 0.1 or (len(steps) and np.median(steps) == 1 and not rolls_over):
            counters.update(numbers)
    return counters


def _before_the_number(path: str) -> str:
    folder, name = posixpath.split(path)
    return posixpath.join(folder, re.sub(r"[\d_.\- ]*\d\D*$", "", stem(name)))


def _daily(paths: Mapping[str, str]) -> dict[str, Taken]:
    """A date alone is enough where a series has one image a day."""
    found = {}
    for name, path in paths.items():
        if match := re.compile(_DATE + r"(?!\d)").search(path, path.rfind("/") + 1):
            with suppress(ValueError):
                found[name] = Taken(datetime(int(match[1]), int(match[2]), int(match[3])), path[: match.start()])
    kinds = {name: (posixpath.dirname(name), taken) for name, taken in found.items()}
    return found if max(Counter(kinds.values()).values(), default=0) == 1 else {}


def _numbered(tree: Tree, paths: Mapping[str, str], settings: Reading) -> dict[str, Taken]:
    """The last number in a name counts the frames, so a frame that is missing leaves a gap."""
    if not settings.start or not 0 < (settings.interval_minutes or 0) < 10**6 or settings.time_format:
        raise InputError(
            "Numbered frames need both --start and --interval-minutes above 0, and no --time-format "
            "(data.start, data.interval_minutes and data.time_format in a run)."
        )
    start = tree.conventions.clock.read_one(settings.start, "The start").to_pydatetime()
    numbers = {name: int(digits[-1]) for name in paths if (digits := re.findall(r"\d+", stem(name)))}
    first = _first_numbers(numbers.items(), paths)
    found = {}
    for name, number in numbers.items():
        minutes = (number - first[posixpath.dirname(paths[name])]) * (settings.interval_minutes or 0)
        if minutes > 10 * 365 * 24 * 60:
            raise InputError(f"{name}: by its number it was taken over ten years after the start. Renumber the frames.")
        found[name] = Taken(start + timedelta(minutes=minutes), _before_the_number(paths[name]))
    return found


def _first_numbers(numbers: Iterable[tuple[str, int]], paths: Mapping[str, str]) -> dict[str, int]:
    first: dict[str, int] = {}
    for name, number in numbers:
        folder = posixpath.dirname(paths[name])
        first[folder] = min(number, first.get(folder, number))
    return first
