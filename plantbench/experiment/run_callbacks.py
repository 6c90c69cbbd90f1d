"""The callbacks of one fold: plantbench's own, and the user's."""

from dataclasses import dataclass

from lightning import Callback
from lightning.pytorch.callbacks import EMAWeightAveraging
from torch.optim.lr_scheduler import ReduceLROnPlateau

from plantbench.callbacks import CudaGraphs, ExactResume, History, StopOnNaN, TimeBudget, TimeLeft, ValidatedWeights
from plantbench.experiment.settings import Settings
from plantbench.experiment.trainers import user_callbacks
from plantbench.runs.folder import Fold
from plantbench.signals import Signals
from plantbench.targets import Target


@dataclass
class RunCallbacks:
    resume: ExactResume
    history: History
    clock: TimeBudget
    weights: ValidatedWeights
    others: list[Callback]
    users: list[Callback]
    #: Whether anything acts on validation scores. If nothing does, a few validations are enough.
    watch_validation: bool

    @classmethod
    def of(cls, settings: Settings, fold: Fold, seed: int) -> RunCallbacks:
        optim, users = settings.optim, user_callbacks(settings)
        clock = TimeBudget(settings.minutes and settings.minutes * 60, fit_schedule=not optim.total_steps)
        others: list[Callback] = [StopOnNaN()]
        if settings.cuda_graphs and not users:  # A user's callback may change the network while it trains.
            others.append(CudaGraphs())
        if optim.ema:
            others.append(EMAWeightAveraging(decay=optim.ema))
        if settings.trainer.get("enable_progress_bar", True):
            others.append(TimeLeft(f"Fold {fold.number}", settings.spec.headline, clock))
        is_monitored = any(getattr(callback, "monitor", None) for callback in users)
        return cls(
            ExactResume(fold.checkpoint, seed, settings.checkpoint_minutes * 60, Signals()),
            History(fold.history_file, clock),
            clock,
            ValidatedWeights(optim.keep, optim.early_stop),
            others,
            users,
            watch_validation=is_monitored or optim.keep == "best" or bool(optim.early_stop) or _has_plateau(settings),
        )

    @property
    def all(self) -> list[Callback]:
        return [self.resume, self.history, self.clock, self.weights, *self.others, *self.users]


def _has_plateau(settings: Settings) -> bool:
    if settings.optim.scheduler:
        return Target("optim.scheduler", settings.optim.scheduler).is_subclass(ReduceLROnPlateau)
    return settings.optim.schedule == "plateau"
