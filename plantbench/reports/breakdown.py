"""Where a run does well and badly, and what its paper reported."""

from dataclasses import replace
from importlib.resources import files

import pandas as pd

from plantbench.reports.text import TextTable, with_spread, with_unit
from plantbench.runs.folder import Run
from plantbench.scoring import shown, tested_parts
from plantbench.specs import SPECS
from plantbench.tables.truth import Truth, among

_PUBLISHED = {
    ("oppd", "detection"): {
        "ap": "37.01 ± 2.43", "ap50": "65.53 ± 4.54", "ap75": "37.30 ± 2.64",
        "ar1": "1.97 ± 0.23", "ar10": "15.34 ± 2.15", "ar100": "44.09 ± 2.18",
    },
    ("oppd", "species"): {"accuracy": "77.06 ± 5.71", "top5_recall": "96.79 ± 1.80"},
    ("rgbd_seedlings", "stages"): {
        "smoothed_accuracy": "88.7", "smoothed_accuracy/tomato": "88.3", "smoothed_accuracy/bean": "89.7",
    },
}  # fmt: skip
_PAPERS = {"oppd": "Madsen et al. (2020)", "rgbd_seedlings": "The RGB-D paper (2025), all-species model"}


def taxa() -> pd.DataFrame:
    """The genus and family of OPPD's species, by EPPO code."""
    with (files("plantbench.reports") / "taxa.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file, index_col="eppo")


def pooled(run: Run, predictions: pd.DataFrame) -> tuple[Truth, pd.DataFrame]:
    """All test splits as one. Where several folds test one sample, as repeats do, each time counts."""
    if not predictions.drop_duplicates(["fold", "id"])["id"].duplicated().any():
        return run.truth.only(predictions["id"]), predictions
    truths, tables = list[pd.DataFrame](), list[pd.DataFrame]()
    for truth, rows in tested_parts(run.truth, run.folds, predictions):
        suffix = f" (fold {rows['fold'].iloc[0]})"
        for into, table in ((truths, truth.table), (tables, rows)):
            into.append(table.assign(**{name: table[name] + suffix for name in ("id", "pot") if name in table}))
    return replace(run.truth, table=pd.concat(truths, ignore_index=True)), pd.concat(tables, ignore_index=True)


def breakdowns(truth: Truth, predictions: pd.DataFrame) -> list[TextTable]:
    spec = SPECS[truth.task]
    samples = spec.with_breakdown_columns(truth.samples.copy())
    if "species" in samples:
        for rank, names in taxa().items():
            samples[rank] = samples.get(rank, samples["species"].map(names))
    tables = []
    for column in ("plant_size", "growth_condition", "family", "genus", "species"):
        if column not in samples or samples[column].nunique() < 2:
            continue
        rows = []
        for value, ids in samples.groupby(column, observed=True)["id"]:
            score = spec.measures(truth.only(ids), predictions[among(predictions["id"], ids)])[spec.headline](None)
            rows.append([str(value), f"{len(ids):,}", shown(spec.headline, score)])
        tables.append(TextTable(f"By {column.replace('_', ' ')}", ["", "Samples", with_unit(spec.headline)], rows))
    return tables


def published(run: Run) -> list[TextTable]:
    """The paper's own figures, if the run's data is that paper's."""
    table, dataset = run.truth.table, run.config["data"].get("published")
    in_oppd_layout = {"tray", "trial", "species"} <= set(table) and run.record["format"] in ("oppd", "supervisely")
    if in_oppd_layout and (table["width"] == 4096).all() and table["species"].dropna().isin(taxa().index).all():
        dataset = "oppd"
    if run.record["simulated"] or (dataset, run.task) not in _PUBLISHED:
        return []
    ours = run.scores["metrics"]
    rows = [
        [with_unit(name), theirs, with_spread(name, ours[name]) if name in ours else "–"]
        for name, theirs in _PUBLISHED[dataset, run.task].items()
    ]
    note = "The paper's figures are its authors', on their own folds of the full dataset. They were not measured here."
    return [TextTable("Beside the paper", ["", _PAPERS[dataset], "This run"], rows, [note])]
