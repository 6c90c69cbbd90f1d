"""The table of a sweep: as figures, as text for the terminal or a paper, and as a learning curve."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from plantbench.errors import InputError
from plantbench.metrics.names import is_fraction, usual_name
from plantbench.outputs import OutputFile
from plantbench.reports.text import TextTable, as_p_value, as_range, with_spread, with_unit
from plantbench.scoring import OWN, shown
from plantbench.tables.writing import spreadsheet_csv

_FRACTION = "data.train_fraction"


@dataclass
class Results:
    """What `plantbench.table` returns.

    Attributes:
        rows: For each setting: the settings that differ, `seeds`, each `METRIC` and `METRIC_sd` over seeds as
            fractions, the `validation` objective, and for the first metric `difference`, `ci95_low`, `ci95_high`, `p`
            and `p_holm`.
        settings: The columns that name a row.
        metrics: The columns of scores.
        split: `test` or `validation`: where those scores are from.
        objective: The metric of the `validation` column.
        baseline: The number of the row that the others are compared with.
        notes: What a reader of the table should know.
    """

    rows: pd.DataFrame
    settings: list[str]
    metrics: list[str]
    split: str
    objective: str
    baseline: int
    notes: list[str]

    @property
    def best(self) -> Path:
        """The first seed's run of the row with the best validation score. Test scores have no say in this."""
        scores = self.rows["validation"]
        if scores.isna().all():
            raise InputError("These runs have no validation scores, and a test score must not choose among them.")
        if self.objective.startswith(OWN):
            raise InputError(f"It is not known whether {self.objective} is better when higher or lower. Choose a run.")
        return Path(self.rows["run"][scores.idxmax() if is_fraction(self.objective) else scores.idxmin()])

    def text_table(self) -> TextTable:
        rows = self.rows.astype(object).where(self.rows.notna(), None).to_dict("records")
        columns = {name: [row[name] for row in rows] for name in self.settings}
        columns["Seeds"] = [str(row["seeds"]) for row in rows]
        if self.split == "test" and self.rows["validation"].notna().any():
            heading = f"Validation {with_unit(self.objective)}"
            columns[heading] = [shown(self.objective, row["validation"]) for row in rows]
        for name in self.metrics:
            columns[with_unit(name)] = [
                with_spread(name, {"mean": row[name], "std": row[f"{name}_sd"]}) for row in rows
            ]
        if "difference" in self.rows and self.rows["difference"].notna().any():
            first = self.metrics[0]
            differences = [shown(first, row["difference"], "+") for row in rows]
            differences[self.baseline] = "baseline"
            intervals = [None if row["p"] is None else [row["ci95_low"], row["ci95_high"]] for row in rows]
            columns[f"Difference in {usual_name(first)}"] = differences
            columns["95% interval"] = [as_range(first, interval, "+") for interval in intervals]
            columns["p (Holm)"] = [as_p_value(row["p_holm"]) for row in rows]
        title = f"{self.split.capitalize()} scores: the mean over folds, then mean ± sd over seeds"
        cells = [list(row) for row in zip(*columns.values(), strict=True)]
        return TextTable(title, list(columns), cells, self.notes, names=len(self.settings))

    def markdown(self) -> str:
        return self.text_table().markdown()

    def latex(self) -> str:
        return self.text_table().latex()

    def csv(self) -> str:
        return spreadsheet_csv(self.rows.assign(split=self.split)).decode()

    def plot(self, path: Path) -> None:
        """Draw the first metric against the number of training samples, with a line for each other setting."""
        from plantbench.reports.plots import data_curves  # matplotlib is slow to import.

        file_type, metric = path.suffix.lower().removeprefix("."), self.metrics[0]
        if file_type not in ("png", "svg", "pdf"):
            raise InputError(f"{path}: a plot's name ends in .png, .svg or .pdf.")
        if _FRACTION not in self.settings:
            raise InputError(f"A learning curve needs runs that differ in {_FRACTION}, as in {_FRACTION}=0.1,0.3,1.")
        file = OutputFile("table", path)
        others = [name for name in self.settings if name != _FRACTION]
        points = self.rows.assign(
            samples=self.rows["training_samples"], mean=self.rows[metric], sd=self.rows[f"{metric}_sd"]
        ).sort_values("samples")
        labels = [" ".join(f"{name}={row[name]}" for name in others) for row in points.to_dict("records")]
        curves = dict(list(points.groupby(pd.Series(labels, points.index))))
        title = f"{self.split.capitalize()} score, mean ± sd over seeds"
        if self.rows["simulated"].any():
            title += " (simulated data)"
        file.write(data_curves(curves, metric, title, file_type))
