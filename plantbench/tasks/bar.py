"""Progress on the terminal: a bar with the time left, or a line now and then when output goes to a file."""

import time
from typing import Any

from lightning import Callback
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from plantbench.files import console
from plantbench.scoring import shown


class TimeLeft(Callback):
    def __init__(self, title: str, metric: str) -> None:
        self.title, self.metric, self.said_at = title, metric, time.monotonic()
        columns = TextColumn(title), BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
        self.bar = Progress(
            *columns, console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal
        )
        self.task = self.bar.add_task("", total=1)

    def on_train_start(self, trainer: Any, module: Any) -> None:
        if trainer.is_global_zero and console.is_terminal:
            self.bar.start()

    def on_train_batch_end(self, trainer: Any, module: Any, *details: Any) -> None:
        progress, share = module.schedule.progress, module.schedule.share_used()
        if not share or not trainer.is_global_zero:
            return
        left = int(progress.seconds * max(1 - share, 0) / share)
        value = progress.history[-1].get(f"val/{self.metric}") if progress.history else None
        text = f"step {progress.step:,}, {left // 3600}:{left // 60 % 60:02d}:{left % 60:02d} left"
        text += "" if value is None else f", validation {self.metric} {shown(self.metric, value)}"
        self.bar.update(self.task, completed=share, description=text)
        if not console.is_terminal and time.monotonic() - self.said_at > 30:
            self.said_at = time.monotonic()
            console.print(f"{self.title}: {text}")

    def teardown(self, *details: Any, **keywords: Any) -> None:
        if console.is_terminal:
            self.bar.stop()

    on_exception = teardown
