"""The failures that reach users as a message, without a traceback."""

from collections.abc import Iterable


class PlantbenchError(Exception):
    """Work that could not be finished, such as training that diverged."""

    status = 1


class InputError(PlantbenchError):
    """A fault in the user's files or settings. The message names the file, the place and the remedy."""

    status = 2


class Interrupted(PlantbenchError):
    """Training was stopped by a signal, after saving."""

    status = 130


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few of `names`, for a message."""
    texts = [str(name)[:80] for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
