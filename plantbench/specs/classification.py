"""What species and stages share: each sample gets one class, and perhaps a probability for every class."""

from typing import Any

import numpy as np
import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.metrics.baselines import commonest_class
from plantbench.metrics.measures import values_of
from plantbench.metrics.species import class_curves
from plantbench.specs.base import TaskSpec
from plantbench.specs.cells import class_names, fractions
from plantbench.tables.sheets import Sheet
from plantbench.tables.truth import Truth, probability_columns


class ClassificationSpec(TaskSpec):
    headline = "accuracy"
    baseline_metric = "accuracy"
    monitor = "loss"
    settings: tuple[str, ...] = ("loss", "data.mixup", "data.cutmix", "data.balance_classes")

    def blind_predictions(self, training: Truth, test: Truth) -> dict[str, pd.DataFrame]:
        return {"commonest_class": commonest_class(training, test)}

    def baselines(self, training: Truth, test: Truth) -> dict[str, dict[str, float | None]]:
        blind = self.blind_predictions(training, test)
        return {name: values_of(self.measures(test, predictions)) for name, predictions in blind.items()}

    def precision_curves(self, truth: Truth, predictions: pd.DataFrame) -> dict[str, np.ndarray]:
        return class_curves(truth, predictions)

    def submission_limits(self, tests: int, classes: int) -> tuple[int, int]:
        return 1000 + 3 * tests, 250 + 10 * classes

    def submission_columns(self, classes: list[str]) -> tuple[list[str], list[str]]:
        return [], ["predicted", *probability_columns(classes)]

    def read_submission(self, sheet: Sheet, placed: pd.DataFrame, truth: Truth) -> pd.DataFrame:
        probabilities = _probabilities(sheet, truth.classes)
        if "predicted" in sheet:
            return probabilities.assign(predicted=class_names(sheet, "predicted", truth.classes))
        if probabilities.columns.empty:
            raise InputError(f"{sheet.name}: no column is named predicted, and there are no p_<class> columns.")
        return probabilities.assign(predicted=np.array(truth.classes)[probabilities.to_numpy().argmax(axis=1)])

    def sample_prediction(self, classes: list[str]) -> dict[str, Any]:
        return {"predicted": classes[0]}


def _probabilities(sheet: Sheet, classes: list[str]) -> pd.DataFrame:
    """A column for each class, or no columns if the sheet has none."""
    wanted = probability_columns(classes)
    given = [column for column in sheet.cells if column.startswith("p_")]
    if not given:
        return pd.DataFrame(index=sheet.cells.index)
    if set(given) != set(wanted):
        missing = [f"{name} is missing" for name in wanted if name not in given]
        unknown = [f"{name} is an unknown class" for name in given if name not in wanted]
        raise InputError(f"{sheet.name}: {listed(missing + unknown, 4)}. Give a p_ column for every class, or none.")
    probabilities = pd.DataFrame({column: fractions(sheet, column) for column in wanted})
    totals = probabilities.sum(axis=1)
    sheet.refuse((totals - 1).abs() > 0.02, "id", "has probabilities that do not sum to 1.")
    # A sum above 1 would lower the loss, so it is scaled back.
    return probabilities.div(totals.where(totals > 1 + 1e-4, 1), axis=0)
