"""plantbench trains, cross-validates and scores plant-image models. Each command is a function here."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plantbench.challenge.comparing import compare
    from plantbench.challenge.ranking import leaderboard
    from plantbench.challenge.submission import score, submit
    from plantbench.commands.ablation import table
    from plantbench.commands.census import census
    from plantbench.commands.emergence import kinetics
    from plantbench.commands.inspection import inspect
    from plantbench.commands.plant_ids import track
    from plantbench.commands.pot_grids import pots
    from plantbench.commands.reviews import review
    from plantbench.errors import InputError, PlantbenchError
    from plantbench.experiment.commands import freeze, prepare, resume, run
    from plantbench.experiment.demonstration import demo
    from plantbench.formats import read_dataset
    from plantbench.inference.evaluation import evaluate
    from plantbench.inference.model import load
    from plantbench.inference.onnx_export import export
    from plantbench.inference.prediction import predict
    from plantbench.reports.run_page import report
    from plantbench.runs.folder import Run
    from plantbench.simulate import simulate_timelapse, simulate_trays
    from plantbench.splits import Scheme
    from plantbench.tables.dataset import Reading

# albumentations asks PyPI for its newest version when it is imported, unless this is set first.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

# Imported when first used: torch alone takes seconds, and most commands never need it.
_MODULES = {
    "commands.ablation": ["table"],
    "commands.census": ["census"],
    "commands.emergence": ["kinetics"],
    "commands.inspection": ["inspect"],
    "commands.plant_ids": ["track"],
    "commands.pot_grids": ["pots"],
    "commands.reviews": ["review"],
    "challenge.comparing": ["compare"],
    "challenge.ranking": ["leaderboard"],
    "challenge.submission": ["score", "submit"],
    "errors": ["InputError", "PlantbenchError"],
    "experiment.commands": ["freeze", "prepare", "resume", "run"],
    "experiment.demonstration": ["demo"],
    "inference.evaluation": ["evaluate"],
    "inference.model": ["load"],
    "inference.onnx_export": ["export"],
    "inference.prediction": ["predict"],
    "formats": ["read_dataset"],
    "reports.run_page": ["report"],
    "runs.folder": ["Run"],
    "simulate": ["simulate_timelapse", "simulate_trays"],
    "splits": ["Scheme"],
    "tables.dataset": ["Reading"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"plantbench.{module}"), name)
    raise AttributeError(f"module 'plantbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(name for names in _MODULES.values() for name in names)
