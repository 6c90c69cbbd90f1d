"""A fold's history.csv: everything that is logged while training, in a row for each step."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import Logger

from plantbench.callbacks.time_budget import TimeBudget
from plantbench.errors import NotWritten
from plantbench.files import console, write_text

_TIME_SPENT_WRITING = 0.01  # The whole file is replaced each time, so a long history is written less often.


class History(Callback):
    """Keeps the rows. Give its `logger` to the Trainer too.

    Unlike Lightning's CSVLogger, it continues the same file after a resume, without the steps that are repeated.

    Args:
        path: The CSV file.
        clock: Gives each row's `seconds`.

    Attributes:
        on_write: Called whenever the file has changed.
    """

    def __init__(self, path: Path, clock: TimeBudget) -> None:
        self.path, self.clock = path, clock
        self.on_write: Callable[[], None] = lambda: None
        self.logger = _HistoryLogger(self)
        self.rows: list[dict[str, Any]] = []
        self._position: dict[str, Any] = {"step": 0, "epoch": 0.0}
        self._complaint = ""
        self._next_write = 0.0

    def add(self, values: Mapping[str, Any]) -> None:
        """Put values into the row of the step that is under way or has just ended."""
        if not self.rows or self.rows[-1]["step"] != self._position["step"]:
            self.rows.append(dict(self._position))
        self.rows[-1].update({**values, **self._position, "seconds": round(self.clock.elapsed, 2)})

    def on_train_batch_start(self, trainer: Trainer, task: LightningModule, batch: Any, batch_idx: int) -> None:
        if self.rows and time.monotonic() > self._next_write:
            self._write(trainer)
        epoch = trainer.current_epoch + (batch_idx + 1) / trainer.num_training_batches
        self._position = {"step": trainer.global_step + 1, "epoch": epoch}

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        if not trainer.sanity_checking:  # A validation's row also shows where training stood.
            self.add({name: float(value) for name, value in task.curves.items()})

    def on_save_checkpoint(self, trainer: Trainer, task: LightningModule, checkpoint: dict[str, Any]) -> None:
        self._write(trainer)

    def on_load_checkpoint(self, trainer: Trainer, task: LightningModule, checkpoint: dict[str, Any]) -> None:
        step = checkpoint["global_step"]
        self._position = {"step": step, "epoch": float(checkpoint["epoch"])}
        if self.path.exists():
            table = pd.read_csv(self.path, engine="pyarrow")
            self.rows = table[table["step"] <= step].to_dict("records")
        if self.rows and self.rows[-1]["step"] == step:
            self._position["epoch"] = self.rows[-1]["epoch"]

    def teardown(self, trainer: Trainer, task: LightningModule, stage: str) -> None:
        self._write(trainer)

    def _write(self, trainer: Trainer) -> None:
        if self.rows and trainer.is_global_zero:
            start = time.monotonic()
            table, first = pd.DataFrame(self.rows), ["step", "epoch", "seconds"]
            try:
                write_text(self.path, table[first + sorted(set(table) - set(first))].to_csv(index=False))
            except NotWritten as error:  # Looking at the curves in a spreadsheet must not end the training.
                if str(error) != self._complaint:
                    console.print(str(error))
                self._complaint = str(error)
            self.on_write()
            self._next_write = start + (time.monotonic() - start) / _TIME_SPENT_WRITING


class _HistoryLogger(Logger):
    def __init__(self, history: History) -> None:
        super().__init__()
        self.history = history

    # With no name and version, a ModelCheckpoint writes to the fold's own `checkpoints` folder.
    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    @property
    def save_dir(self) -> str:
        return str(self.history.path.parent)

    def log_hyperparams(self, params: Any, *arguments: Any, **keywords: Any) -> None:
        """The run's config.yaml has them."""

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        self.history.add({name: value.item() if hasattr(value, "item") else value for name, value in metrics.items()})
