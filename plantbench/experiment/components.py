"""Building a fold's datamodule and task from the settings, with the stock classes or the user's own."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numpy.typing import ArrayLike
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from plantbench.datamodules import DATAMODULES, PlantDataModule
from plantbench.datamodules.classification import ClassificationDataModule
from plantbench.errors import InputError, listed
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


def build_task(settings: Settings, network: nn.Module, data: PlantDataModule, **training: Any) -> PlantTask:
    """`training` is what `training_arguments` gives. A task that is only tested needs none of it."""
    arguments: dict[str, Any] = {"metrics": {name: _metric(settings, name, data) for name in settings.metrics}}
    used = settings.spec.settings
    if "loss" in used:
        arguments["loss"] = _loss(settings, data)
    if "data.mixup" in used:
        arguments |= {"mixup": settings.data.mixup, "cutmix": settings.data.cutmix}
    if "decoder" in used:
        arguments["decoder"] = settings.decoder
    return TASKS[settings.task](network, **arguments, **training)


def _metric(settings: Settings, name: str, data: PlantDataModule) -> Any:
    target = Target(f"metrics.{name}", settings.metrics[name])
    if isinstance(target.function.func, type):
        return target.offer(num_classes=len(data.classes))()
    target.check("labels", "predictions")
    return target.function


def _loss(settings: Settings, data: Any) -> Any:
    if settings.has_own("loss"):
        return Target("loss", settings.extra["loss"]).offer(num_classes=data.num_classes)()
    return LOSSES[settings.loss.name](settings.loss.smoothing, _class_weights(settings.loss.class_weights, data))


def _class_weights(setting: Any, data: ClassificationDataModule) -> ArrayLike | None:
    if setting is None:
        return None
    if setting == "balanced":
        return data.balanced_class_weights()
    if not isinstance(setting, dict) or not all(isinstance(w, int | float) and w > 0 for w in setting.values()):
        raise InputError(f"loss.class_weights={setting}: give `balanced`, or weights above 0 like {{maize:2,soy:0.5}}.")
    by_name = {str(name): weight for name, weight in setting.items()}
    if unknown := [name for name in by_name if name not in data.classes]:
        raise InputError(f"loss.class_weights: there is no {listed(unknown)}. The data has {listed(data.classes, 50)}.")
    return [by_name.get(name, 1.0) for name in data.known_classes]


def training_arguments(settings: Settings, length: Length, hardware: Hardware) -> dict[str, Any]:
    """The arguments of `PlantTask` that `compile` and the `optim.*` settings stand for."""
    arguments = {
        "optimizer": _optimizer(settings, hardware),
        "backbone_lr_share": settings.optim.backbone_lr_share,
        "compile": settings.compile,
    }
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
