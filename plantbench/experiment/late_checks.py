"""The checks of settings that need a fold's network and callbacks. They too come before any folder is made."""

from plantbench.errors import InputError, listed
from plantbench.experiment.checks import has_validation
from plantbench.experiment.folds import FoldTraining
from plantbench.experiment.requests import Requests
from plantbench.experiment.trainers import check_logger
from plantbench.models.backbones import trains_a_backbone
from plantbench.models.calling import check_window


def check_training(training: FoldTraining, requests: Requests | None) -> None:
    check_window(training.task.network, getattr(training.data, "window", 1))
    _check_backbone(training, requests)
    _check_monitors(training)
    check_logger(training.settings, training.fold)


def _check_backbone(training: FoldTraining, requests: Requests | None) -> None:
    is_set = training.settings.optim.backbone_lr_share != 1 and requests and requests.find("optim.backbone_lr_share")
    if is_set and not trains_a_backbone(training.task.network):
        raise InputError(
            f"optim.backbone_lr_share has no effect: {type(training.task.network).__name__} has no trainable "
            "parameters under `backbone`. Remove it."
        )


def _check_monitors(training: FoldTraining) -> None:
    """Lightning would notice a wrong `monitor` only at the first validation, which may be hours away."""
    settings, callbacks = training.settings, training.callbacks.users
    if not all(type(callback).__module__.startswith("lightning.") for callback in callbacks):
        return  # A callback of the user's may log anything.
    names = []
    if has_validation(settings, training.data.dataset):
        spec = settings.spec
        metrics = ["loss", *spec.metrics, *spec.detailed_metrics(training.data.dataset.truth)]
        names = [f"val/{name}" for name in dict.fromkeys(metrics)]
    for callback in callbacks:
        monitor = getattr(callback, "monitor", None)
        if (
            monitor
            and monitor not in [*names, "step", "epoch"]
            and not monitor.startswith(("train/", "lr", "val/own/"))
        ):
            raise InputError(
                f"{type(callback).__name__} monitors {monitor}, which is never logged. "
                f"Choose one of {listed(['train/loss', *names], 20)}."
            )
