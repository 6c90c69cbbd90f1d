"""The training loop that all tasks share.

A Lightning epoch here is a round: the steps from one validation to the next. Batches, rates and random numbers all
follow from the step, so a fold that is resumed anywhere comes to the very same weights.
"""

import io
import math
import time
import zipfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from lightning import LightningModule
from torchmetrics import MeanMetric, MetricCollection

from plantbench.datamodules.fold import Batches
from plantbench.errors import PlantbenchError
from plantbench.files import console, write_bytes
from plantbench.runs.folder import Fold
from plantbench.scoring import is_fraction, score_part
from plantbench.specs import SPECS
from plantbench.tasks.optimisers import optimiser
from plantbench.tasks.predictors import Part, Predictor
from plantbench.tasks.schedule import Progress, Schedule
from plantbench.tasks.signals import Signals


@dataclass
class Plan:
    """Everything about one fold's training but the network."""

    fold: Fold
    batches: Batches
    val: Part | None
    schedule: Schedule
    round_steps: int
    checkpoint_seconds: float
    signals: Signals
    on_validation: Callable[[], None]


class TaskModule(LightningModule):
    def __init__(self, predictor: Predictor, plan: Plan, task: str) -> None:
        super().__init__()
        self.predictor, self.network, self.plan, self.schedule = predictor, predictor.network, plan, plan.schedule
        self.monitor = SPECS[task].monitor
        self.mean_loss, self.curves = MeanMetric(nan_strategy="disable"), MetricCollection({})
        self.best_weights: dict[str, torch.Tensor] | None = None
        self._resumed = self._read_checkpoint()

    def loss(self, batch: Any) -> torch.Tensor:
        raise NotImplementedError

    def validate(self, part: Part) -> dict[str, Any]:
        return score_part(part.truth, part.predict(self.predictor))

    def train_dataloader(self) -> Any:
        step, length = self.schedule.progress.step, self.plan.round_steps
        self._round = range(step, min(step - step % length + length, self.schedule.max_steps or 2**62))
        return self.plan.batches.loader(self._round, self.global_rank, self.trainer.world_size, self.device)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return optimiser(self.network, self.schedule.optim, self.predictor.hardware)

    def configure_gradient_clipping(self, optimizer: Any, *arguments: Any, **keywords: Any) -> None:
        # Lightning's own clipping refuses fused optimisers under mixed precision.
        if self.schedule.optim.clip:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.schedule.optim.clip, foreach=True)

    def on_train_start(self) -> None:
        self.plan.signals.watch()  # Lightning has just put its own handlers in place
        if self._resumed:
            self.trainer.optimizers[0].load_state_dict(self._resumed["optimizer"])
            self.trainer.precision_plugin.load_state_dict(self._resumed["scaler"])
            self._resumed = None
        self._saved_at = self.schedule.progress.seconds
        self._origin = time.monotonic() - self._saved_at

    def on_train_batch_start(self, batch: Any, number: int) -> None:
        moment = [self.plan.batches.seed, self.schedule.progress.step, self.global_rank]
        seed = int(np.random.SeedSequence(moment).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        self._rate = self.schedule.optim.lr * self.schedule.rate()
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self._rate * group["share"]

    def training_step(self, batch: Any, number: int) -> torch.Tensor:
        loss = self.loss(batch)
        self.mean_loss.update(loss.detach())
        return loss

    def on_train_batch_end(self, outputs: Any, batch: Any, number: int) -> None:
        # Reading the loss makes a GPU wait, so it is checked now and then; a NaN stays in the mean.
        looked = self.device.type == "cpu" or number % 50 == 0
        seconds, received, diverged = self._agree(looked and not self.mean_loss.mean_value.isfinite())
        self._stop_if(diverged)
        self.schedule.advance(seconds)
        if self.schedule.finished or self.schedule.progress.step == self._round.stop:
            self.trainer.should_stop = self.schedule.finished  # validation comes first, and saves
        elif received or seconds - self._saved_at > self.plan.checkpoint_seconds:
            self._save(received)

    def on_train_epoch_end(self) -> None:
        progress = self.schedule.progress
        curves = {f"train/{name}": float(value) for name, value in self.curves.compute().items()}
        row = {"step": progress.step, "epoch": progress.step / self.schedule.per_epoch, "lr": self._rate}
        row |= {"train/loss": float(self.mean_loss.compute()), **curves}
        self._stop_if(not math.isfinite(row["train/loss"]))
        self.mean_loss.reset()
        self.curves.reset()
        if self.plan.val:
            for buffer in self.network.buffers() if self.trainer.world_size > 1 else []:
                dist.broadcast(buffer, 0)  # validate the very model that will be saved
            scores = self.validate(self.plan.val)
            self.network.train()
            row |= {f"val/{name}": value for name, value in scores.items() if "/" not in name}
            value = scores[self.monitor] or 0.0
            improved = self.schedule.validated(-value if is_fraction(self.monitor) else value)
            if improved or self.schedule.optim.keep == "last":
                progress.validation = scores
            if improved and self.schedule.optim.keep == "best":
                self.best_weights = {
                    name: value.to("cpu", copy=True) for name, value in self.network.state_dict().items()
                }
        progress.seconds, received, _ = self._agree(False)
        progress.history.append(row | {"seconds": round(progress.seconds, 2)})
        self.trainer.should_stop = self.schedule.finished
        if self.trainer.is_global_zero:
            self.plan.fold.write_history(progress.history)
            self.plan.on_validation()
        # Rounds can last milliseconds, and a checkpoint of each would take longer than they do.
        due = progress.seconds - self._saved_at > min(10, self.plan.checkpoint_seconds)
        if not self.schedule.finished and (received or due):
            self._save(received)

    def _agree(self, diverged: Any) -> tuple[float, int, bool]:
        """The time, any signal and any divergence, the same on all ranks so that all decide alike."""
        facts = [time.monotonic() - self._origin, self.plan.signals.received, float(diverged)]
        if self.trainer.world_size > 1:
            shared = torch.tensor(facts, dtype=torch.float64, device=self.device)
            dist.all_reduce(shared, dist.ReduceOp.MAX)
            facts = shared.tolist()
        return facts[0], int(facts[1]), bool(facts[2])

    def _stop_if(self, diverged: bool) -> None:
        if diverged:
            raise PlantbenchError(
                f"{self.plan.fold.path}: the loss became NaN by step {self.schedule.progress.step + 1}. "
                "Lower optim.lr, or set optim.clip=1 or trainer.precision=32."
            )

    def _save(self, received: int) -> None:
        if self.trainer.is_global_zero:
            state = {
                "progress": asdict(self.schedule.progress),
                "weights": self.network.state_dict(),
                "best_weights": self.best_weights,
                "optimizer": self.trainer.optimizers[0].state_dict(),
                "scaler": self.trainer.precision_plugin.state_dict(),
            }
            torch.save(state, buffer := io.BytesIO())
            write_bytes(self.plan.fold.checkpoint, buffer.getvalue())
        self._saved_at = self.schedule.progress.seconds
        if received:
            self.trainer.strategy.barrier()
            self.plan.signals.pass_on(received)

    def _read_checkpoint(self) -> dict[str, Any] | None:
        path = self.plan.fold.checkpoint
        if not path.exists():
            return None
        try:
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():  # torch does not look at the checksums
                    raise zipfile.BadZipFile
            state = torch.load(path, map_location="cpu", weights_only=True)
        except (zipfile.BadZipFile, RuntimeError, OSError, ValueError):
            console.print(f"{path} is damaged, so this fold starts again.")
            return None
        self.network.load_state_dict(state.pop("weights"))
        self.schedule.progress, self.best_weights = Progress(**state["progress"]), state["best_weights"]
        console.print(f"Fold {self.plan.fold.number} goes on from step {self.schedule.progress.step:,}.")
        return state
