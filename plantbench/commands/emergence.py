"""`plantbench kinetics`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.formats import SIMULATED_RESULTS, is_simulated
from plantbench.formats.onsets import read_onsets
from plantbench.phenotyping.kinetics import between_lots, fit_censored, indices
from plantbench.reports.kinetics_page import write_kinetics_page
from plantbench.reports.text import SIMULATED
from plantbench.tables.writing import write_csv, write_xlsx


@dataclass
class Kinetics:
    """`onsets` has each pot's interval for each stage, `lots` each lot's figures, `tests` the tests between lots."""

    onsets: pd.DataFrame
    lots: pd.DataFrame
    tests: pd.DataFrame
    unit: str
    notes: list[str]


def kinetics(
    table: Path | str,
    samples: Path | str | None = None,
    out: Path | str | None = None,
    stages: list[str] | None = None,
    seeds: int | None = None,
    until: str | None = None,
) -> Kinetics:
    """Emergence figures by lot.

    Args:
        table: Predicted or labelled stages, onset times, or counts.
        samples: A sheet of `pot`, `lot` and `sown`, the sowing time.
        out: The folder for CSV files, a workbook and a page.
        stages: The stage names in order.
        seeds: For counts, the seeds sown in each lot.
        until: For onset times, when the pots were last seen.
    """
    read = read_onsets(Path(table), Path(samples) if samples else None, stages, seeds, until)
    of_pots, folder = "pot" in read.table, Path(table).parent
    simulated = is_simulated(folder) or (folder / SIMULATED_RESULTS).exists()
    counts, fits, lots, tests = {}, {}, [], []
    for stage, rows in read.table.groupby("stage", sort=False):
        counts[stage] = {
            lot: own.groupby(["start", "end"], as_index=False)["count"].sum() for lot, own in rows.groupby("lot")
        }
        fits[stage] = {lot: fit for lot, own in counts[stage].items() if (fit := fit_censored(own))}
        lots += [
            {"stage": stage, "lot": lot, **indices(own, fits[stage].get(lot), of_pots)}
            for lot, own in counts[stage].items()
        ]
        tests += [{"stage": stage, **test} for test in between_lots(counts[stage], fits[stage])]
    onsets = read.table.filter(["pot", "lot", "stage", "start", "end", *["count"] * (not of_pots)]).replace(
        np.inf, np.nan
    )
    result = Kinetics(
        onsets,
        pd.DataFrame(lots).assign(**{"simulated": True} if simulated else {}),
        pd.DataFrame(tests, columns=["stage", "lots", "chi2", "df", "p", "p_holm"]),
        "hours from sowing" if of_pots else "the table's own unit",
        [SIMULATED] * simulated + read.notes,
    )
    if out:
        tables = {"lots": result.lots, "tests": result.tests, "intervals": result.onsets}
        for name, rows in tables.items():
            write_csv(Path(out) / f"{name}.csv", rows)
        notes = pd.DataFrame({"note": [f"Times are in {result.unit}.", *result.notes]})
        write_xlsx(Path(out) / "kinetics.xlsx", tables | {"notes": notes})
        write_kinetics_page(
            Path(out) / "kinetics.html", counts, fits, result.lots, result.tests, result.unit, result.notes
        )
    return result
