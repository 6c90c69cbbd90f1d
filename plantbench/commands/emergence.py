"""`plantbench kinetics`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats import SIMULATED_RESULTS, is_simulated
from plantbench.formats.counts import CountOptions, Onsets, read_counts
from plantbench.formats.onsets import read_onsets, read_pots_sheet
from plantbench.outputs import Outputs
from plantbench.phenotyping.kinetics import between_lots, fit_censored, indices
from plantbench.reports.kinetics_page import kinetics_page
from plantbench.reports.text import SIMULATED
from plantbench.tables.columns import ChosenColumns, in_natural_order
from plantbench.tables.sheets import Conventions
from plantbench.tables.times import Clock
from plantbench.tables.writing import spreadsheet_csv, xlsx_bytes

_FILES = ["lots.csv", "tests.csv", "intervals.csv", "kinetics.xlsx", "kinetics.html"]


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
    *,
    lot: str | Sequence[str] | None = None,
    seeds_per_replicate: int | None = None,
    sown: str | None = None,
    counts: str | None = None,
    columns: Mapping[str, str] | None = None,
    date_order: str | None = None,
    time_zone: str | None = None,
) -> Kinetics:
    """Emergence figures by lot.

    Args:
        table: Predicted or labelled stages, onset times, or counts.
        samples: For pots, a sheet of `pot`, `lot` and `sown`, the sowing time.
        out: The folder for CSV files, a workbook and a page.
        stages: The stage names in order.
        seeds: For counts, the seeds sown in each lot.
        until: For onset times, when the pots were last seen.
        lot: The columns whose values make a lot, or `all` to pool everything.
        seeds_per_replicate: For counts with replicates, the seeds sown in each.
        sown: For counts by date, the date of sowing.
        counts: Whether counts are `new` seedlings or `cumulative`, where their heading does not say.
        columns: Your names for columns, like `{"count": "Keimlinge"}`.
        date_order: `dmy`, `mdy` or `ymd`, for dates that do not show it.
        time_zone: The zone of times without an offset, like `Europe/Paris`, so that summer time is allowed for.
    """
    table, samples = Path(table), Path(samples) if samples else None
    outputs = Outputs("kinetics", Path(out), _FILES, filter(None, [table, samples])) if out else None
    if stages is not None and (len(stages) < 2 or len(set(stages)) < len(stages)):
        raise InputError(
            f"--stages needs two or more different names, the first of them bare soil, not {listed(stages)}."
        )
    conventions = Conventions(ChosenColumns(columns or {}), Clock(date_order, time_zone, steady=True))
    by = [lot] if isinstance(lot, str) else list(lot or [])
    read = _read(table, samples, stages, until, by, CountOptions(seeds, seeds_per_replicate, sown, counts), conventions)
    conventions.columns.refuse_unused(table)
    of_pots = "pot" in read.table
    simulated = read.simulated or is_simulated(table.parent) or (table.parent / SIMULATED_RESULTS).exists()

    pooled, fits, lots, tests = {}, {}, [], []
    for stage, rows in read.table.groupby("stage", sort=False):
        of_lots = sorted(rows.groupby("lot"), key=lambda pair: in_natural_order(pair[0]))
        pooled[stage] = {name: own.groupby(["start", "end"], as_index=False)["count"].sum() for name, own in of_lots}
        fits[stage] = {name: fit for name, own in pooled[stage].items() if (fit := fit_censored(own))}
        for name, own in pooled[stage].items():
            lots.append({"stage": stage, "lot": name, **indices(own, fits[stage].get(name), of_pots)})
        tests += [{"stage": stage, **test} for test in between_lots(pooled[stage], fits[stage])]
    label = {"simulated": True} if simulated else {}
    onsets = read.table.filter(["pot", "lot", "stage", "start", "end", *([] if of_pots else ["count"])])
    result = Kinetics(
        onsets.replace(np.inf, np.nan).assign(**label),
        pd.DataFrame(lots).assign(**label),
        pd.DataFrame(tests, columns=["stage", "lots", "chi2", "df", "p", "p_holm"]),
        read.unit,
        [SIMULATED, *read.notes] if simulated else read.notes,
    )
    if outputs:
        tables = {"lots": result.lots, "tests": result.tests, "intervals": result.onsets}
        for name, rows in tables.items():
            outputs.write(f"{name}.csv", spreadsheet_csv(rows))
        notes = pd.DataFrame({"note": [f"Times are in {result.unit}.", *result.notes]})
        outputs.write("kinetics.xlsx", xlsx_bytes(tables | {"notes": notes}))
        outputs.write(
            "kinetics.html", kinetics_page(pooled, fits, result.lots, result.tests, result.unit, result.notes)
        )
    return result


def _read(
    table: Path,
    samples: Path | None,
    stages: list[str] | None,
    until: str | None,
    lot: list[str],
    options: CountOptions,
    conventions: Conventions,
) -> Onsets:
    sheet = read_pots_sheet(table, stages, conventions)
    if sheet is None:
        read = read_counts(table, options, lot, conventions)
        _refuse_options({"samples": samples, "stages": stages, "until": until}, f"{table} holds counts")
        return read
    _refuse_options(asdict(options), f"{table} has a row for each pot")
    if samples is None:
        raise InputError(f"{table}: to time each pot from its sowing, give --samples: a sheet of pot, lot and sown.")
    return read_onsets(sheet, samples, stages, until, lot, conventions)


def _refuse_options(options: dict[str, Any], reason: str) -> None:
    if given := [f"--{name.replace('_', '-')}" for name, value in options.items() if value is not None]:
        raise InputError(f"{listed(given)} has no effect, since {reason}. Remove it.")
