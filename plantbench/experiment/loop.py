"""The fold loop: whatever of a run is not done yet gets done."""

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from filelock import Timeout

from plantbench.errors import InputError, Interrupted, PlantbenchError, listed
from plantbench.experiment.ranks import needs_ranks, node_rank, train_on_ranks
from plantbench.experiment.settings import Settings
from plantbench.experiment.study import Study
from plantbench.experiment.tracking import tracker_for
from plantbench.files import console, remove_unfinished
from plantbench.reports.run_page import report
from plantbench.runs.folder import Fold, Run
from plantbench.specs import SPECS
from plantbench.tables.writing import write_parquet

if TYPE_CHECKING:
    from plantbench.experiment.inputs import Inputs
    from plantbench.tasks.hardware import Hardware


def objective_of(settings: Settings) -> str:
    name = (settings.objective or SPECS[settings.task].headline).removeprefix("val/")
    if name.split("/")[0] not in (known := SPECS[settings.task].metrics):
        raise InputError(f"objective={settings.objective} must be a validation metric: one of {listed(known, 20)}.")
    return name


class Job:
    """One command's work on a run: all of its folds, or `cv.only`. torch is imported only if some are unfinished."""

    def __init__(self, settings: Settings, overrides: list[str], out_is_parent: bool = False) -> None:
        self.settings, self.metric, self.study = settings, objective_of(settings), Study.of(settings)
        parts = self.study.folds.drop_duplicates(["fold", "part"])
        self.tested = set(parts["fold"][parts["part"] == "test"]) if settings.test else set()
        if not (parts["part"] == "val").any():
            for what, needed in (
                ("objective", settings.objective),
                ("optim's plateau rule", settings.optim.schedule == "plateau"),
            ):
                if needed:
                    raise InputError(f"{what} needs a validation part. Set cv.val_fraction=0.1, or choose another.")
        self.run = self.study.open_run(overrides, out_is_parent)
        self.folds = self.run.all_folds if settings.cv.only is None else [self.run.fold(settings.cv.only)]
        self.tracker = tracker_for(settings, self.run)

    @cached_property
    def inputs(self) -> "Inputs":
        from plantbench.experiment.inputs import Inputs

        return Inputs(self.study)

    @cached_property
    def hardware(self) -> "Hardware":
        from plantbench.tasks.hardware import Hardware

        return Hardware.choose(
            self.settings.trainer["accelerator"], self.settings.trainer["precision"], self.settings.threads
        )

    @property
    def objective(self) -> float | None:
        """The mean validation metric of the weights kept in this job's folds."""
        values = [fold.status.get("validation", {}).get(self.metric) for fold in self.folds]
        known = [value for value in values if value is not None]
        return float(np.mean(known)) if known else None

    def finish(self) -> Run:
        if node_rank(self.settings):  # the first node does the bookkeeping
            for fold in self.folds:
                if not fold.trained:
                    train_on_ranks(self.settings, fold, lambda: None)
            return self.run
        try:
            # First the folds that no other job is at, then wait for the rest: that job may yet fail.
            for patience in (0, -1) if self.settings.trainer["num_nodes"] == 1 else (-1,):
                for fold in filter(self._is_pending, self.folds):
                    with suppress(Timeout), fold.lock().acquire(patience):
                        if self._is_pending(fold):
                            self._finish_fold(fold)
        except BaseException:
            with suppress(PlantbenchError, OSError), self.run.lock():  # the first failure is the one to report
                self.run.derive()
            raise
        with self.run.lock():
            self.run.derive()
            report([self.run], self.run.path / "report.html", self.study.root)
            self.tracker.summarise({} if self.objective is None else {f"val/{self.metric}": self.objective})
        return self.run

    def _lacks_predictions(self, fold: Fold) -> bool:
        return fold.number in self.tested and not fold.predictions.exists()

    def _is_pending(self, fold: Fold) -> bool:
        return not fold.trained or self._lacks_predictions(fold) or self.tracker.awaits(fold)

    def _finish_fold(self, fold: Fold) -> None:
        remove_unfinished(fold.path)
        try:
            with self.tracker.following(fold) as catch_up:
                if not fold.trained:
                    fold.predictions.unlink(missing_ok=True)
                    fold.record(status="training", error=None)
                    if needs_ranks(self.settings):
                        train_on_ranks(self.settings, fold, catch_up)
                    else:
                        from plantbench.experiment.training import train_fold

                        train_fold(self.inputs, fold, self.hardware, catch_up)
                if self._lacks_predictions(fold):
                    self._test(fold)
        except BaseException as error:
            stopped = isinstance(error, Interrupted | KeyboardInterrupt | SystemExit)
            with suppress(PlantbenchError, OSError):
                fold.record(status="stopped" if stopped else "failed", error=str(error))
            raise
        fold.record(status="finished")
        status = fold.status
        console.print(f"Fold {fold.number} finished: {status['steps']:,} steps in {status['seconds']:,.0f} s.")

    def _test(self, fold: Fold) -> None:
        """From the stored model, so that the scores are those of the very file that `predict` opens."""
        from plantbench.experiment.networks import load_predictor

        predictor = load_predictor(fold.model, self.hardware)
        part = self.inputs.part(self.inputs.truth(fold.number, "test"), self.inputs.items(predictor))
        table = part.predict(predictor)
        table.insert(0, "fold", fold.number)
        write_parquet(fold.predictions, table)
