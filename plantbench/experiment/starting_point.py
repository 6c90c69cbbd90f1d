"""`init=RUN`: which of an earlier run's models each fold starts from, and which of its settings come along."""

from copy import deepcopy
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from plantbench.errors import InputError
from plantbench.experiment.requests import Requests
from plantbench.experiment.settings import STOCK_ARGUMENTS, Settings, default_config
from plantbench.runs.folder import Run, flattened
from plantbench.runs.overlap import fold_of_model, seen_in_training
from plantbench.specs import SPECS
from plantbench.split_dataset import SplitDataset

# They shape what the network takes and gives, so the earlier weights depend on them.
_NETWORK = [
    "model",
    *("data.size", "data.sides", "data.plant_px", "data.enlarge", "data.classes"),
    *("data.stages", "data.depth", "data.depth_as", "data.window", "data.spread"),
]
# These come along too, unless an experiment is named: another recipe's learning rate could ruin the weights.
_RECIPE = ["augment", "loss", "optim", "decoder", "data.batch_size", "data.skip_dark", "data.overgrown", "data.paste"]


def _run_and_fold(init: str) -> tuple[Run, int | None]:
    """`init` is a run, or one of its folds, or that fold's model."""
    path = Path(init).expanduser()
    return fold_of_model(path) or fold_of_model(path / "model.safetensors") or (Run(path), None)


def task_of(init: str) -> str:
    """The task of the run that a typed `init=` names. In a sweep, that of the first."""
    init = init.strip("'\"")
    return _run_and_fold(init if Path(init).expanduser().exists() else init.partition(",")[0])[0].task


def with_inherited_settings(config: DictConfig, requests: Requests) -> DictConfig:
    """The configuration with the earlier run's settings, except where the user asked for others."""
    run, _ = _run_and_fold(config.init)
    if run.task != config.task:
        raise InputError(
            f"init={config.init} is a {run.task} run, and this is one of {config.task}. To take only its backbone, "
            "set model.pretrained to a fold's model.safetensors."
        )
    earlier, config = OmegaConf.create(run.config), deepcopy(config)
    earlier.optim.total_steps = None
    if "data.depth" in SPECS[run.task].settings and "depth" not in run.truth.table:
        earlier.data.depth = False
    OmegaConf.set_struct(config, False)
    for key in _NETWORK if "experiment" in requests.typed else _NETWORK + _RECIPE:
        value = OmegaConf.select(earlier, key, default=flattened(default_config()).get(key))
        if not OmegaConf.is_dict(value):
            if not requests.find(key):
                OmegaConf.update(config, key, value, merge=False)
        elif key not in requests.typed and not requests.find(f"{key}._target_"):
            asked = {name: config[key][name] for name in config[key] if requests.find(f"{key}.{name}")}
            config[key] = {**value, **asked}
            if "_target_" in value:  # Whatever stands beside a class is its argument.
                requests.typed |= {f"{key}.{name}" for name in STOCK_ARGUMENTS.get(key, ()) if name in value}
    return config


def starting_model(settings: Settings, dataset: SplitDataset, fold: int) -> Path | None:
    """The stored model that a fold starts from, if any. It must not have seen the fold's test images."""
    if settings.init:
        setting, (run, named_fold) = f"init={settings.init}", _run_and_fold(settings.init)
    elif stored := fold_of_model(Path(str(settings.model.get("pretrained")))):
        setting, (run, named_fold) = f"model.pretrained={settings.model['pretrained']}", stored
    else:
        return None
    candidates = [each for each in run.all_folds if each.model.exists() and named_fold in (None, each.number)]
    if not candidates:
        raise InputError(f"{setting}: there is no trained model. Finish that run with `plantbench resume`.")
    test, shared = dataset.split(fold, "test"), []
    for candidate in sorted(candidates, key=lambda each: each.number != fold):  # On the same folds, each has its twin.
        shared.append(int(seen_in_training(run, candidate.number, test).sum()))
        if not shared[-1]:
            return candidate.model
    raise InputError(
        f"{setting} was trained on {min(shared):,} of the {len(test.samples):,} test samples of fold {fold}, so their "
        "scores would be too high. Use the same cv settings as that run, other data, or cv=all."
    )


def starting_models(settings: Settings, dataset: SplitDataset) -> dict[int, Path]:
    """Those of all folds. With `cv.only`, another fold may lack one: it is refused when its turn comes."""
    models = {}
    for fold in range(dataset.num_folds):
        try:
            if model := starting_model(settings, dataset, fold):
                models[fold] = model
        except InputError:
            if settings.cv.only in (None, fold):
                raise
    return models
