"""Saying what a run will really use, before it trains."""

from typing import Any

from torch import nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from plantbench.experiment.checks import has_validation
from plantbench.experiment.folds import FoldTraining
from plantbench.experiment.ranks import needs_ranks, threads_of_a_rank
from plantbench.experiment.starting_point import starting_model
from plantbench.models.backbones import is_depthwise, trains_a_backbone
from plantbench.specs.detection import AS_ONE_CLASS

_STOCK_SCHEDULES = {
    "constant": "constant",
    "cosine": "held for {hold:.0%} of training, then falling along a cosine",
    "plateau": "multiplied by {factor:g} after {patience} validations without improvement",
    "step": "multiplied by {factor:g} every {every_epochs} epochs",
}


def summary(training: FoldTraining) -> str:
    """It builds the optimiser and the scheduler, so that their mistakes also show before a folder is made."""
    settings, built = training.settings, training.task.configure_optimizers()
    rows = {
        "Data": _data(training),
        "Model": _model(training),
        "Weights": f"from {starting_model(settings, training.data.dataset, training.fold.number)}"
        if settings.init
        else "",
        "Loss": _loss(training),
        "Optimiser": _optimizer(training, built["optimizer"]),
        "Schedule": _schedule(training, built["lr_scheduler"]),
        "Length": _length(training),
        "Callbacks": ", ".join(map(_call, settings.callbacks.values())),
        "Device": _device(training),
    }
    lines = [f"  {name:<10} {text}" for name, text in rows.items() if text]
    lines += [note for note in training.data.dataset.truth.notes if note.startswith(AS_ONE_CLASS)]
    return "\n".join([f"Training {settings.task} in {training.fold.path.parent}", *lines])


def _call(config: dict[str, Any]) -> str:
    arguments = ", ".join(f"{key}={value}" for key, value in config.items() if key != "_target_")
    return f"{config['_target_'].rpartition('.')[2]}({arguments})"


def _data(training: FoldTraining) -> str:
    data, accumulated = training.data, training.length.batches_per_step
    sizes = ", ".join(f"{len(split.samples):,} {name}" for name, split in data.splits.items())
    text = f"fold {data.fold} of {data.dataset.num_folds} has {sizes} samples; "
    text += f"batches of {data.batch_size} {data.describe_examples()}"
    if accumulated > 1:
        text += f", {accumulated} batches to a step"
    if training.settings.data.balance_classes:
        text += ", with all classes equally frequent"
    transforms = [type(transform).__name__ for transform in data.augment]
    transforms += [name for name in ("mixup", "cutmix") if getattr(training.settings.data, name)]
    return f"{text}; augmented by {', '.join(transforms) or 'nothing'}"


def _model(training: FoldTraining) -> str:
    network = training.task.network
    total = sum(parameter.numel() for parameter in network.parameters())
    frozen = sum(parameter.numel() for parameter in network.parameters() if not parameter.requires_grad)
    text = f"{_call(training.settings.model)}; {total:,} parameters"
    if not frozen:
        return f"{text}, none frozen"
    depthwise = [layer for layer in network.modules() if is_depthwise(layer) and not _is_trained(layer)]
    if depthwise:
        return f"{text}, {frozen:,} frozen, with {len(depthwise)} depthwise convolutions among them"
    return f"{text}, {frozen:,} frozen"


def _is_trained(layer: nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in layer.parameters())


def _loss(training: FoldTraining) -> str:
    settings = training.settings
    if "loss" not in settings.spec.settings:
        return "the model's own"
    if settings.has_own("loss"):
        return _call(settings.extra["loss"])
    text = f"{settings.loss.name}, label smoothing {settings.loss.smoothing:g}"
    return f"{text}, class weights {settings.loss.class_weights}" if settings.loss.class_weights else text


def _optimizer(training: FoldTraining, optimizer: Any) -> str:
    optim, clip = training.settings.optim, training.trainer.gradient_clip_val
    text = f"{type(optimizer).__name__}, learning rate {optim.lr:g}"
    if optim.backbone_lr_share != 1 and trains_a_backbone(training.task.network):
        text += f" ({optim.lr * optim.backbone_lr_share:g} in the backbone)"
    for name in ("weight_decay", "momentum", "betas"):
        if optimizer.defaults.get(name):
            text += f", {name.replace('_', ' ')} {optimizer.defaults[name]}"
    if optim.ema:
        text += f", weights averaged with decay {optim.ema:g}"
    return f"{text}, gradients clipped at {clip:g}" if clip else text


def _schedule(training: FoldTraining, config: dict[str, Any]) -> str:
    optim = training.settings.optim
    if optim.scheduler:
        interval = "validation" if isinstance(config["scheduler"], ReduceLROnPlateau) else config["interval"]
        return f"{_call(optim.scheduler)}, stepped after each {interval}"
    text = _STOCK_SCHEDULES[optim.schedule].format(**vars(optim))
    return f"{optim.warmup_steps} steps of warm-up; {text}" if optim.warmup_steps else text


def _length(training: FoldTraining) -> str:
    settings, length, ends = training.settings, training.length, []
    validates = has_validation(settings, training.data.dataset)
    if length.total_steps is not None:
        ends.append(f"{length.total_steps:,} steps")
    if settings.minutes:
        ends.append(f"{settings.minutes:g} minutes")
    if settings.optim.early_stop and validates:
        ends.append(f"{settings.optim.early_stop} validations without improvement")
    kept = f"the {settings.optim.keep} weights are kept" if validates else "no validation, so the last weights are kept"
    return f"{' or '.join(ends) or 'until a callback stops it'}; {length.steps_per_epoch:,} steps in an epoch; {kept}"


def _device(training: FoldTraining) -> str:
    devices, hardware = training.trainer.num_devices * training.trainer.num_nodes, training.hardware.describe()
    threads = threads_of_a_rank(training.settings) if needs_ranks(training.settings) else hardware["threads"]
    return f"{devices} × {hardware['device']}, {hardware['precision']}, {threads} threads"
