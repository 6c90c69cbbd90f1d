"""The folder of a simulation, which must never be mixed with real data."""

from pathlib import Path

from plantbench.errors import InputError, listed
from plantbench.formats import SIMULATED
from plantbench.outputs import Outputs


def check_folder(root: Path) -> Outputs:
    """Refuse a folder that holds anything but an earlier simulation."""
    outputs = Outputs("simulate", root, [SIMULATED])
    if root.is_dir() and not outputs.owns(SIMULATED):
        others = [path.name for path in root.iterdir() if not path.name.startswith(".")]
        if others:
            raise InputError(f"{root} holds other files ({listed(others, 3)}). Simulate into an empty folder.")
    return outputs


def simulated_folder(root: Path) -> Outputs:
    outputs = check_folder(root)
    outputs.write(SIMULATED, b"plantbench simulated these images. Scores on them say nothing about real plants.\n")
    return outputs
