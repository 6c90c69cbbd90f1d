"""Emergence figures in words and tables."""

from typing import Any

import pandas as pd

from plantbench.errors import listed
from plantbench.phenotyping.kinetics import Lot
from plantbench.reports.text import TextTable, as_p_value

_SHOWN = {
    "final_percent": "Final %",
    "t50_emerged": "t50 of emerged",
    "t50_sown": "t50 of sown",
    "mean_time": "Mean time",
    "t90_t10": "t90 − t10",
    "speed": "Speed Σ n/t",
}


def _figure(value: Any) -> str:
    return "–" if pd.isna(value) else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _cell(lot: dict[str, Any], name: str, with_interval: bool) -> str:
    value, low, high = (lot.get(name + ending, float("nan")) for ending in ("", "_low", "_high"))
    if pd.isna(value):
        if pd.isna(high):
            return "–"
        return f"≤ {_figure(high)}" if low < 0.01 * high else f"between {_figure(low)} and {_figure(high)}"
    text = f"≥ {_figure(value)}" if lot["still_rising"] and name in ("t50_emerged", "mean_time") else _figure(value)
    if not with_interval:
        return text
    return f"{text}\n({_figure(low)} or more)" if pd.isna(high) else f"{text}\n({_figure(low)} to {_figure(high)})"


def lots_table(lots: pd.DataFrame, stage: str, unit: str, intervals: list[str] | None = None) -> TextTable:
    own, headings = lots[lots["stage"] == stage], dict(_SHOWN)
    if own["still_rising"].any() or not own["emerged"].any():
        headings["final_percent"] = "% so far"
    rows = [
        [lot["lot"], str(lot["replicates"]), f"{lot['emerged']} of {lot['sown']}"]
        + [_cell(lot, name, name in (intervals or _SHOWN)) for name in _SHOWN]
        for lot in own.to_dict("records")
    ]
    header = ["Lot", "Replicates", "Reached", *headings.values()]
    return TextTable(f"{stage}: times in {unit}, with 95% intervals", header, rows)


def tests_table(tests: pd.DataFrame) -> TextTable:
    columns = {"p_holm": "p"}
    if (tests["unit"] == "replicate").any():
        columns |= {"p_t50": "t50 alone", "p_final": "Percentage alone"}
    rows = [
        [
            test["lots"],
            f"{test['unit']}s",
            *(as_p_value(None if pd.isna(test[name]) else test[name]) for name in columns),
        ]
        for test in tests.to_dict("records")
    ]
    notes = ["Only p is corrected for the number of tests."] if len(columns) > 1 else []
    return TextTable("Do the lots differ?", ["Lots", "Compared over", *columns.values()], rows, notes, names=2)


def cautions(stage: str, lots: dict[str, Lot], has_replicates: bool, of_pots: bool) -> list[str]:
    """What these data cannot show."""
    notes = []
    single = [name for name, lot in lots.items() if len(lot.replicates) == 1]
    trays = {lots[name].replicates[0] for name in single}
    if not has_replicates:
        notes.append(
            "No trays or dishes are named, so seeds are taken as independent. If each lot had a tray or dish of its "
            "own, a difference between lots cannot be told from one between those."
        )
    elif len(single) == len(lots) and len(trays) == 1 and of_pots:
        notes.append("All pots share one tray. The intervals and tests hold for that tray, and not for a repeat.")
    elif single:
        notes.append(
            f"{listed(single)}: with one tray or dish for a lot, a difference between lots cannot be told from one "
            "between trays. Such a lot's intervals cover only chance among its seeds, and are too narrow for a repeat."
        )
    if early := [name for name, lot in lots.items() if "t50_emerged" in lot.bounds]:
        notes.append(f"{stage}: half of {listed(early)} had reached it by the first look, so t50 is only a bound.")
    if rising := [name for name, lot in lots.items() if lot.is_still_rising]:
        notes.append(
            f"{stage}: the curves of {listed(rising)} were still rising at the last look. Their percentages are not "
            "final, and their t50 of emerged may yet grow."
        )
    return notes


def method(onsets: pd.DataFrame, lots: pd.DataFrame, tests: pd.DataFrame, unit: str) -> str:
    """A paragraph for a paper."""
    sentences = [f"Emergence was analysed with plantbench. Times are in {unit}."]
    if "source" in onsets and (by_model := (onsets["source"] == "model").sum()):
        sentences.append(
            f"Of {len(onsets):,} records, one for each pot and stage, {by_model:,} came from an image classifier and "
            f"{len(onsets) - by_model:,} from a person. The intervals do not cover the classifier's mistakes."
        )
    sentences += [
        "Each onset was taken to lie anywhere between the last look without the stage and the first with it, and seeds "
        "that never reached a stage stayed among those sown.",
        "t50 is the time by which half of the emerged seedlings, or half of the sown seeds, had reached the stage, "
        "interpolated linearly. Where a count is exactly half, it is the first look with that count.",
    ]
    if (lots["replicates"] > 1).any():
        sentences.append(
            "Trays or dishes were the replicates. The 95% intervals are jackknife t intervals over replicates, widened "
            "where needed to that over seeds (1,000 resamplings, or Wilson's interval for percentages)."
        )
    else:
        sentences.append("The 95% intervals come from 1,000 resamplings of the seeds, or are Wilson's for percentages.")
    if (tests["unit"] == "replicate").any():
        blocks = ", with any trays that lots shared as blocks" if "pot" in onsets else ""
        sentences.append(
            f"Lots were compared by analyses of variance of the replicates' log t50 and percentage{blocks}, never "
            "assuming less variation than chance among seeds gives. The smaller of the two p-values was doubled."
        )
    if ((tests["unit"] == "seed") & tests["p"].notna()).any():
        sentences.append("Lots without replicates were compared by likelihood-ratio tests of log-logistic curves.")
    if tests.duplicated("stage").any():
        sentences.append("Tests of pairs were corrected by Holm's method.")
    return " ".join(sentences)
