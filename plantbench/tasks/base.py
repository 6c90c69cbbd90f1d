"""What the LightningModules of all tasks have in common: the optimiser, and scoring a split with the one scorer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Literal

import pandas as pd
import torch
import torch.distributed as dist
from lightning import LightningModule
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from plantbench.batches import ClassificationBatch, SceneBatch
from plantbench.datamodules import PlantDataModule
from plantbench.errors import InputError, listed
from plantbench.metrics.names import is_fraction
from plantbench.models.backbones import backbone_parameters
from plantbench.models.calling import channels_last
from plantbench.optim import ConstantSchedule, PlateauSchedule
from plantbench.predictors import PREDICTORS, Predictor
from plantbench.scoring import OWN, has_labels, own_score, score_part
from plantbench.specs import TaskSpec
from plantbench.tables.truth import Truth

EvaluationBatch = ClassificationBatch | SceneBatch
OwnMetric = Callable[[pd.DataFrame, pd.DataFrame], float]


class PlantTask(LightningModule, ABC):
    """Trains a network on a `PlantDataModule`.

    It logs `train/loss` and `lr` at each step, and every metric of its task as `val/NAME` or `test/NAME`.

    Args:
        network: The `nn.Module` to train.
        optimizer: Called with the parameter groups, for example `functools.partial(torch.optim.AdamW, lr=3e-4)`.
        scheduler: Called with the optimiser, or None for a constant learning rate. The default halves the learning
            rate after ten validations without improvement. Plateau schedulers are stepped after each validation.
        scheduler_interval: Whether a scheduler from outside plantbench advances each `epoch` or each `step`.
        backbone_lr_share: The factor on the learning rate for the network's backbone.
        metrics: Your own metrics by name, which are logged as `val/own/NAME` and `test/own/NAME`. Each is called with
            the split's table of labels and its predictions table, and returns a number.
        compile: Whether training runs through `torch.compile`. Validation and prediction never do.

    Attributes:
        log_every_step: If False, values are logged only at the steps that loggers record. That saves about a
            millisecond a step, but a callback that reads them at other steps gets old ones.
        curves: The learning rate and the `train/` values of the latest batch.
        predictions: The predictions table of the latest validation, test or prediction.
        scores: The metrics of the latest validation or test. One that is undefined is None.
        calibration: What was fitted on the validation split besides the weights. It is saved in checkpoints.
    """

    spec: ClassVar[TaskSpec]

    def __init__(
        self,
        network: nn.Module,
        *,
        optimizer: Callable[[Any], Optimizer] = torch.optim.Adam,
        scheduler: Callable[[Optimizer], LRScheduler] | None = PlateauSchedule,
        scheduler_interval: Literal["epoch", "step"] = "epoch",
        backbone_lr_share: float = 1.0,
        metrics: Mapping[str, OwnMetric] | None = None,
        compile: bool = False,
    ) -> None:
        super().__init__()
        self.network = channels_last(network)
        self.make_optimizer, self.make_scheduler = optimizer, scheduler
        self.scheduler_interval, self.backbone_lr_share = scheduler_interval, backbone_lr_share
        self.own_metrics, self.is_compiled = dict(metrics or {}), compile
        if compile:
            self.part_to_compile().compile()
        self.log_every_step = True
        self.curves: dict[str, torch.Tensor] = {}
        self.predictions = pd.DataFrame()
        self.scores: dict[str, float | None] = {}
        self.calibration: dict[str, float] = {}
        self._trained_classes: list[str] | None = None
        self._outputs: dict[int, Any] = {}  # by the sample's row in its split

    @abstractmethod
    def training_values(self, batch: Any) -> dict[str, torch.Tensor]:
        """The `loss` of one training batch, and any other values to log as `train/NAME`."""

    def part_to_compile(self) -> nn.Module:
        return self.network

    def predictor_settings(self) -> dict[str, Any]:
        """The task's own arguments for its predictor."""
        return self.calibration

    def calibrate_as(self, predictor: Any) -> None:
        """Take `calibration` from a stored model's predictor."""

    def calibrated(self, truth: Truth, predictions: pd.DataFrame) -> pd.DataFrame:
        """Fit `calibration` to validation predictions, and return those as they are with it."""
        return predictions

    def predictor(self, data: PlantDataModule) -> Predictor:
        """The network as it is now, with the classes and preprocessing of `data`."""
        if self._trained_classes not in (None, data.known_classes):
            raise InputError(
                f"This network was trained on the classes {listed(self._trained_classes or [])}, but the datamodule's "
                f"training split has {listed(data.known_classes)}. Use the datamodule that it was trained with."
            )
        settings = data.predictor_settings | self.predictor_settings()
        return PREDICTORS[self.spec.name](self.network, data.source, data.classes, data.known_classes, **settings)

    @property
    def data(self) -> PlantDataModule:
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, PlantDataModule) or data.spec.name != self.spec.name:
            raise InputError(
                f"{type(self).__name__} needs the {self.spec.name} datamodule of plantbench.datamodules, or a "
                "subclass of it: trainer.fit(task, datamodule)."
            )
        return data

    def forward(self, *inputs: Any) -> Any:
        return self.network(*inputs)

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self._trained_classes = self.data.known_classes
        if self.data.needs_float32(self.network) and "16" in str(self.trainer.precision):
            raise InputError("This network would get its input in 16 bits, which is too coarse. Use precision=32.")

    def training_step(self, batch: Any, batch_idx: int) -> torch.Tensor:
        values = self.training_values(batch)
        learning_rate = self.trainer.optimizers[0].param_groups[-1]["lr"]
        self.curves = {"lr": torch.as_tensor(learning_rate, dtype=torch.float64)}
        self.curves |= {f"train/{name}": value.detach() for name, value in values.items()}
        if self.log_every_step:
            self._log_curves()
        return values["loss"] * self.data.loss_weight

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        every = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        if not self.log_every_step and every and (self.global_step % every == 0 or self.trainer.should_stop):
            self._log_curves()

    def _log_curves(self) -> None:
        # Showing a value makes a GPU wait for it, so that is only asked for when there is a bar.
        has_bar = self.trainer.progress_bar_callback is not None
        for name, value in self.curves.items():
            self.log(name, value, prog_bar=has_bar and name == "train/loss")

    def validation_step(self, batch: EvaluationBatch, batch_idx: int) -> Any:
        return self.predict_step(batch, batch_idx)

    def test_step(self, batch: EvaluationBatch, batch_idx: int) -> Any:
        return self.predict_step(batch, batch_idx)

    def predict_step(self, batch: EvaluationBatch, batch_idx: int) -> list[Any]:
        """Returns the predictor's output for each sample, and keeps it for the table at the end of the epoch."""
        if batch_idx == 0:
            self._outputs = {}
        with self.uncompiled():
            outputs = self.predictor(self.data).predict_batch(batch)
        self._outputs.update(zip(batch.rows.tolist(), outputs, strict=True))
        return outputs

    def uncompiled(self) -> AbstractContextManager[Any]:
        """Each new shape would be compiled anew, and scores must be those of the stored, uncompiled model."""
        return torch.compiler.set_stance("force_eager") if self.is_compiled else nullcontext()

    def on_validation_epoch_end(self) -> None:
        truth = self._gather_predictions("val")
        if self.trainer.sanity_checking:
            return
        self.predictions = self.calibrated(truth, self.predictions)
        self._score("val", truth)
        if self.trainer.state.fn == "fit":
            self._step_plateau_scheduler()

    def on_test_epoch_end(self) -> None:
        truth = self._gather_predictions("test")
        self.scores = {}
        if has_labels(truth, truth.samples["id"]):  # A hidden benchmark has none.
            self._score("test", truth)

    def on_predict_epoch_end(self) -> None:
        self._gather_predictions("test")

    def _gather_predictions(self, split: str) -> Truth:
        """Set `predictions` from the outputs of all devices, and return the truth of the samples that were seen."""
        outputs, self._outputs = self._outputs, {}
        if self.trainer.world_size > 1:
            by_rank: list[Any] = [None] * self.trainer.world_size
            dist.all_gather_object(by_rank, outputs)
            outputs = {row: output for own in by_rank for row, output in own.items()}
        rows = sorted(outputs)
        samples = self.data.splits[split].samples.iloc[rows]
        self.predictions = self.predictor(self.data).table(samples, [outputs[row] for row in rows])
        return self.data.splits[split].only(samples["id"])

    def _score(self, split: str, truth: Truth) -> None:
        self.scores = score_part(truth, self.predictions)
        for name, metric in self.own_metrics.items():
            self.scores[OWN + name] = own_score(self.as_table_metric(metric), name, truth, self.predictions)
        self.log_exactly({f"{split}/{name}": value for name, value in self.scores.items()})

    def as_table_metric(self, metric: Any) -> OwnMetric:
        """One of `metrics`, as a function of the two tables."""
        return metric

    def log_exactly(self, values: Mapping[str, float | None]) -> None:
        """Log values on which all devices agree, without rounding them to float32. Undefined ones are left out."""
        several_devices = self.trainer.world_size > 1
        device = self.device if several_devices else "cpu"
        for name, value in values.items():
            if value is not None:
                exact = torch.tensor(value, dtype=torch.float64, device=device)
                self.log(name, exact, prog_bar=name == f"val/{self.spec.headline}", sync_dist=several_devices)

    @property
    def validation_error(self) -> float:
        """The monitored metric of the latest validation, turned so that lower is better."""
        value = self.scores[self.spec.monitor] or 0.0
        return 1 - value if is_fraction(self.spec.monitor) else value

    def configure_optimizers(self) -> Any:
        optimizer = self.make_optimizer(self._parameter_groups())
        for group in optimizer.param_groups:
            if group.get("name", "").startswith("backbone"):
                group["lr"] *= self.backbone_lr_share
        if self.make_scheduler is None:
            return {"optimizer": optimizer}
        scheduler = self.make_scheduler(optimizer)
        interval = "step" if isinstance(scheduler, ConstantSchedule) else self.scheduler_interval
        config = {"scheduler": scheduler, "interval": interval, "reduce_on_plateau": False}
        return {"optimizer": optimizer, "lr_scheduler": config}

    def _parameter_groups(self) -> list[dict[str, Any]]:
        trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        if self.backbone_lr_share == 1:
            return [{"params": trainable}]
        in_backbone = set(backbone_parameters(self.network))
        groups = [
            {"name": "backbone", "params": [parameter for parameter in trainable if parameter in in_backbone]},
            {"name": "head", "params": [parameter for parameter in trainable if parameter not in in_backbone]},
        ]
        return [group for group in groups if group["params"]]

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def _step_plateau_scheduler(self) -> None:
        """Lightning would do this after writing its checkpoints, and a resumed run would then miss one step."""
        scheduler = self.lr_schedulers()
        if isinstance(scheduler, PlateauSchedule):
            scheduler.validated(self.validation_error)
        elif isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step(self.validation_error if scheduler.mode == "min" else 1 - self.validation_error)

    def configure_gradient_clipping(
        self, optimizer: Optimizer, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        if not gradient_clip_val:
            return
        if self.trainer.precision == "16-mixed":
            self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)
        # Lightning refuses to clip for a fused optimiser under bfloat16 too, although no gradients are scaled there.
        elif gradient_clip_algorithm == "value":
            nn.utils.clip_grad_value_(self.parameters(), gradient_clip_val)
        else:
            foreach = self.device.type in ("cpu", "cuda")
            nn.utils.clip_grad_norm_(self.parameters(), gradient_clip_val, foreach=foreach)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["calibration"], checkpoint["classes"] = self.calibration, self._trained_classes

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.calibration, self._trained_classes = checkpoint["calibration"], checkpoint["classes"]
