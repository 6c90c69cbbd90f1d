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
from plantbench.formats.lots import Choices
from plantbench.formats.onsets import has_frames, read_onsets, read_pots_sheet
from plantbench.outputs import Outputs
from plantbench.phenotyping.kinetics import Lot
from plantbench.phenotyping.lot_tests import COLUMNS, between_lots
from plantbench.reports.kinetics_text import cautions, method
from plantbench.reports.text import SIMULATED
from plantbench.tables.columns import ChosenColumns, in_natural_order
from plantbench.tables.sheets import SHEETS, Conventions
from plantbench.tables.times import Clock
from plantbench.tables.writing import spreadsheet_csv, xlsx_bytes

_FILES = [
    *(f"{name}.csv" for name in ("lots", "tests", "intervals", "replicates", "curves", "by_pot")),
    *("kinetics.xlsx", "kinetics.html"),
]
_HOURS_IN = {"hours": 1, "days": 24, "weeks": 168}
_MOST_POINTS = 300  # of a curve


@dataclass
class Kinetics:
    """
    Attributes:
        onsets: Each pot's interval for each stage, or the counts.
        lots: Each lot's figures.
        tests: The tests between lots.
        unit: Of all times.
        notes: What else the user should know.
        replicates: The percentage and the t50 of each tray or dish.
        curves: The percentage of seeds that have reached each stage over time, with its 95% band.
        by_pot: A row for each pot, if the table was one of pots.
        method: A paragraph that says how the figures were made.
    """

    onsets: pd.DataFrame
    lots: pd.DataFrame
    tests: pd.DataFrame
    unit: str
    notes: list[str]
    replicates: pd.DataFrame
    curves: pd.DataFrame
    by_pot: pd.DataFrame | None
    method: str


def kinetics(
    table: Path | str,
    samples: Path | str | None = None,
    out: Path | str | None = None,
    stages: list[str] | None = None,
    seeds: int | None = None,
    until: str | None = None,
    *,
    lot: str | Sequence[str] | None = None,
    replicate: str | Sequence[str] | None = None,
    onsets: Path | str | None = None,
    unit: str | None = None,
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
        out: The folder for CSV files, a workbook, a page and figure files.
        stages: The stage names in order.
        seeds: For counts, the seeds sown in each lot.
        until: For onset times, when the pots were last seen.
        lot: The columns whose values make a lot, or `all` to pool everything.
        replicate: The columns that name a tray or dish, or `none` if seeds are independent. By default they are found.
        onsets: For predicted stages, a person's onset sheet, which outranks them. The default is an `onsets.csv` beside
            `samples`, if there is one. `none` goes without.
        unit: `hours` or `days`, for all times.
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
    choices = Choices(*([given] if isinstance(given, str) else list(given or []) for given in (lot, replicate)))
    options = CountOptions(seeds, seeds_per_replicate, sown, counts)
    read = _read(table, samples, stages, until, onsets, choices, options, conventions)
    conventions.columns.refuse_unused(table)
    if unit:
        _convert(read, unit)
    read.simulated |= is_simulated(table.parent) or (table.parent / SIMULATED_RESULTS).exists()
    result = analyse(read)
    if outputs:
        _write(outputs, result)
    return result


def analyse(read: Onsets) -> Kinetics:
    of_pots = "pot" in read.table
    rows, tests, replicates, curves, notes = [], [], [], [], []
    for stage, of_stage in read.table.groupby("stage", sort=False):
        in_order = sorted(of_stage.groupby("lot"), key=lambda pair: in_natural_order(pair[0]))
        lots = {name: Lot(own, at_midpoints=of_pots) for name, own in in_order}
        for name, lot in lots.items():
            rows.append({"stage": stage, "lot": name, **lot.indices()})
            times = lot.intervals.times[lot.intervals.times >= lot.first_look]
            times = np.linspace(times[0], times[-1], _MOST_POINTS) if len(times) > _MOST_POINTS else times
            curves.append(lot.band(times).assign(stage=stage, lot=name))
            replicates.append(lot.by_replicate.assign(stage=stage, lot=name))
        tests += [{"stage": stage, **test} for test in between_lots(lots, shared_trays=of_pots)]
        notes += cautions(stage, lots, has_replicates="replicate" in read.table, of_pots=of_pots)
    label: dict[str, Any] = {"simulated": True} if read.simulated else {}
    columns = ["pot", "lot", "replicate", "stage", "start", "end", "source" if of_pots else "count"]
    onsets = read.table.filter(columns).replace(np.inf, np.nan)
    if of_pots and not read.unit.startswith("hours"):
        onsets["unit"] = read.unit.split()[0]
    of_replicates, of_curves = (
        pd.concat(each).set_index(["stage", "lot"]).reset_index() for each in (replicates, curves)
    )
    of_tests = pd.DataFrame(tests, columns=["stage", *COLUMNS])
    return Kinetics(
        onsets.assign(**label),
        pd.DataFrame(rows).assign(**label),
        of_tests,
        read.unit,
        [*([SIMULATED] if read.simulated else []), *dict.fromkeys(notes), *read.notes],
        of_replicates[: None if "replicate" in onsets else 0].astype({"sown": int, "emerged": int}).assign(**label),
        of_curves.assign(**label),
        _by_pot(onsets).assign(**label) if of_pots else None,
        method(onsets, pd.DataFrame(rows), of_tests, read.unit),
    )


def _by_pot(onsets: pd.DataFrame) -> pd.DataFrame:
    """For each stage: the middle of the pot's interval, its two ends, and where it came from."""
    table = onsets.drop_duplicates("pot").set_index("pot").filter(["lot", "replicate"])
    for stage, own in onsets.drop_duplicates(["pot", "stage"]).set_index("pot").groupby("stage", sort=False):
        columns = {"": ((own["start"] + own["end"]) / 2).where(own["start"] > 0), "_after": own["start"]}
        columns |= {"_by": own["end"], "_source": own["source"]}
        table = table.assign(**{f"{stage}{ending}": values for ending, values in columns.items()})
    return table.loc[sorted(table.index, key=in_natural_order)].reset_index()


def _convert(read: Onsets, unit: str) -> None:
    if unit not in ("hours", "days"):
        raise InputError(f"--unit {unit} is neither hours nor days.")
    if (own := read.unit.split()[0]) not in _HOURS_IN:
        raise InputError(f"--unit {unit}: the table does not say what its own unit is. Head its times `day` or `hour`.")
    read.table[["start", "end"]] *= _HOURS_IN[own] / _HOURS_IN[unit]
    read.unit = f"{unit} from sowing"


def _write(outputs: Outputs, result: Kinetics) -> None:
    from plantbench.reports.kinetics_page import kinetics_files  # matplotlib is slow to import.

    tables = {"lots": result.lots, "tests": result.tests, "intervals": result.onsets, "curves": result.curves}
    if len(result.replicates):
        tables["replicates"] = result.replicates
    if result.by_pot is not None:
        tables["by_pot"] = result.by_pot
    files = {f"{name}.csv": spreadsheet_csv(rows) for name, rows in tables.items()}
    notes = pd.DataFrame({"note": [f"Times are in {result.unit}.", *result.notes, result.method]})
    files["kinetics.xlsx"] = xlsx_bytes(tables | {"notes": notes})
    files |= kinetics_files(
        result.lots, result.replicates, result.curves, result.tests, result.unit, result.method, result.notes
    )
    for name in files:
        outputs.check(name)
    for name, contents in files.items():
        outputs.write(name, contents)
    outputs.remove_stale()


def _read(
    table: Path,
    samples: Path | None,
    stages: list[str] | None,
    until: str | None,
    onsets: Path | str | None,
    choices: Choices,
    options: CountOptions,
    conventions: Conventions,
) -> Onsets:
    sheet = read_pots_sheet(table, stages, conventions)
    if sheet is None:
        read = read_counts(table, options, choices, conventions)
        for_pots = {"samples": samples, "stages": stages, "until": until, "onsets": onsets}
        _refuse_options(for_pots, f"{table} holds counts")
        return read
    _refuse_options(asdict(options), f"{table} has a row for each pot")
    if samples is None:
        raise InputError(f"{table}: to time each pot from its sowing, give --samples: a sheet of pot, lot and sown.")
    if not has_frames(sheet):
        _refuse_options({"onsets": onsets}, f"{table} is itself a sheet of onsets")
    elif onsets is None and sheet.spellings["stage"] == "predicted":
        onsets = next((path for suffix in SHEETS if (path := samples.with_name(f"onsets{suffix}")).is_file()), None)
    own = None if onsets in (None, "none") else Path(str(onsets))
    return read_onsets(sheet, samples, stages, until, choices, conventions, own)


def _refuse_options(options: dict[str, Any], reason: str) -> None:
    if given := [f"--{name.replace('_', '-')}" for name, value in options.items() if value is not None]:
        raise InputError(f"{listed(given)} has no effect, since {reason}. Remove it.")
