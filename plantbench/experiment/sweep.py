"""`plantbench run` as a Hydra application: one job, or a sweep in which a failed job hides no other's result."""

import json
import math
import os
import sys
import time
import traceback
import uuid
from argparse import ArgumentParser
from dataclasses import asdict, dataclass, field
from pathlib import Path
from unittest.mock import patch

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from plantbench.errors import Interrupted, PlantbenchError
from plantbench.experiment.composition import Command, explained, without_config_dir
from plantbench.experiment.overrides import as_typed
from plantbench.experiment.requests import CONF
from plantbench.files import console, write_json
from plantbench.metrics.names import is_fraction


@dataclass
class Outcome:
    """What became of one job."""

    overrides: list[str] = field(default_factory=list)
    run: str | None = None
    metric: str | None = None
    objective: float | None = None
    error: str | None = None
    status: int = 0


class _Jobs:
    """The function that Hydra calls. Launchers pickle it and call it elsewhere, so outcomes come back as files."""

    def __init__(self, arguments: list[str]) -> None:
        arguments, self.config_dir = without_config_dir(arguments)
        overrides = OverridesParser.create().parse_overrides([word for word in arguments if _is_override(word)])
        swept = {override.key_or_group for override in overrides if override.is_sweep_override()}
        self.over_settings = bool(swept - {"cv.only"})
        out = "runs"
        for override in overrides:
            if override.key_or_group == "out" and "out" not in swept:
                out = str(override.value() or out)
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
        self.folder = Path(out).expanduser().resolve() / ".sweeps" / name
        self.single: list[Outcome] = []

    def __call__(self, config: DictConfig) -> float | None:
        from plantbench.experiment.job import Job

        context = HydraConfig.get()
        outcome, sweeping = Outcome(list(context.overrides.task)), context.mode == RunMode.MULTIRUN
        searched = set(context.sweeper.get("params") or []) - {"cv.only"}
        try:
            command = Command.from_config(config, outcome.overrides, self.config_dir)
            job = Job(command, out_is_parent=sweeping and (self.over_settings or bool(searched)))
            outcome.run, outcome.metric = str(job.run.path), job.settings.objective_metric
            job.finish()
            outcome.objective = job.objective
        except Exception as error:
            if isinstance(error, Interrupted) or not (sweeping or isinstance(error, PlantbenchError)):
                raise
            outcome.error, outcome.status = str(error) or repr(error), getattr(error, "status", 1)
            console.print(outcome.error if isinstance(error, PlantbenchError) else traceback.format_exc())
        if not sweeping:
            self.single.append(outcome)
            return outcome.objective
        write_json(self.folder / "outcomes" / f"{int(context.job.num):05d}.json", asdict(outcome))
        direction = str(context.sweeper.get("direction", ""))
        is_maximised = (
            "maximize" in direction if direction else is_fraction((config.objective or "").removeprefix("val/"))
        )
        worst = -math.inf if is_maximised else math.inf
        return worst if outcome.objective is None else outcome.objective

    def outcomes(self) -> list[Outcome]:
        return self.single + [
            Outcome(**json.loads(path.read_bytes())) for path in sorted(self.folder.glob("outcomes/*.json"))
        ]


def _is_override(word: str) -> bool:
    return ("=" in word or word.startswith("~")) and not word.startswith("-")


def _hydra_parser() -> ArgumentParser:
    """One of Hydra 1.3's help texts is not a string, which argparse refuses. Hydra prints its help itself."""
    with patch.object(ArgumentParser, "_check_help"):
        return get_args_parser()


def run_hydra(arguments: list[str]) -> list[Outcome]:
    """Run what `plantbench run` was given. Nothing comes back from `--cfg`, `--help` or `--info`."""
    sweeps = [word for word in arguments if word in ("-m", "--multirun")]
    arguments = as_typed([word for word in arguments if word not in sweeps], bool(sweeps))
    # argparse wants the overrides in one stretch, after or before the options.
    arguments.sort(key=lambda word: not _is_override(word))
    os.environ["HYDRA_FULL_ERROR"] = "1"
    if any("launcher=joblib" in word or "launcher=submitit_local" in word for word in arguments):
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # Jobs share cores, and a spinning thread would hog one.
    before, sys.argv = sys.argv, ["plantbench run", *sweeps[:1], *arguments]
    try:
        jobs = _Jobs(arguments)
        os.environ["PLANTBENCH_SWEEP"] = str(jobs.folder)  # conf/config.yaml reads it, here and in launched jobs

        def job(config: DictConfig) -> float | None:
            return jobs(config)

        with patch.object(sys.modules["hydra.main"], "get_args_parser", _hydra_parser):
            hydra.main(f"pkg://{CONF}", "config", "1.3")(job)()
    except (HydraException, OmegaConfBaseException) as error:
        raise explained(error) from error
    except Exception as error:
        if not sweeps or not jobs.outcomes() or isinstance(error, Interrupted):
            raise
        return [*jobs.outcomes(), Outcome(error=f"A job was lost: {error}", status=1)]
    finally:
        sys.argv = before
    return jobs.outcomes()
