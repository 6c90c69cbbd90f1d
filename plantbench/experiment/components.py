"""Building a fold's datamodule and task from the settings, with the stock classes or the user's own."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from plantbench.datamodules import DATAMODULES, PlantDataModule
from plantbench.errors import InputError
from plantbench.experiment.length import Length
from plantbench.experiment.settings import OptimSettings, Settings
from plantbench.hardware import Hardware
from plantbench.losses import LOSSES
from plantbench.optim import ConstantSchedule, CosineSchedule, PlateauSchedule, StepSchedule
from plantbench.optim.optimizers import stock_optimizer
from plantbench.split_dataset import SplitDataset
from plantbench.targets import Target, names_argument
from plantbench.tasks import TASKS, PlantTask


def build_datamodule(settings: Settings, dataset: SplitDataset, fold: int) -> PlantDataModule:
    stock = DATAMODULES[settings.task]
    transforms = enumerate(settings.augment.get("transforms", []))
    arguments = {name: value for name, value in vars(settings.data).items() if names_argument(stock, name)}
    arguments |= {
        "fold": fold,
        "augment": [Target(f"augment.transforms.{number}", config)() for number, config in transforms],
        "seed": settings.seed,
        "workers": settings.data.workers,
        "dataset": dataset,
    }
    root = arguments.pop("root")
    if not settings.has_own("data"):
        return stock(root, **arguments)
    target = Target("data", settings.extra["data"])
    if not target.is_subclass(stock):
        raise InputError(f"{target.setting} must be a subclass of {stock.__name__}. See docs/extending.md.")
    return target(root, **arguments)


def build_task(settings: Settings, network: nn.Module, num_classes: int, **optimization: Any) -> PlantTask:
    """`optimization` is what `optimization_arguments` gives. A task that is only tested needs none."""
    kind = TASKS[settings.task]
    arguments = {}
    if names_argument(kind, "loss"):
        arguments["loss"] = _loss(settings, num_classes)
    if names_argument(kind, "decoder"):
        arguments["decoder"] = settings.decoder
    return kind(network, **arguments, **optimization)


def _loss(settings: Settings, num_classes: int) -> Any:
    if settings.has_own("loss"):
        return Target("loss", settings.extra["loss"]).offer(num_classes=num_classes)()
    return LOSSES[settings.loss.name](settings.loss.smoothing)


def optimization_arguments(settings: Settings, length: Length, hardware: Hardware) -> dict[str, Any]:
    """The arguments of `PlantTask` that the `optim.*` settings stand for."""
    arguments = {"optimizer": _optimizer(settings, hardware), "backbone_lr_share": settings.optim.backbone_lr_share}
    if settings.optim.scheduler:
        return arguments | _own_scheduler(settings.optim, length)
    if settings.optim.schedule == "cosine" and length.total_steps is None and not settings.minutes:
        raise InputError("A cosine schedule needs an end. Set minutes, trainer.max_epochs or trainer.max_steps.")
    return arguments | {"scheduler": _stock_scheduler(settings.optim, length)}


def _optimizer(settings: Settings, hardware: Hardware) -> Callable[[Any], Optimizer]:
    optim, extra = settings.optim, settings.extra["optim"]
    if settings.has_own("optim"):
        return Target("optim", extra | {"lr": optim.lr}).offer(weight_decay=optim.weight_decay)

    def stock(groups: Any) -> Optimizer:
        try:
            return stock_optimizer(
                groups,
                optim.name,
                hardware,
                optim.momentum,
                optim.eps,
                lr=optim.lr,
                weight_decay=optim.weight_decay,
                **extra,
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"optim.name={optim.name} could not be built: {error}.") from error

    return stock


def _stock_scheduler(optim: OptimSettings, length: Length) -> Callable[[Optimizer], LRScheduler]:
    schedules: dict[str, Callable[..., LRScheduler]] = {
        "constant": ConstantSchedule,
        "cosine": partial(CosineSchedule, total_steps=optim.total_steps or length.total_steps, hold=optim.hold),
        "plateau": partial(PlateauSchedule, patience=optim.patience, factor=optim.factor),
        "step": partial(
            StepSchedule, every_steps=optim.every_epochs * max(length.steps_per_epoch, 1), factor=optim.factor
        ),
    }
    return partial(schedules[optim.schedule], warmup_steps=optim.warmup_steps)


def _own_scheduler(optim: OptimSettings, length: Length) -> dict[str, Any]:
    config = dict(optim.scheduler)
    interval = config.pop("interval", None)
    target = Target("optim.scheduler", config)
    if isinstance(target.function.func, type) and not target.is_subclass(LRScheduler):
        raise InputError(f"{target.setting} must be a torch.optim.lr_scheduler.LRScheduler.")
    if total_steps := optim.total_steps or length.total_steps:
        target.offer(total_steps=total_steps)
    if interval is None:  # As in Lightning, unless the scheduler evidently counts steps.
        interval = "step" if "total_steps" in target.function.keywords else "epoch"
    if interval not in ("epoch", "step"):
        raise InputError(f"optim.scheduler.interval={interval} is not one of epoch, step.")
    return {"scheduler": target, "scheduler_interval": interval}
