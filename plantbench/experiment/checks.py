"""Refusing settings that are out of range or that would have no effect, before any folder is made."""

import math
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter
from typing import Any

from plantbench.errors import InputError, listed
from plantbench.experiment.requests import Requests
from plantbench.experiment.settings import Settings
from plantbench.scoring import OWN
from plantbench.specs import SPECS
from plantbench.split_dataset import SplitDataset
from plantbench.splits import make_folds, species_list

_CHOICES: dict[str, list[Any]] = {
    "task": list(SPECS),
    "loss.name": ["cross_entropy", "cumulative", "earth_mover"],
    "optim.name": ["adam", "adamw", "muon", "sgd", "rmsprop_tf"],
    "optim.schedule": ["plateau", "cosine", "step", "constant"],
    "optim.keep": ["best", "last"],
    "logger.name": ["csv", "wandb", "tensorboard"],
    "logger.mode": [None, "online", "offline", "disabled"],
    "data.published": [None, "oppd", "rgbd_seedlings"],
}
_ABOVE_ZERO = [
    *("minutes", "threads", "data.size", "data.batch_size", "data.window", "data.plant_px", "cache.max_gb"),
    *("optim.lr", "optim.patience", "optim.factor", "optim.every_epochs", "optim.total_steps", "data.train_fraction"),
    "data.enlarge",
]
_ZERO_OR_MORE = [
    *("seed", "checkpoint_minutes", "data.pair_seconds", "data.workers", "data.mixup", "data.cutmix", "logger.images"),
    *("optim.backbone_lr_share", "optim.weight_decay", "optim.clip", "optim.warmup_steps", "optim.early_stop"),
]
_FRACTIONS = ["loss.smoothing", "optim.hold", "optim.ema", "data.train_fraction", "data.overgrown", "data.paste"]

# For the keys that depend on a choice: the choice, and those of its values under which the key has an effect.
_USED_WITH = {
    "cv.folds": ("cv.scheme", ["kfold"]),
    "cv.repeats": ("cv.scheme", ["kfold", "holdout"]),
    "cv.test_fraction": ("cv.scheme", ["holdout"]),
    "cv.by": ("cv.scheme", ["leave_one_out"]),
    "optim.momentum": ("optim.name", ["muon", "sgd", "rmsprop_tf"]),
    "optim.eps": ("optim.name", ["adam", "adamw", "muon", "rmsprop_tf"]),
    "optim.patience": ("optim.schedule", ["plateau"]),
    "optim.factor": ("optim.schedule", ["plateau", "step"]),
    "optim.every_epochs": ("optim.schedule", ["step"]),
    "optim.hold": ("optim.schedule", ["cosine"]),
    "optim.total_steps": ("optim.schedule", ["cosine"]),
    "logger.project": ("logger.name", ["wandb"]),
    "logger.entity": ("logger.name", ["wandb"]),
    "logger.mode": ("logger.name", ["wandb"]),
    "logger.tags": ("logger.name", ["wandb"]),
    "logger.images": ("logger.name", ["wandb"]),
    "logger.model": ("logger.name", ["wandb"]),
}
_SCHEDULE_KEYS = ["schedule", "patience", "factor", "every_epochs", "warmup_steps", "hold"]

# Lightning's arguments that a run cannot honour, with what to do instead.
_TRAINER_REFUSED = {
    "max_time": "Use minutes, to which the learning-rate schedule is fitted.",
    "logger": "Use logger=NAME or logger._target_.",
    "limit_test_batches": "A test split is always scored in full. Use test=false to skip it.",
    "limit_predict_batches": "A run does not call Trainer.predict.",
    "default_root_dir": "Use out.",
    "barebones": "A run needs its logger and callbacks.",
}


def check_values(settings: Settings) -> None:
    for key, choices in _CHOICES.items():
        if (value := attrgetter(key)(settings)) not in choices:
            raise InputError(f"{key}={value} is not one of {listed(filter(None, choices))}.")
    for key in _ABOVE_ZERO:
        if (value := attrgetter(key)(settings)) is not None and not 0 < value < math.inf:
            raise InputError(f"{key}={value} must be above 0, and finite.")
    for key in _ZERO_OR_MORE:
        if (value := attrgetter(key)(settings)) is not None and not 0 <= value < math.inf:
            raise InputError(f"{key}={value} must be 0 or more, and finite.")
    for key in _FRACTIONS:
        if not 0 <= (value := attrgetter(key)(settings)) <= 1:
            raise InputError(f"{key}={value} must be from 0 to 1.")
    if settings.optim.ema == 1:
        raise InputError("optim.ema=1 would keep the first step's weights for good. Give a decay below 1, like 0.99.")
    if not settings.model:
        raise InputError("Choose a model, with model=NAME or model._target_=module.Class.")
    if unknown := set(settings.augment) - {"transforms"}:
        raise InputError(f"augment.{min(unknown)} is not a setting. Put transforms in the list augment.transforms.")
    for key, remedy in _TRAINER_REFUSED.items():
        if key in settings.trainer:
            raise InputError(f"trainer.{key} cannot be used in a run. {remedy}")
    devices, nodes = settings.trainer.get("devices", 1), settings.trainer.get("num_nodes", 1)
    if devices in (0, []) or (isinstance(devices, int | float) and not (devices == -1 or devices >= 1)):
        raise InputError(f"trainer.devices={devices} must be 1 or more, a list of devices, or -1 for all.")
    if not isinstance(nodes, int) or nodes < 1:
        raise InputError(f"trainer.num_nodes={nodes} must be 1 or more.")
    for key in ("val_check_interval", "check_val_every_n_epoch", "accumulate_grad_batches"):
        if isinstance(value := settings.trainer.get(key), int | float) and value <= 0:
            raise InputError(
                f"trainer.{key}={value} must be above 0. trainer.limit_val_batches=0 turns validation off."
            )


def check_all_used(settings: Settings, requests: Requests) -> None:
    for key, reason in _without_effect(settings):
        if requested := requests.find(key):
            raise InputError(f"{requested} has no effect {reason}. Remove it.")


def _without_effect(settings: Settings) -> Iterator[tuple[str, str]]:
    """The keys that this configuration ignores, each with the reason."""
    for spec in SPECS.values():
        for key in spec.settings:
            if key not in settings.spec.settings:
                yield key, f"in the {settings.task} task"
    if settings.optim.scheduler:
        for key in _SCHEDULE_KEYS:
            yield f"optim.{key}", "with your own scheduler, whose arguments go under optim.scheduler"
    for key, (choice, values) in _USED_WITH.items():
        if choice.endswith(".name") and settings.has_own(choice.partition(".")[0]):
            continue  # The key is then an argument of the user's class.
        if choice == "optim.schedule" and settings.optim.scheduler:
            continue
        if (value := attrgetter(choice)(settings)) not in values:
            yield key, f"with {choice}={value}"
    if settings.data.sides:
        yield "data.size", "with data.sides, which trains on whole images"
        yield "data.paste", "with data.sides, which trains on whole images"
        yield "data.plant_px", "with data.sides, which sets the scale"
        yield "data.enlarge", "with data.sides, which sets the scale"
    if settings.compile or settings.callbacks or settings.trainer.get("accumulate_grad_batches", 1) > 1:
        yield "cuda_graphs", "with compile, callbacks or accumulated gradients"
    if settings.data.window == 1:
        yield "data.spread", "with data.window=1"
        yield "data.overgrown", "with data.window=1"
    if settings.data.depth and settings.data.depth_as == "raw":
        yield "data.overgrown", "with data.depth_as=raw"
    if not settings.data.depth:
        yield "data.depth_as", "with data.depth=false"
    if settings.init and isinstance(settings.model.get("pretrained"), str):
        yield "model.pretrained", "with init, which gives all the weights"
    if "gradient_clip_val" in settings.trainer:
        yield "optim.clip", "beside trainer.gradient_clip_val"
    if settings.model.get("pretrained") is False and not settings.init:
        for key in ("freeze_stride", "freeze_depthwise"):
            if settings.model.get(key):
                yield f"model.{key}", "with model.pretrained=false, since random layers are never frozen"


def has_validation(settings: Settings, dataset: SplitDataset) -> bool:
    return bool(dataset.folds_with("val")) and settings.trainer.get("limit_val_batches") != 0


def _has_own_validation(settings: Settings, dataset: SplitDataset) -> bool:
    """Whether there is a validation split even if none is cut from training."""
    if settings.cv.scheme not in ("given", "benchmark"):
        return False
    cv, species = replace(settings.cv, val_fraction=0), species_list(settings.data.train_species)
    folds = make_folds(dataset.truth, cv, species, dataset.benchmark.folds if dataset.benchmark else None)
    return bool((folds["part"] == "val").any())


def check_against_data(settings: Settings, dataset: SplitDataset, requests: Requests | None) -> None:
    if settings.cv.only is not None:
        dataset.check_fold(settings.cv.only)
    metrics = [*settings.spec.metrics, *settings.spec.detailed_metrics(dataset.truth)]
    metrics += [f"{OWN}{name}" for name in settings.metrics]
    if settings.objective_metric not in metrics:
        raise InputError(f"objective={settings.objective} must be a validation metric: one of {listed(metrics, 60)}.")
    if requests and requests.find("cv.val_fraction") and _has_own_validation(settings, dataset):
        raise InputError(
            "cv.val_fraction has no effect, since the data has its own validation split. Remove it. "
            "trainer.limit_val_batches=0 turns validation off."
        )
    if has_validation(settings, dataset):
        return
    needs = ["objective"] if settings.objective else []
    if settings.optim.stock_schedule == "plateau":
        needs.append("optim's plateau rule")
    for key in ("optim.early_stop", "trainer.val_check_interval", "trainer.check_val_every_n_epoch"):
        if requests and requests.find(key) and requests.values[key]:
            needs.append(key)
    if requests and requests.find("optim.keep") and settings.optim.keep == "best":
        needs.append("optim.keep=best")
    if needs:
        raise InputError(
            f"{needs[0]} needs a validation split, and cv.val_fraction or trainer.limit_val_batches is 0. "
            "Change one of them."
        )
