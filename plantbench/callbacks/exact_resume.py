"""Checkpoints from which training continues exactly as if it had never stopped."""

import io
import random
import time
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from plantbench.callbacks.ranks import highest_on_any_rank
from plantbench.files import write_bytes
from plantbench.signals import Signals

_SECONDS_AFTER_VALIDATION = 10  # Epochs can last milliseconds, and a checkpoint of each would take longer than they do.


class ExactResume(Callback):
    """Saves a checkpoint now and then, and when a signal arrives. Pass its path to `Trainer.fit` as `ckpt_path`.

    Two things make the resume exact. The random generators are seeded before each batch from the batch's number, so
    they have no state to save. And the checkpoint is always written just before a batch, when validation, schedulers
    and all other callbacks have finished with the previous one. This callback must therefore come first.

    Args:
        path: The checkpoint file.
        seed: The seed of dropout and of any other randomness in a training step.
        interval: The longest time between checkpoints, in seconds.
        signals: Holds back Ctrl-C and a scheduler's signals until the checkpoint is written.
    """

    def __init__(self, path: Path, seed: int, interval: float, signals: Signals) -> None:
        self.path, self.seed, self.interval, self.signals = path, seed, interval, signals
        self._saved_at = time.monotonic()
        self._validated_since_saving = False
        self._loaded: dict[str, Any] | None = None

    def on_train_start(self, trainer: Trainer, task: LightningModule) -> None:
        self.signals.watch()  # Lightning has just installed its own handler for SIGTERM.
        self._saved_at = time.monotonic()

    def on_validation_start(self, trainer: Trainer, task: LightningModule) -> None:
        self.signals.watch()
        self._validated_since_saving = True

    def on_train_batch_start(self, trainer: Trainer, task: LightningModule, batch: Any, batch_idx: int) -> None:
        if self._loaded:
            self._restore_counters(trainer, self._loaded)
            self._loaded = None
        elif batch_idx % trainer.accumulate_grad_batches == 0:  # Accumulated gradients are not in a checkpoint.
            self._save_if_due(trainer)
        moment = [self.seed, trainer.fit_loop.total_batch_idx, trainer.global_rank]
        seed = int(np.random.SeedSequence(moment).generate_state(1)[0])
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if task.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _save_if_due(self, trainer: Trainer) -> None:
        interval = min(self.interval, _SECONDS_AFTER_VALIDATION) if self._validated_since_saving else self.interval
        due, signal = highest_on_any_rank(trainer, time.monotonic() - self._saved_at > interval, self.signals.received)
        if due or signal:
            trainer.save_checkpoint(self.path, weights_only=False)
            self._saved_at, self._validated_since_saving = time.monotonic(), False
        if signal:
            self.signals.pass_on(int(signal))

    def on_save_checkpoint(self, trainer: Trainer, task: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint["should_stop"] = trainer.should_stop  # With min_epochs, training outlasts a request to stop.

    def on_load_checkpoint(self, trainer: Trainer, task: LightningModule, checkpoint: dict[str, Any]) -> None:
        self._loaded = {"should_stop": checkpoint["should_stop"], **checkpoint["loops"]["fit_loop"]}

    def _restore_counters(self, trainer: Trainer, saved: dict[str, Any]) -> None:
        """On resuming, Lightning counts the batch that was about to start twice, which would shift every validation."""
        trainer.fit_loop.epoch_loop.batch_progress.load_state_dict(saved["epoch_loop.batch_progress"])
        trainer.fit_loop.epoch_loop.on_load_checkpoint(saved["epoch_loop.state_dict"])
        trainer.should_stop = saved["should_stop"]


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own moves the file in from the temporary folder, which is not atomic across file systems."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        write_bytes(Path(path), buffer.getvalue())


def is_intact(checkpoint: Path) -> bool:
    """A checkpoint is a zip file, but torch does not look at its checksums."""
    try:
        with zipfile.ZipFile(checkpoint) as archive:
            return archive.testzip() is None
    except zipfile.BadZipFile, RuntimeError, OSError, ValueError, EOFError:
        return False
