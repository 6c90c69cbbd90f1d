"""Progress on the terminal."""

import time
from typing import Any

from lightning import Callback, LightningModule, Trainer
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from plantbench.callbacks.time_budget import TimeBudget
from plantbench.files import console
from plantbench.scoring import shown


class TimeLeft(Callback):
    """Shows a bar with the time left or, when output goes to a file, prints a line every half minute.

    Args:
        title: What is being trained.
        metric: The validation metric to show.
        clock: Knows how far training has come.
    """

    def __init__(self, title: str, metric: str, clock: TimeBudget) -> None:
        self.title, self.metric, self.clock = title, metric, clock
        self._bar: Progress | None = None
        self._shown_at = time.monotonic()

    def on_train_start(self, trainer: Trainer, task: LightningModule) -> None:
        self._shown_at = time.monotonic()
        if trainer.is_global_zero and console.is_terminal:
            columns = TextColumn(self.title), BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
            self._bar = Progress(*columns, console=console, transient=True, refresh_per_second=2)
            self._bar.add_task("", total=1)
            self._bar.start()

    def on_train_batch_end(
        self, trainer: Trainer, task: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if not trainer.is_global_zero or time.monotonic() - self._shown_at < (0.5 if self._bar else 30):
            return
        self._shown_at = time.monotonic()
        done, text = self.clock.fraction_done(trainer), f"step {trainer.global_step:,}"
        if done > 0:
            left = int(self.clock.elapsed * max(1 - done, 0) / done)
            text += f", {left // 3600}:{left // 60 % 60:02d}:{left % 60:02d} left"
        value = trainer.callback_metrics.get(f"val/{self.metric}")
        if value is not None:
            text += f", validation {self.metric} {shown(self.metric, float(value))}"
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done, description=text)
        else:
            console.print(f"{self.title}: {text}")

    def on_train_end(self, trainer: Trainer, task: LightningModule) -> None:
        if self._bar:
            self._bar.stop()

    def on_exception(self, trainer: Trainer, task: LightningModule, exception: BaseException) -> None:
        self.on_train_end(trainer, task)
