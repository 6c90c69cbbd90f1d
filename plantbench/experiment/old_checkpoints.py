"""Migrating the resume.ckpt of an unfinished fold of format version 1, which was not yet a Lightning checkpoint."""

from pathlib import Path
from typing import Any

import lightning
import torch
from lightning import Trainer

from plantbench.callbacks.exact_resume import AtomicCheckpointIO
from plantbench.datamodules import DATAMODULES
from plantbench.experiment.length import Length
from plantbench.experiment.settings import OptimSettings
from plantbench.metrics.names import is_fraction
from plantbench.tasks import PlantTask


def upgrade_checkpoint(path: Path, task: PlantTask, trainer: Trainer, length: Length, optim: OptimSettings) -> int:
    """Rewrite the file if it is of format version 1, and return the step after which it was saved."""
    old = torch.load(path, map_location="cpu", weights_only=False, mmap=True)
    if "progress" not in old:
        return old["global_step"]
    progress, built = old["progress"], task.configure_optimizers()
    step = progress["step"]
    epoch, batch = divmod(step, length.batches_per_epoch)
    # Version 1 negated a metric for which higher is better, where the error is now 1 minus it.
    lowest_error = progress["best"] + 1 if is_fraction(task.spec.monitor) else progress["best"]
    plateau = {"lowest_error": lowest_error, "validations_without_gain": progress["stale"]}
    schedule = plateau | {"last_epoch": step, "reductions": progress["cuts"]}
    if progress["planned_steps"] and not optim.total_steps:
        schedule["total_steps"] = progress["planned_steps"]
    scores = dict(progress["validation"])
    calibration = {name: scores.pop(name, value) for name, value in task.calibration.items()}
    checkpoint = {
        "pytorch-lightning_version": lightning.__version__,
        "epoch": epoch,
        "global_step": step,
        "state_dict": {f"network.{name}": value for name, value in old["weights"].items()},
        "optimizer_states": [_optimizer_state(old["optimizer"], task, built["optimizer"], optim)],
        "lr_schedulers": [schedule],
        "loops": {"fit_loop": _loop_state(trainer, step, length.batches_per_epoch)},
        "callbacks": {
            "TimeBudget": {"elapsed": progress["seconds"], "planned_steps": progress["planned_steps"]},
            "ValidatedWeights": plateau
            | {"weights": old["best_weights"], "scores": scores, "calibration": calibration},
        },
        "should_stop": False,
        "calibration": calibration,
        "classes": None,
        type(trainer.precision_plugin).__qualname__: old["scaler"],
        DATAMODULES[task.spec.name].__qualname__: {"epoch": epoch, "batch": batch},
    }
    AtomicCheckpointIO().save_checkpoint(checkpoint, path)
    return step


def _optimizer_state(old: dict[str, Any], task: PlantTask, optimizer: Any, optim: OptimSettings) -> dict[str, Any]:
    """A state names parameters by their position, and version 1 grouped them in another order."""
    old_groups: dict[tuple[float, float], list[torch.Tensor]] = {}
    for name, parameter in task.network.named_parameters():
        share = optim.backbone_lr_share if name.startswith("backbone.") else 1.0
        decay = 0.0 if optim.name in ("adamw", "muon") and parameter.ndim < 2 else optim.weight_decay
        if parameter.requires_grad:
            old_groups.setdefault((share, decay), []).append(parameter)
    old_order = [parameter for group in old_groups.values() for parameter in group]
    optimizer.state.update({old_order[position]: state for position, state in old["state"].items()})
    return optimizer.state_dict()


def _loop_state(trainer: Trainer, step: int, batches_per_epoch: int) -> dict[str, Any]:
    """Lightning's counters as they stand when the next batch is about to start."""
    state = trainer.fit_loop.state_dict()
    epoch, batch = divmod(step, batches_per_epoch)
    for scope, batches in (("total", step), ("current", batch)):
        state["epoch_progress"][scope].update(ready=epoch + 1, started=epoch + 1, processed=epoch, completed=epoch)
        state["epoch_loop.batch_progress"][scope].update(
            ready=batches + 1, started=batches, processed=batches, completed=batches
        )
        steps = state["epoch_loop.automatic_optimization.optim_progress"]["optimizer"]["step"]
        steps[scope].update(ready=batches, completed=batches)
    state["epoch_loop.batch_progress"]["is_last_batch"] = batch + 1 == batches_per_epoch
    state["epoch_loop.state_dict"]["_batches_that_stepped"] = step
    return state
