"""A fold on several devices runs in processes of its own, started from its saved settings.

Lightning starts the other ranks by repeating the command line, which under a Hydra sweep would be the whole sweep.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path

from plantbench.errors import InputError, Interrupted, PlantbenchError
from plantbench.experiment.composition import settings_from
from plantbench.experiment.settings import Settings
from plantbench.files import cores, write_json
from plantbench.runs.folder import Fold, Run
from plantbench.signals import Signals


def needs_ranks(settings: Settings) -> bool:
    return settings.trainer.get("devices", 1) != 1 or settings.trainer.get("num_nodes", 1) > 1


def threads_of_a_rank(settings: Settings) -> int:
    """The ranks of one node share its cores."""
    devices = settings.trainer["devices"]
    sharing = devices if isinstance(devices, int) and devices > 0 else 1
    return settings.threads or max(1, cores() // sharing)


def device_index(settings: Settings, rank: int = 0) -> int:
    """The number of a rank's GPU. As in Lightning, `trainer.devices` may list them."""
    devices = settings.trainer["devices"]
    if isinstance(devices, str) and "," in devices:
        devices = [number for number in devices.split(",") if number.strip()]
    return int(devices[rank]) if isinstance(devices, list) else rank


def node_rank(settings: Settings) -> int:
    if settings.trainer.get("num_nodes", 1) == 1:
        return 0
    return int(os.environ.get("NODE_RANK") or os.environ.get("SLURM_NODEID") or 0)


def _environment(settings: Settings, fold: Fold) -> dict[str, str]:
    environment = os.environ | {"NODE_RANK": str(node_rank(settings))}
    if settings.trainer.get("num_nodes", 1) > 1 and "MASTER_ADDR" not in environment:
        if "SLURM_JOB_NODELIST" not in environment:
            raise PlantbenchError(
                "trainer.num_nodes needs Slurm, or MASTER_ADDR, MASTER_PORT and NODE_RANK on each node."
            )
        hosts = subprocess.check_output(["scontrol", "show", "hostnames", environment["SLURM_JOB_NODELIST"]], text=True)
        port = 15000 + (int(environment["SLURM_JOB_ID"]) + fold.number) % 10000
        environment |= {"MASTER_ADDR": hosts.split()[0], "MASTER_PORT": str(port)}
    return environment


def train_on_ranks(settings: Settings, fold: Fold, while_waiting: Callable[[], None]) -> None:
    job = fold.path / f".settings-{node_rank(settings)}.json"
    write_json(job, settings.as_config())
    command = [sys.executable, "-m", __name__, str(job), str(fold.number)]
    with Signals() as signals:
        while True:
            with subprocess.Popen(command, env=_environment(settings, fold)) as first_rank:
                told = False
                while first_rank.poll() is None:
                    # On Windows, `terminate` would kill it unsaved, and Ctrl-C reaches it anyway.
                    if signals.received and not told and sys.platform != "win32":
                        first_rank.terminate()  # It saves, and tells the others.
                        told = True
                    with suppress(subprocess.TimeoutExpired):
                        first_rank.wait(1)
                    while_waiting()
            if first_rank.returncode == 0:
                return job.unlink()
            if not signals.received:
                cause = fold.status.get("error") or f"a rank ended with status {first_rank.returncode}; see above."
                kind = {2: InputError, Interrupted.status: Interrupted}.get(first_rank.returncode, PlantbenchError)
                raise kind(f"Fold {fold.number}: {cause}")
            signals.pass_on(signals.received)


def _rank(job: Path, number: int) -> int:
    """What each rank's process does. Returns its exit status."""
    from plantbench.experiment.folds import build_fold, train_fold
    from plantbench.experiment.trainers import user_loggers
    from plantbench.hardware import Hardware

    settings, fold = settings_from(json.loads(job.read_bytes())), Fold(job.parent, number)
    trainer = settings.trainer
    rank = int(os.environ.get("LOCAL_RANK", 0))
    is_first, index = not rank and not node_rank(settings), device_index(settings, rank)
    hardware = Hardware.choose(trainer["accelerator"], trainer["precision"], threads_of_a_rank(settings), index)
    # Ranks outlive a parent that is killed. This lock keeps a new job from training beside them.
    with fold.lock("ranks") if is_first else nullcontext():
        try:
            if not fold.trained:
                dataset = settings.read_dataset().with_splits_of(Run(fold.path.parent))
                training = build_fold(settings, dataset, fold, hardware)
                train_fold(training, user_loggers(settings, fold))
        except PlantbenchError as error:
            if is_first:
                fold.record(error=str(error))
            return error.status
    return 0


if __name__ == "__main__":
    sys.exit(_rank(Path(sys.argv[1]), int(sys.argv[2])))
