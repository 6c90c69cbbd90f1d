"""Building Lightning's Trainer, with the user's callbacks and logger, from the settings."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.callbacks import Checkpoint, ModelSummary, ProgressBar
from lightning.pytorch.loggers import Logger, TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch._dynamo.exc import BackendCompilerFailed

from plantbench.callbacks.exact_resume import AtomicCheckpointIO
from plantbench.errors import InputError, Interrupted, PlantbenchError
from plantbench.experiment.settings import Settings
from plantbench.hardware import Hardware
from plantbench.runs.folder import Fold
from plantbench.targets import Target

_CHATTY_LOGGERS = ["lightning.pytorch.utilities.rank_zero", "lightning.fabric.utilities.distributed"]


def user_callbacks(settings: Settings) -> list[Callback]:
    configs = {f"callbacks.{name}": config for name, config in settings.callbacks.items()}
    configs |= {f"trainer.callbacks.{n}": config for n, config in enumerate(settings.trainer.get("callbacks") or [])}
    callbacks = []
    for key, config in configs.items():
        target = Target(key, config)
        callbacks.append(target())
        if not isinstance(callbacks[-1], Callback):
            raise InputError(f"{target.setting} must be a lightning.Callback, not a {type(callbacks[-1]).__name__}.")
    return callbacks


def check_logger(settings: Settings, fold: Fold) -> None:
    """A logger may make its folder when it is built, so this only looks at its class and arguments."""
    if settings.has_own("logger"):
        _own_logger(settings, fold).check()
    elif settings.logger.name == "tensorboard" and not (find_spec("tensorboard") or find_spec("tensorboardX")):
        raise InputError("logger=tensorboard needs its extra: pip install '.[tensorboard]' in plantbench's folder.")


def user_loggers(settings: Settings, fold: Fold) -> list[Logger]:
    if settings.trainer.get("fast_dev_run"):  # As in Lightning.
        return []
    if settings.has_own("logger"):
        target = _own_logger(settings, fold)
        logger = target()
        if not isinstance(logger, Logger):
            raise InputError(f"{target.setting} must be a Lightning logger, not a {type(logger).__name__}.")
        return [logger]
    if settings.logger.name == "tensorboard":
        return [TensorBoardLogger(fold.path, name="", version="tensorboard", default_hp_metric=False)]
    return []


def _own_logger(settings: Settings, fold: Fold) -> Target:
    return Target("logger", settings.extra["logger"]).offer(save_dir=str(fold.path))


def build_trainer(hardware: Hardware, fold: Fold, callbacks: list[Callback], arguments: dict[str, Any]) -> Trainer:
    """`arguments` are Lightning's, as `trainer.*` holds them. Loggers are attached later, once their folder exists."""
    defaults = {
        "num_sanity_val_steps": 0,
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "enable_model_summary": any(isinstance(callback, ModelSummary) for callback in callbacks),
    }
    try:
        arguments = defaults | instantiate(arguments | {"callbacks": None}, _convert_="all")
        # Under Slurm too, a job is one task that starts its own ranks, so Lightning must not look for Slurm.
        plugins = [LightningEnvironment(), AtomicCheckpointIO(), *arguments.get("plugins", [])]
        arguments |= {
            "accelerator": hardware.device.type,
            "precision": hardware.precision,
            "default_root_dir": fold.path,
            "callbacks": callbacks,
            "logger": False,
            "plugins": plugins,
            "enable_progress_bar": any(isinstance(callback, ProgressBar) for callback in callbacks),
        }
        return Trainer(**arguments)
    except (TypeError, ValueError, RuntimeError, MisconfigurationException, InstantiationException) as error:
        raise InputError(f"trainer: {error}") from error


@contextmanager
def lightning_in_a_run() -> Iterator[None]:
    """Hide Lightning's banners and advice, and turn its own ways of stopping into plantbench's."""
    loggers = [logging.getLogger(name) for name in _CHATTY_LOGGERS]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    except MisconfigurationException as error:
        raise InputError(f"trainer: {error}") from error
    except BackendCompilerFailed as error:
        raise PlantbenchError(f"torch.compile failed, so set compile=false. {error}") from error
    except SystemExit as error:
        if isinstance(error, SIGTERMException) or isinstance(error.__context__, KeyboardInterrupt):
            raise Interrupted("Stopped. Repeat the command to resume.") from error
        raise
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
