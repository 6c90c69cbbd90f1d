"""The fold loop: whatever of a run is not done yet gets done."""

import os
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from filelock import Timeout

from plantbench.errors import Interrupted, PlantbenchError
from plantbench.experiment.checks import check_against_data
from plantbench.experiment.composition import Command
from plantbench.experiment.identity import PlannedRun
from plantbench.experiment.ranks import device_index, needs_ranks, node_rank, train_on_ranks
from plantbench.experiment.tracker import Following, Tracker
from plantbench.experiment.wandb_runs import WandbTracker, check_wandb
from plantbench.files import console, remove_unfinished
from plantbench.reports.run_page import write_own_report
from plantbench.runs.folder import Fold, Run, mean_validation

if TYPE_CHECKING:
    from plantbench.experiment.folds import FoldTraining
    from plantbench.hardware import Hardware


class Job:
    """One command's work on a run: all of its folds, or `cv.only`. torch is imported only if some are unfinished."""

    def __init__(self, command: Command, out_is_parent: bool = False) -> None:
        self.command, self.settings = command, command.settings
        self.dataset = self.settings.read_dataset()
        check_against_data(self.settings, self.dataset, command.requests)
        self.is_dev_run = bool(self.settings.trainer.get("fast_dev_run"))
        uses_wandb = self.settings.logger.name == "wandb" and not self.is_dev_run
        if uses_wandb:
            check_wandb(self.settings)
        elif "WANDB_SWEEP_ID" in os.environ:
            console.print("A wandb agent started this run, but without logger=wandb its sweep gets no scores.")
        planned = PlannedRun.of(command, self.dataset, out_is_parent)
        self.dataset = planned.dataset
        self.folds = [Fold.of(planned.path, number) for number in self._fold_numbers()]
        self._tested = self.dataset.folds_with("test") if self.settings.test else set()
        self._built: FoldTraining | None = None
        self._is_described = False
        if not planned.exists:  # A mistake in the settings must show before a folder is made.
            self._build(self.folds[0])
        self.run = planned.open()
        self.tracker = WandbTracker(self.settings, self.run, self.dataset.root) if uses_wandb else Tracker()

    def _fold_numbers(self) -> list[int]:
        if self.settings.cv.only is not None:
            return [self.settings.cv.only]
        return [0] if self.is_dev_run else list(range(self.dataset.num_folds))

    @cached_property
    def hardware(self) -> Hardware:
        from plantbench.hardware import Hardware

        trainer, index = self.settings.trainer, device_index(self.settings)
        return Hardware.choose(trainer["accelerator"], trainer["precision"], self.settings.threads, index)

    @property
    def objective(self) -> float | None:
        """The mean validation metric of the weights kept in this job's folds."""
        return mean_validation(self.folds, self.settings.objective_metric)

    def finish(self) -> Run:
        if node_rank(self.settings):  # The first node does the testing and the bookkeeping.
            for fold in self.folds:
                if not fold.trained:
                    train_on_ranks(self.settings, fold, lambda: None)
            return self.run
        self._mention_trained_folds()
        try:
            if self.settings.trainer["num_nodes"] == 1:  # Several nodes must all take the folds in the same order.
                self._finish_folds(wait=False)
            self._finish_folds(wait=True)  # Another job that holds a fold may yet fail.
        except BaseException:
            with suppress(PlantbenchError, OSError), self.run.lock():  # The first failure is the one to report.
                self.run.derive()
            raise
        with self.run.lock():
            self.run.derive()
            write_own_report(self.run, self.dataset.root)
            self.tracker.summarise(self.folds)
        return self.run

    def _mention_trained_folds(self) -> None:
        trained = sum(fold.trained for fold in self.folds)
        if not trained:
            return
        message = f"{self.run.path}: {trained} of {len(self.folds)} folds are trained already, and are kept."
        if self.settings.has_own("logger") or self.settings.logger.name == "tensorboard":
            message += " The logger gets no curves of those."
        console.print(message)

    def _finish_folds(self, wait: bool) -> None:
        """Without `wait`, folds that another job is working on are passed over."""
        for fold in self.folds:
            if self._is_pending(fold):
                with suppress(Timeout), fold.lock().acquire(blocking=wait):
                    if self._is_pending(fold):
                        self._finish_fold(fold)

    def _needs_testing(self, fold: Fold) -> bool:
        if self.is_dev_run and fold.status["status"] == "finished":
            return False
        return fold.number in self._tested and not fold.predictions.exists()

    def _is_pending(self, fold: Fold) -> bool:
        return not fold.trained or self._needs_testing(fold) or self.tracker.awaits(fold)

    def _finish_fold(self, fold: Fold) -> None:
        remove_unfinished(fold.path)
        try:
            with self.tracker.following(fold) as following:
                if not fold.trained or self._needs_testing(fold):
                    self._train_and_test(fold, following)
        except BaseException as error:
            stopped = isinstance(error, Interrupted | KeyboardInterrupt | SystemExit)
            with suppress(PlantbenchError, OSError):
                fold.record(status="stopped" if stopped else "failed", error=str(error))
            raise
        fold.record(status="finished")
        status = fold.status
        console.print(f"Fold {fold.number} finished: {status['steps']:,} steps in {status['seconds']:,.0f} s.")

    def _train_and_test(self, fold: Fold, following: Following) -> None:
        from plantbench.experiment.folds import test_fold, train_fold
        from plantbench.experiment.trainers import user_loggers

        loggers = user_loggers(self.settings, fold)
        if not fold.trained:
            fold.predictions.unlink(missing_ok=True)
            fold.record(status="training", error=None)
            training = self._built if self._built and self._built.fold == fold else self._build(fold)
            self._built = None
            if needs_ranks(self.settings):
                train_on_ranks(self.settings, fold, following.on_history)
            else:
                training.callbacks.history.on_write = following.on_history
                train_fold(training, [*loggers, *following.loggers])
        if self._needs_testing(fold):
            test_fold(self.settings, self.dataset, fold, self.hardware, loggers)

    def _build(self, fold: Fold) -> FoldTraining:
        """Build what trains a fold. The first time, also check it and say what it is."""
        from plantbench.experiment.folds import build_fold
        from plantbench.experiment.late_checks import check_training
        from plantbench.experiment.summary import summary

        self._built = build_fold(self.settings, self.dataset, fold, self.hardware)
        if not self._is_described:
            check_training(self._built, self.command.requests)
            console.print(summary(self._built))
            self._is_described = True
        return self._built
