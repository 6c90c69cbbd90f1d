"""The failures that reach users as a message, without a traceback."""

import textwrap
from collections.abc import Iterable


class PlantbenchError(Exception):
    """Work that could not be finished, such as training that diverged."""

    status = 1


class NotWritten(PlantbenchError):
    """The disk is full, or the file is open in another program."""


class InputError(PlantbenchError):
    """A fault in the user's files or settings. The message names the file, the place and the remedy."""

    status = 2


class Interrupted(PlantbenchError):
    """Training was stopped by a signal, after saving."""

    status = 130


def shortened(value: object, most: int = 300) -> str:
    """A text for a message. If it is too long, it ends after a whole word."""
    text = str(value)
    return text if len(text) <= most else textwrap.shorten(text[: 2 * most], most, break_long_words=False)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few of `names`, for a message."""
    texts = [shortened(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
