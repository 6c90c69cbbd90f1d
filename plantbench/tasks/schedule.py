"""The learning rate and the end of training, as functions of the step alone once a time budget has been planned."""

import math
from dataclasses import dataclass, field
from typing import Any

from plantbench.errors import InputError


@dataclass
class Optim:
    """The `optim.*` settings."""

    name: str = "adam"
    lr: float = 1e-3
    backbone_lr_share: float = 1.0
    weight_decay: float = 0.0
    momentum: float = 0.9
    eps: float = 1e-8
    clip: float | None = None
    schedule: str = "plateau"
    patience: int = 10
    factor: float = 0.5
    every_epochs: int = 2
    warmup_steps: int = 0
    hold: float = 0.0
    total_steps: int | None = None
    early_stop: int | None = None
    keep: str = "best"


@dataclass
class Progress:
    """How far a fold has come. It is saved with the weights, and is all that the schedule depends on."""

    step: int = 0
    seconds: float = 0.0
    planned_steps: int | None = None  # fixed from the speed, under a time budget
    best: float = math.inf
    stale: int = 0  # validations since `best`
    cuts: int = 0
    validation: dict[str, Any] = field(default_factory=dict)  # of the weights that will be kept
    history: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Schedule:
    optim: Optim
    per_epoch: int
    max_steps: int | None
    max_seconds: float | None
    progress: Progress = field(default_factory=Progress)

    def __post_init__(self) -> None:
        for key, known in (("schedule", ("plateau", "cosine", "step", "constant")), ("keep", ("best", "last"))):
            if getattr(self.optim, key) not in known:
                raise InputError(f"optim.{key}={getattr(self.optim, key)} is not one of {', '.join(known)}.")

    @property
    def total(self) -> int | None:
        """The step at which a cosine reaches 0."""
        return self.optim.total_steps or self.progress.planned_steps or self.max_steps

    def _decay_start(self, total: int) -> int:
        return max(self.optim.warmup_steps, int(self.optim.hold * total))

    def rate(self) -> float:
        """The share of `optim.lr` for the coming step."""
        optim, step = self.optim, self.progress.step
        share = min(1.0, (step + 1) / max(optim.warmup_steps, 1))
        if optim.schedule == "cosine" and self.total and step > (start := self._decay_start(self.total)):
            return share * (1 + math.cos(math.pi * min(1, (step - start) / max(self.total - start, 1)))) / 2
        cuts = step // (optim.every_epochs * self.per_epoch) if optim.schedule == "step" else self.progress.cuts
        return share * optim.factor**cuts

    def advance(self, seconds: float) -> None:
        progress = self.progress
        progress.step, progress.seconds = progress.step + 1, seconds
        if self.max_seconds and self.optim.schedule == "cosine" and not progress.planned_steps:
            # Plan as late as possible, but before the plan matters: a replay then sees the very same rates.
            fitting = int(progress.step * self.max_seconds / seconds)
            total = min(fitting, self.max_steps or fitting)
            if progress.step >= max(self._decay_start(total), 1):
                while self._decay_start(total) < progress.step - 1 and self.optim.hold:
                    total += 1
                progress.planned_steps = max(min(total, self.max_steps or total), progress.step)

    def validated(self, badness: float) -> bool:
        """Apply the plateau rule, and say whether these are the best weights so far."""
        progress = self.progress
        improved = badness < progress.best
        progress.best, progress.stale = min(badness, progress.best), 0 if improved else progress.stale + 1
        if self.optim.schedule == "plateau" and progress.stale and progress.stale % self.optim.patience == 0:
            progress.cuts += 1
        return improved

    def share_used(self) -> float:
        """Of the steps or of the time, whichever runs out first."""
        steps = min(self.max_steps or math.inf, self.total or math.inf)
        return max(self.progress.step / steps, self.progress.seconds / (self.max_seconds or math.inf))

    @property
    def finished(self) -> bool:
        return self.share_used() >= 1 or self.progress.stale >= (self.optim.early_stop or math.inf)
