"""The options that say how files are read, declared once for all the commands that read any."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from plantbench.errors import InputError

_OPTIONS: dict[str, tuple[Any, str]] = {
    "column": (list[str], "Your name for a column, as OURS=YOURS. Repeat it for each."),
    "date_order": (str, "dmy, mdy or ymd, for dates like 03/04/22 that do not show their order."),
    "time_zone": (str, "The zone of times without an offset, like Europe/Paris."),
    "time_format": (str, "How paths hold the time, like %d.%m.%Y_%H-%M or %Y-%m-%d/%H-%M."),
    "start": (str, "For numbered frames: when the first was taken."),
    "interval_minutes": (float, "For numbered frames: the time from one to the next."),
    "depth_unit_mm": (float, "The millimetres in one count of a depth image, if not 1."),
    "color_bits": (int, "The camera's depth, for images stored with 16 bits. By default the data shows it."),
    "follow_trays": (bool, "Whether pots are followed when a time-lapse's tray moves. They are by default."),
}
SHEETS = ("column", "date_order", "time_zone")
TIMES = ("date_order", "time_zone", "time_format", "start", "interval_minutes")
ALL = tuple(_OPTIONS)


def reading_options(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these options in place of its `**reading`, which then gets those that were set."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def with_options(**arguments: Any) -> None:
            given = {name: value for name in names if (value := arguments.pop(name)) is not None and value != []}
            if "column" in given:
                given["columns"] = _pairs(given.pop("column"))
            command(**arguments, **given)

        signature = inspect.signature(command)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        added = []
        for name in names:
            kind, explanation = _OPTIONS[name]
            option = Annotated[kind | None, typer.Option(help=explanation, rich_help_panel="How files are read")]  # type: ignore[valid-type]
            added.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option))
        with_options.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        with_options.__annotations__ = {each.name: each.annotation for each in own + added}
        return with_options

    return decorate


def _pairs(columns: list[str]) -> dict[str, str]:
    if wrong := [text for text in columns if "=" not in text]:
        raise InputError(f"--column {wrong[0]}: write it as OURS=YOURS, like label=Weed.")
    return {ours.strip(): theirs for ours, _, theirs in (text.partition("=") for text in columns)}
