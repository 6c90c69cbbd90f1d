"""wandb, on request: a run for each fold, and a summary run with the cross-validated scores."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import pandas as pd

from plantbench.errors import InputError, Interrupted
from plantbench.experiment.settings import Settings
from plantbench.files import digest
from plantbench.runs.folder import Fold, Run
from plantbench.scoring import has_labels, score_part

_LOGGED = ".wandb-logged"
_AGENT = ("WANDB_RUN_ID", "WANDB_SWEEP_ID", "WANDB_SWEEP_PARAM_PATH")


def check_wandb(settings: Settings) -> None:
    if _uses_wandb(settings) and not find_spec("wandb"):
        raise InputError("logger=wandb needs the wandb extra: pip install '.[wandb]' in plantbench's folder.")


def _uses_wandb(settings: Settings) -> bool:
    return settings.logger.name == "wandb" and not settings.trainer.get("fast_dev_run")


class Tracker:
    """The default, which sends nothing anywhere: curves are in each fold's history.csv."""

    def awaits(self, fold: Fold) -> bool:
        return False

    @contextmanager
    def following(self, fold: Fold) -> Iterator[Callable[[], None]]:
        """Yields what to call when the fold's history has grown."""
        yield lambda: None

    def summarise(self, objective: dict[str, float]) -> None:
        pass


class WandbTracker(Tracker):
    def __init__(self, settings: Settings, run: Run) -> None:
        if (settings.logger.mode or os.environ.get("WANDB_MODE")) == "offline":
            os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        self.wandb: Any = wandb
        self.settings, self.run = settings, run
        # A sweep's agent names one run. It gets the summary, which holds the objective; the folds stay out of it.
        self.agent = {name: os.environ.pop(name) for name in _AGENT if name in os.environ}

    def _start(self, kind: str, name: str, **more: Any) -> Any:
        logger, run = self.settings.logger, self.run
        arguments = {
            "id": f"{run.record['identity']}-{name}",
            "name": f"{run.name} {name}",
            "group": f"{self.settings.name}-{run.record['identity']}",
            "config": self.settings.as_config() | {"simulated": run.record["simulated"]},
            "tags": logger.tags + ["simulated"] * run.record["simulated"],
            "settings": self.wandb.Settings(silent=True, console="off"),
        }
        try:
            return self.wandb.init(
                logger.entity,
                logger.project,
                run.path,
                mode=logger.mode,
                job_type=kind,
                resume="allow",
                **arguments | more,
            )
        except self.wandb.Error as error:
            raise InputError(f"wandb: {error} Run `wandb login`, or set logger.mode=offline.") from error

    def awaits(self, fold: Fold) -> bool:
        marker = fold.path / _LOGGED
        return not marker.exists() or marker.read_text() != str(fold.predictions.exists())

    @contextmanager
    def following(self, fold: Fold) -> Iterator[Callable[[], None]]:
        tracked, logged = self._start("fold", f"fold-{fold.number}"), 0

        def catch_up(is_complete: bool = False) -> None:
            nonlocal logged
            rows = fold.history.iloc[logged : None if is_complete else -1]  # The last row may still grow.
            for row in rows.to_dict("records"):
                tracked.log({name: value for name, value in row.items() if pd.notna(value)}, int(row["step"]), True)
            logged += len(rows)

        try:
            yield catch_up
            catch_up(is_complete=True)
            tracked.summary.update(self._results(fold))
        except BaseException as error:
            if isinstance(error, Interrupted | SystemExit):
                tracked.mark_preempting()
            tracked.finish(exit_code=1)
            raise
        tracked.finish()
        (fold.path / _LOGGED).write_text(str(fold.predictions.exists()))

    def _results(self, fold: Fold) -> dict[str, Any]:
        results = {f"val/{name}": value for name, value in fold.status["validation"].items()}
        if not fold.predictions.exists():
            return results
        predictions = pd.read_parquet(fold.predictions)
        truth = self.run.truth.only(predictions["id"])
        if has_labels(truth, predictions["id"]):
            results |= {f"test/{name}": value for name, value in score_part(truth, predictions).items()}
        samples = predictions.iloc[:: 1 + len(predictions) // 50].drop(columns="time", errors="ignore")
        if "predicted" in samples:
            samples = samples.merge(truth.table[["id", "label"]], on="id")
        return results | {
            "sample_predictions": self.wandb.Table(dataframe=samples.astype(object).where(samples.notna(), None))
        }

    def summarise(self, objective: dict[str, float]) -> None:
        """The caller holds the run's lock, so of several jobs that end together only one logs."""
        scores, marker = self.run.scores, self.run.path / _LOGGED
        figures: dict[str, Any] = dict(objective)
        for name, metric in scores["metrics"].items() if self.settings.test else []:
            figures |= {f"test/{name}": metric["mean"], f"test_std/{name}": metric["std"]}
        ready = scores["complete"] if self.settings.test else all(fold.trained for fold in self.run.all_folds)
        if not self.agent and (not ready or (marker.exists() and marker.read_text() == digest(figures))):
            return
        own = {}
        if self.agent:
            settings = self.wandb.Settings(silent=True, console="off", sweep_id=self.agent.get("WANDB_SWEEP_ID"))
            own = {"id": self.agent.get("WANDB_RUN_ID"), "settings": settings}
        with self._start("summary", "summary", **own) as tracked:
            tracked.log(figures)
        marker.write_text(digest(figures))


def tracker_for(settings: Settings, run: Run) -> Tracker:
    return WandbTracker(settings, run) if _uses_wandb(settings) else Tracker()
