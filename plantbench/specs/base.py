"""The questions that the rest of plantbench may ask about a task."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plantbench.metrics.measures import Measure
from plantbench.tables.dataset import Dataset, Reading
from plantbench.tables.sheets import Sheet
from plantbench.tables.truth import Truth

_FAULTS_SHOWN = 5


@dataclass
class Sampling(Reading):
    """The `data.*` settings that decide what the samples are."""

    group: str | None = None
    classes: str = "one"
    skip_faulty: bool = False


class TaskSpec(ABC):
    """One task, as seen by splitting, scoring, reports and benchmarks."""

    name: str
    #: The metrics of a whole split. Those of one class or size have its name after a slash.
    metrics: tuple[str, ...]
    #: Those of them that a table of many runs has room for, beginning with the headline.
    main_metrics: tuple[str, ...]
    #: The metric that ranks runs by default.
    headline: str
    #: The metric on which a model is held against the predictors that see no image.
    baseline_metric: str
    #: The validation metric behind the plateau rule, early stopping and the choice of weights.
    monitor: str
    #: The settings that this task uses and that some other task does not.
    settings: tuple[str, ...]
    #: The sections of `plantbench.reports.mistakes` that its report shows.
    report_sections: tuple[str, ...]
    #: What `predict` counts, as a column heading.
    counted_unit: str
    #: Whether a prediction is any number of boxes, rather than one row for each sample.
    predicts_boxes = False
    #: The column whose values get random names in a hidden benchmark.
    anonymous_column = "id"
    #: What the test rows of a hidden benchmark still show, besides their files.
    public_columns: tuple[str, ...] = ()

    def truth(self, dataset: Dataset, settings: Sampling, cache: Path | None = None) -> Truth:
        """The dataset's samples for this task, with their labels and groups."""
        if not settings.skip_faulty:
            dataset.refuse_errors()
        notes = []
        for what, found in (("fault(s)", dataset.errors), ("note(s)", dataset.notes)):
            notes += [f"{'Left out: ' if fault.severity == 'error' else ''}{fault}" for fault in found[:_FAULTS_SHOWN]]
            if len(found) > _FAULTS_SHOWN:
                notes.append(f"{len(found) - _FAULTS_SHOWN:,} more {what}; `plantbench inspect` lists all.")
        table, classes = self.samples(dataset, settings, notes, cache)
        return Truth(self.name, table.sort_values("id", kind="stable", ignore_index=True), classes, notes)

    @abstractmethod
    def samples(
        self, dataset: Dataset, settings: Sampling, notes: list[str], cache: Path | None
    ) -> tuple[pd.DataFrame, list[str]]:
        """The table and the classes of the truth. Anything that the user should know is added to `notes`."""

    def check_trainable(self, truth: Truth, root: Path) -> None:  # noqa: B027 (most tasks have nothing to check)
        """Refuse a truth that a model can be scored on, but not trained on."""

    def samples_to_predict(self, dataset: Dataset, truth: Truth) -> pd.DataFrame:
        """The samples that a model must see in order to predict those of `truth`."""
        return truth.samples

    def strata(self, table: pd.DataFrame) -> pd.Series:
        """For each row of the truth, the value that every split should get its share of."""
        return table["species"] if "species" in table else table["label"]

    @abstractmethod
    def measures(self, truth: Truth, predictions: pd.DataFrame, reference: bool = False) -> dict[str, Measure]:
        """Every metric of these predictions. With `reference`, a slower, standard library is used if there is one."""

    @abstractmethod
    def baselines(self, training: Truth, test: Truth) -> dict[str, dict[str, float | None]]:
        """The test scores of predictors that are fitted on the training labels, and never see an image."""

    def tallies(self, truth: Truth, predictions: pd.DataFrame, reference: bool = False) -> dict[str, pd.DataFrame]:
        """Tables of counts that go into scores.json, added up over the folds."""
        return {}

    @abstractmethod
    def detailed_metrics(self, truth: Truth) -> list[str]:
        """The metrics of single classes or sizes that a sweep can optimise."""

    @abstractmethod
    def precision_curves(self, truth: Truth, predictions: pd.DataFrame) -> dict[str, np.ndarray]:
        """For each class that occurs, its precision at each of `RECALLS`."""

    def objective_metric(self, objective: str | None) -> str:
        """The metric that the `objective` setting stands for."""
        return (objective or self.headline).removeprefix("val/")

    def with_breakdown_columns(self, samples: pd.DataFrame) -> pd.DataFrame:
        """The samples, with any further column by which a report should break the score down."""
        return samples

    @abstractmethod
    def submission_limits(self, tests: int, classes: int) -> tuple[int, int]:
        """The most rows that a submission may have, and the most bytes in a row."""

    @abstractmethod
    def submission_columns(self, classes: list[str]) -> tuple[list[str], list[str]]:
        """The required and the optional columns of a submission, besides `id` and `fold`."""

    @abstractmethod
    def read_submission(self, sheet: Sheet, placed: pd.DataFrame, truth: Truth) -> pd.DataFrame:
        """Those columns, checked. `placed` has each row's `fold` and `id`. No label of `truth` may be looked at."""

    @abstractmethod
    def sample_prediction(self, classes: list[str]) -> dict[str, Any]:
        """The cells of one valid row of a submission."""

    def anonymous_names(self, samples: pd.DataFrame, tokens: pd.Series) -> pd.DataFrame:
        """The columns that name each sample in a hidden benchmark, given a random token for its `anonymous_column`."""
        return pd.DataFrame({"id": tokens})

    def is_cut_out(self, samples: pd.DataFrame) -> bool:
        """Whether each of the samples is only a part of its photograph."""
        return "xmin" in samples and not self.predicts_boxes

    def sample_pixels(self, pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
        """The part of a photograph that makes up the sample with this box."""
        return pixels
