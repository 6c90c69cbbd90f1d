"""Training and testing one fold, with the same datamodules and tasks that users give to a Trainer themselves."""

from dataclasses import dataclass
from pathlib import Path

import torch
from lightning import Trainer
from lightning.pytorch.loggers import Logger
from torch import nn

from plantbench.callbacks.exact_resume import is_intact
from plantbench.datamodules import PlantDataModule
from plantbench.experiment.checks import has_validation
from plantbench.experiment.components import build_datamodule, build_task, training_arguments
from plantbench.experiment.length import Length
from plantbench.experiment.old_checkpoints import upgrade_checkpoint
from plantbench.experiment.run_callbacks import RunCallbacks
from plantbench.experiment.settings import Settings
from plantbench.experiment.starting_point import starting_model
from plantbench.experiment.trainers import build_trainer, lightning_in_a_run, user_callbacks
from plantbench.files import console
from plantbench.hardware import Hardware
from plantbench.inference.storage import build_network, load_model, save_model
from plantbench.inference.transfer import network_from_stored
from plantbench.runs.folder import Fold
from plantbench.scoring import OWN
from plantbench.split_dataset import SplitDataset
from plantbench.tables.writing import write_parquet
from plantbench.tasks import PlantTask


@dataclass
class FoldTraining:
    """All that trains one fold. `build_fold` writes nothing to the run, so it also serves to check the settings."""

    settings: Settings
    fold: Fold
    hardware: Hardware
    length: Length
    data: PlantDataModule
    task: PlantTask
    callbacks: RunCallbacks
    trainer: Trainer


def initial_network(settings: Settings, data: PlantDataModule) -> nn.Module:
    """The network before training: new, or with the weights of the run that `init` names."""
    earlier = starting_model(settings, data.dataset, data.fold)
    if settings.init and earlier:
        return network_from_stored(earlier, settings.model, data.known_classes, data.source)
    return build_network(settings.model, data.num_classes, data.source)


@lightning_in_a_run()
def build_fold(settings: Settings, dataset: SplitDataset, fold: Fold, hardware: Hardware) -> FoldTraining:
    data = build_datamodule(settings, dataset, fold.number)
    torch.manual_seed(data.seed)
    network = initial_network(settings, data)
    if data.needs_float32(network):
        hardware = hardware.in_float32()
    data.prepare_data()
    data.setup("fit")
    length = Length.of(settings, len(data.train_dataloader()))
    task = build_task(settings, network, data, **training_arguments(settings, length, hardware))
    callbacks = RunCallbacks.of(settings, fold, data.seed)
    task.log_every_step = bool(callbacks.users)
    arguments = settings.trainer | length.trainer_arguments(settings.trainer, callbacks.watch_validation)
    trainer = build_trainer(hardware, fold, callbacks.all, {"gradient_clip_val": settings.optim.clip} | arguments)
    data.check_devices(trainer.num_devices * trainer.num_nodes)
    return FoldTraining(settings, fold, hardware, length, data, task, callbacks, trainer)


@lightning_in_a_run()
def train_fold(training: FoldTraining, loggers: list[Logger]) -> None:
    """Fit, resuming from the fold's checkpoint if there is one, and store the model."""
    data, task, callbacks, trainer = training.data, training.task, training.callbacks, training.trainer
    data.fill_cache(task.network, training.hardware)
    data.workers_ignore_signals = True
    trainer.loggers = [*loggers, callbacks.history.logger]
    for logger in loggers:
        logger.log_hyperparams(training.settings.as_config())
    with callbacks.resume.signals:
        trainer.fit(task, data, ckpt_path=_checkpoint_to_resume(training), weights_only=False)
        # A callback may have replaced the weights at the very end, or training may not have ended on a validation.
        if has_validation(training.settings, data.dataset) and not callbacks.weights.has_seen(trainer, task):
            trainer.validate(task, data, verbose=False)
        callbacks.weights.restore(task)
        if trainer.is_global_zero:
            _store(training)


def _checkpoint_to_resume(training: FoldTraining) -> Path | None:
    path = training.fold.checkpoint
    if not path.exists():
        return None
    if not is_intact(path):
        console.print(f"{path} is damaged, so this fold starts again.")
        return None
    step = upgrade_checkpoint(path, training.task, training.trainer, training.length, training.settings.optim)
    if training.trainer.is_global_zero:
        console.print(f"Fold {training.fold.number} resumes after step {step:,}.")
    return path


def _store(training: FoldTraining) -> None:
    settings, fold, data, trainer = training.settings, training.fold, training.data, training.trainer
    clock, weights = training.callbacks.clock, training.callbacks.weights
    save_model(fold.model, training.task.predictor(data), settings.model, training.hardware.precision)
    replay = []
    if settings.minutes:
        replay = ["minutes=null", f"trainer.max_steps={trainer.global_step}"]
        planned = clock.planned_steps or (training.length.total_steps if settings.optim.scheduler else None)
        if planned not in (None, trainer.global_step):
            replay.append(f"optim.total_steps={planned}")
    workers = getattr(trainer.train_dataloader, "num_workers", 0)
    fold.record(
        status="trained",
        steps=trainer.global_step,
        seconds=round(clock.elapsed, 1),
        replay=replay,
        hardware=training.hardware.describe() | {"devices": trainer.world_size, "workers": workers},
        validation=weights.scores | weights.calibration,
    )
    fold.checkpoint.unlink(missing_ok=True)


@lightning_in_a_run()
def test_fold(settings: Settings, dataset: SplitDataset, fold: Fold, hardware: Hardware, loggers: list[Logger]) -> None:
    """Predict the test split on one device, from the stored model: the very file that `predict` opens."""
    model = load_model(fold.model, hardware)
    data = build_datamodule(settings, dataset, fold.number)
    task = build_task(settings, model.predictor.network, data)
    task.calibrate_as(model.predictor)
    arguments = {key: value for key, value in settings.trainer.items() if key in ("fast_dev_run", "deterministic")}
    arguments["devices"] = [hardware.device.index] if hardware.device.index else 1
    trainer = build_trainer(model.hardware, fold, user_callbacks(settings), arguments)
    trainer.loggers = loggers
    trainer.test(task, data, verbose=False)
    if not arguments.get("fast_dev_run"):  # That predicts only a few batches, which must not be scored.
        if own := {name: value for name, value in task.scores.items() if name.startswith(OWN)}:
            fold.record(own_test_scores=own)  # They cannot be worked out again without the user's code.
        task.predictions.insert(0, "fold", fold.number)
        write_parquet(fold.predictions, task.predictions)
