"""Training one fold in this process, or in this rank's share of several."""

import logging
import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from lightning import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment

from plantbench.datamodules.cache import Pixels
from plantbench.datamodules.examples import Crops, Examples, Features
from plantbench.datamodules.fold import Batches
from plantbench.datamodules.scenes import SceneExamples
from plantbench.errors import InputError
from plantbench.experiment.inputs import Inputs
from plantbench.experiment.networks import on_device, save_predictor
from plantbench.experiment.settings import Settings
from plantbench.metrics.detection import counting_threshold
from plantbench.metrics.measures import class_codes
from plantbench.runs.folder import Fold
from plantbench.specs import SPECS
from plantbench.tasks.bar import TimeLeft
from plantbench.tasks.detecting import DetectionPredictor
from plantbench.tasks.hardware import Hardware
from plantbench.tasks.losses import classification_loss
from plantbench.tasks.modules import ClassificationModule, DetectionModule
from plantbench.tasks.predictors import Part, Predictor
from plantbench.tasks.schedule import Schedule
from plantbench.tasks.signals import Signals
from plantbench.tasks.training import Plan, TaskModule

# Lightning's arguments that the step-exact loop carries out itself.
_OURS = {
    "precision", "max_epochs", "max_steps", "check_val_every_n_epoch", "val_check_interval", "limit_train_batches",
    "limit_val_batches", "enable_progress_bar",
}  # fmt: skip
_INSTEAD = {
    "accumulate_grad_batches": "data.batch_size",
    "gradient_clip_val": "optim.clip",
    "max_time": "minutes",
    "fast_dev_run": "trainer.max_steps=1",
    "overfit_batches": "trainer.max_steps",
    "min_epochs": "optim.early_stop",
    "min_steps": "optim.early_stop",
    "logger": "logger=wandb",
    "enable_checkpointing": "checkpoint_minutes",
}


def train_fold(inputs: Inputs, fold: Fold, hardware: Hardware, on_validation: Callable[[], None]) -> None:
    settings = inputs.study.settings
    predictor = inputs.new_predictor(fold.number, hardware)
    items = inputs.items(predictor)
    training, validation = (inputs.part(inputs.truth(fold.number, part), items) for part in ("train", "val"))
    if limit := settings.trainer.get("limit_val_batches"):
        kept = (
            limit * settings.data.batch_size if isinstance(limit, int) else max(1, round(limit * len(validation.rows)))
        )
        validation = inputs.part(validation.truth.only(validation.truth.samples["id"][:kept]), items)

    with warnings.catch_warnings(), Signals() as signals:
        warnings.filterwarnings("ignore", module="lightning")
        trainer = _trainer(settings, predictor.hardware, f"Fold {fold.number}")
        workers = hardware.workers(trainer.num_devices) if settings.data.workers is None else settings.data.workers
        examples = _examples(settings, predictor, training)
        batches = Batches(
            examples, settings.data.batch_size, inputs.seed(fold.number), workers * isinstance(items, Pixels)
        )
        schedule, round_steps = _schedule(settings, batches.per_epoch)
        val = validation if len(validation.rows) else None
        plan = Plan(fold, batches, val, schedule, round_steps, settings.checkpoint_minutes * 60, signals, on_validation)
        loss = partial(classification_loss, settings.loss.name, settings.loss.smoothing)
        detects = isinstance(predictor, DetectionPredictor)
        module = (
            DetectionModule(predictor, plan, settings.task)
            if detects
            else ClassificationModule(predictor, plan, settings.task, loss)
        )
        trainer.fit(module)
        _keep(inputs, module, training, trainer)


def _examples(settings: Settings, predictor: Predictor, training: Part) -> Examples:
    try:
        augment = instantiate(settings.augment, _convert_="all")["transforms"]
    except InstantiationException as error:
        raise InputError(f"augment: {error}") from error
    if isinstance(predictor, DetectionPredictor):
        return SceneExamples(training.items, training.rows, training.truth, predictor.known, augment, predictor.pyramid)
    labels = class_codes(training.truth.table["label"], predictor.known).astype(np.int64)
    if isinstance(training.items, Pixels):
        return Crops(training.items, training.rows, labels, augment, skip_unusable=settings.decoder == "path")
    if augment:
        raise InputError(
            "A frozen backbone's features are computed once, so they cannot be augmented. Set augment=none."
        )
    return Features(training.items[training.rows], labels)


def _schedule(settings: Settings, per_epoch: int) -> tuple[Schedule, int]:
    """The schedule, and the steps from one validation to the next."""
    trainer = settings.trainer

    def steps(key: str) -> int | None:  # as in Lightning, a whole number counts batches and a fraction is a share
        value = trainer.get(key)
        return max(1, round(value * per_epoch)) if isinstance(value, float) else value

    per_epoch = min(per_epoch, steps("limit_train_batches") or per_epoch)
    epochs, most = (value if (value := trainer.get(key)) and value > 0 else None for key in ("max_epochs", "max_steps"))
    if not (epochs or most or settings.minutes):
        most = max(settings.default_epochs * per_epoch, settings.default_steps)
    max_steps = min(filter(None, [epochs and epochs * per_epoch, most]), default=None)
    if not (max_steps or settings.minutes):
        raise InputError("Nothing ends training. Set minutes, trainer.max_epochs or trainer.max_steps.")
    schedule = Schedule(settings.optim, per_epoch, max_steps, settings.minutes and settings.minutes * 60)
    if asked := steps("val_check_interval") or per_epoch * (trainer.get("check_val_every_n_epoch") or 0):
        return schedule, asked
    optim = settings.optim
    if optim.schedule == "plateau" or optim.keep == "best" or optim.early_stop:
        return schedule, per_epoch
    # Here validation only draws curves, and should cost little.
    return schedule, math.ceil(max_steps / 5) if max_steps else max(2 * per_epoch, 200)


def _trainer(settings: Settings, hardware: Hardware, title: str) -> Trainer:
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    for key in _INSTEAD.keys() & settings.trainer.keys():
        raise InputError(f"trainer.{key} is not used by plantbench. Use {_INSTEAD[key]}.")
    arguments: dict[str, Any] = instantiate(
        {k: v for k, v in settings.trainer.items() if k not in _OURS}, _convert_="all"
    )
    bar = [TimeLeft(title, SPECS[settings.task].headline)] * settings.trainer.get("enable_progress_bar", True)
    arguments |= {"accelerator": hardware.device.type, "callbacks": [*arguments.get("callbacks", []), *bar]}
    try:
        return Trainer(
            **arguments,
            precision=hardware.precision,  # type: ignore[arg-type]
            max_epochs=-1,
            reload_dataloaders_every_n_epochs=1,
            use_distributed_sampler=False,
            plugins=[LightningEnvironment()],  # under Slurm too: a job is one task, which starts its own ranks
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"trainer: {error}") from error


def _keep(inputs: Inputs, module: TaskModule, training: Part, trainer: Trainer) -> None:
    settings, predictor, fold = inputs.study.settings, module.predictor, module.plan.fold
    progress, hardware = module.schedule.progress, predictor.hardware
    if module.best_weights:
        predictor.network.load_state_dict(module.best_weights)
    on_device(predictor.network, hardware)  # Lightning leaves it on the CPU
    if isinstance(predictor, DetectionPredictor):
        if "threshold" not in progress.validation:  # no validation part: a few training images serve
            ids = training.truth.samples["id"]
            some = inputs.part(training.truth.only(ids[:: 1 + len(ids) // 20]), training.items)
            predictor.threshold = counting_threshold(some.truth, some.predict(predictor))
        predictor.threshold = progress.validation.get("threshold", predictor.threshold)
    if not trainer.is_global_zero:
        return
    save_predictor(fold.model, settings.task, settings.model, predictor)
    replay = ["minutes=null", f"trainer.max_steps={progress.step}"]
    replay += [f"optim.total_steps={progress.planned_steps}"] * (progress.planned_steps not in (None, progress.step))
    fold.record(
        status="trained",
        steps=progress.step,
        seconds=round(progress.seconds, 1),
        replay=replay if settings.minutes else [],
        hardware=hardware.describe() | {"devices": trainer.world_size, "workers": module.plan.batches.workers},
        validation=progress.validation,
    )
    fold.checkpoint.unlink(missing_ok=True)
