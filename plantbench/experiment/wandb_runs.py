"""wandb, on request: a run for each fold, and a summary run with the cross-validated scores."""

import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Number
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from plantbench.errors import InputError, Interrupted
from plantbench.experiment.settings import Settings
from plantbench.experiment.tracker import Following, Tracker
from plantbench.files import digest, write_json
from plantbench.runs.folder import Fold, Run
from plantbench.runs.variants import variant_key

_AGENT_VARIABLES = ("WANDB_RUN_ID", "WANDB_SWEEP_ID", "WANDB_SWEEP_PARAM_PATH")


def check_wandb(settings: Settings) -> None:
    """Import wandb, and have it check the `logger.*` settings."""
    logger = settings.logger
    if (logger.mode or os.environ.get("WANDB_MODE")) == "offline":
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    try:
        import wandb
    except ImportError as error:
        raise InputError("logger=wandb needs its extra: pip install '.[wandb]' in plantbench's folder.") from error
    try:
        wandb.Settings(project=logger.project, entity=logger.entity, run_tags=tuple(logger.tags))
    except (ValueError, wandb.Error) as error:
        raise InputError(f"wandb does not accept logger.project, logger.entity or logger.tags: {error}") from error


class _Sent:
    """What one destination already has of a fold or of a summary, kept in a file in that folder.

    wandb never accepts the id of a deleted run again. Ids are therefore random, and go when the folder goes.
    """

    def __init__(self, folder: Path, destination: str) -> None:
        self.path, self.destination = folder / ".wandb.json", destination
        self.facts: dict[str, Any] = self._read().get(destination, {})

    def _read(self) -> dict[str, Any]:
        return json.loads(self.path.read_bytes()) if self.path.exists() else {}

    def update(self, **facts: Any) -> None:
        self.facts |= facts
        write_json(self.path, self._read() | {self.destination: self.facts})


class WandbTracker(Tracker):
    def __init__(self, settings: Settings, run: Run, root: Path) -> None:
        import wandb

        self.wandb: Any = wandb
        self.settings, self.run, self.root = settings, run, root
        # A sweep's agent names one run. That gets the summary, with the objective. While wandb sees these variables
        # it gives every run the agent's id, so they are taken out of its sight.
        self.agent = {name: os.environ.pop(name) for name in _AGENT_VARIABLES if name in os.environ}
        logger = settings.logger
        self.entity, self.project = logger.entity or os.environ.get("WANDB_ENTITY"), logger.project or "plantbench"
        if "WANDB_SWEEP_ID" in self.agent:  # A sweep sees only the runs of its own project.
            self.entity = os.environ.get("WANDB_ENTITY", self.entity)
            self.project = os.environ.get("WANDB_PROJECT", self.project)
        mode = logger.mode or os.environ.get("WANDB_MODE") or "online"
        self.destination = f"{run.record['identity']} in {self.entity or ''}/{self.project}, {mode}"

    def _start(self, name: str, sent: _Sent) -> Any:
        """Continue the wandb run that `sent` knows of. If there is none, or it was deleted, start a new one."""
        try:
            if "id" in sent.facts:
                try:
                    return self._init(name, sent.facts["id"])
                except self.wandb.Error:
                    pass
            tracked = self._init(name, f"{self.run.record['identity']}-{name}-{secrets.token_hex(3)}")
        except self.wandb.Error as error:
            raise InputError(f"wandb: {error} Run `wandb login`, or set logger.mode=offline.") from error
        sent.facts = {}
        sent.update(id=tracked.id)
        return tracked

    def _init(self, name: str, id: str | None, sweep_id: str | None = None, swept: dict[str, Any] | None = None) -> Any:
        record, logger = self.run.record, self.settings.logger
        return self.wandb.init(
            entity=self.entity,
            project=self.project,
            dir=self.run.path,
            id=id,
            name=f"{self.run.name} {name}",
            group=f"{self.settings.name}-{variant_key(record)[:10]}",
            job_type=name.partition("-")[0],
            config=self.settings.as_config() | {"simulated": record["simulated"]} | (swept or {}),
            tags=[*logger.tags, "simulated"] if record["simulated"] else logger.tags,
            mode=logger.mode,
            resume="allow",
            reinit="create_new",  # A wandb run of the caller's own stays as it is.
            settings=self.wandb.Settings(silent=True, console="off", sweep_id=sweep_id),
        )

    def _contents(self, fold: Fold) -> list[Any]:
        """All that decides what a finished fold's wandb run holds."""
        return [fold.predictions.exists(), self.settings.logger.images, self.settings.logger.model]

    def awaits(self, fold: Fold) -> bool:
        return _Sent(fold.path, self.destination).facts.get("contents") != self._contents(fold)

    @contextmanager
    def following(self, fold: Fold) -> Iterator[Following]:
        from plantbench.experiment.wandb_results import fold_results, model_artifact

        sent = _Sent(fold.path, self.destination)
        tracked = self._start(f"fold-{fold.number}", sent)
        # Curves are drawn against our step. wandb's own must always rise, so it would drop rows after a resume.
        tracked.define_metric("*", step_metric="step")

        def send_history(is_complete: bool = False) -> None:
            rows = fold.history if is_complete else fold.history.iloc[:-1]  # The last row may still grow.
            new = [row for row in rows.to_dict("records") if row["step"] > sent.facts.get("step", -1)]
            for row in new:
                tracked.log({name: value for name, value in row.items() if pd.notna(value)})
            if new:
                sent.update(step=int(new[-1]["step"]))

        try:
            yield Following(send_history, [] if fold.trained else [_media_logger(tracked)])
            send_history(is_complete=True)
            results = fold_results(self.run, fold, self.root, self.settings.logger.images)
            scores = {name: value for name, value in results.items() if name.startswith(("val/", "test/"))}
            if media := {name: value for name, value in results.items() if name not in scores}:
                tracked.log(media)
            tracked.summary.update(scores)
            if self.settings.logger.model:
                tracked.log_artifact(model_artifact(self.run, fold))
        except BaseException as error:
            if isinstance(error, Interrupted | SystemExit):
                tracked.mark_preempting()
            tracked.finish(exit_code=1)
            raise
        tracked.finish()
        sent.update(contents=self._contents(fold))

    def summarise(self, folds: list[Fold]) -> None:
        """The caller holds the run's lock, so of several jobs that end together only one sends the summary."""
        scores, sent = self.run.scores, _Sent(self.run.path, self.destination)
        is_ready = scores["complete"] if self.settings.test else all(fold.trained for fold in self.run.all_folds)
        validations = pd.DataFrame([fold.status["validation"] for fold in (self.run.all_folds if is_ready else folds)])
        figures = validations.astype(float).mean().dropna().add_prefix("val/").to_dict()
        if self.settings.test:
            for name, metric in scores["metrics"].items():
                figures |= {f"test/{name}": metric["mean"], f"test_std/{name}": metric["std"]}
        if self.agent:
            with self._agents_run() as tracked:
                tracked.log(figures)
        elif is_ready and sent.facts.get("figures") != digest(figures):
            with self._start("summary", sent) as tracked:
                tracked.log(figures)
            sent.update(figures=digest(figures))

    def _agents_run(self) -> Any:
        swept = {}
        if path := self.agent.get("WANDB_SWEEP_PARAM_PATH"):
            entries = yaml.safe_load(Path(path).read_bytes())
            swept = {key: entry["value"] for key, entry in entries.items() if key != "wandb_version"}
        try:
            return self._init("summary", self.agent.get("WANDB_RUN_ID"), self.agent.get("WANDB_SWEEP_ID"), swept)
        except self.wandb.Error as error:
            raise InputError(f"wandb: {error} The sweep did not get this run's scores.") from error


def _media_logger(tracked: Any) -> Any:
    """What a callback finds as `trainer.logger`, to call `log_image` and the like."""
    from lightning.pytorch.loggers import WandbLogger

    class MediaLogger(WandbLogger):
        def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
            """Numbers reach wandb through history.csv, which also serves several devices and finished folds."""
            if media := {name: value for name, value in metrics.items() if not isinstance(value, Number)}:
                tracked.log(media)

    return MediaLogger(save_dir=tracked.settings.root_dir, experiment=tracked)
