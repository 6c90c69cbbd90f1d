"""Importing a user's code by its dotted path."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

from plantbench.errors import InputError


def import_from_working_folder() -> None:
    """Let a user's module be found in the working folder, as it would be by `python script.py`."""
    if "" not in sys.path:
        sys.path.append("")


def import_function(path: str, setting: str) -> Callable[..., Any]:
    """The function at `module.function`. `setting` is what the user typed, for the message."""
    import_from_working_folder()
    module, _, name = path.rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{setting} cannot be imported ({error}). Give it as module.function.") from error
