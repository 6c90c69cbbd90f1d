"""The `plantbench` command: argument parsing and printing only."""

import io
import sys
from collections.abc import Sequence

from plantbench.cli import challenge, data, training
from plantbench.cli.app import app
from plantbench.errors import Interrupted, PlantbenchError

_PANELS = [training.PANEL, data.PANEL, challenge.PANEL]
app.registered_commands.sort(key=lambda each: _PANELS.index(str(each.rich_help_panel)))


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A pipe on Windows has a code page that lacks most letters.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(arguments, prog_name="plantbench")
    except PlantbenchError as error:
        _leave(str(error), error.status)
    except KeyboardInterrupt:
        _leave("Stopped.", Interrupted.status)
    except OSError as error:
        if not error.filename:
            raise
        _leave(f"{error.filename}: {error.strerror}. Check the path, or write somewhere else.", 2)


def _leave(message: str, status: int) -> None:
    print(message, file=sys.stderr)
    sys.exit(status)
