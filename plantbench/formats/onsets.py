"""The stages of pots over time, or their onset times, as counts in intervals of hours from sowing."""

from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats import lots
from plantbench.formats.counts import Onsets
from plantbench.formats.stage_labels import onset_times, stage_names
from plantbench.formats.tree import folded
from plantbench.phenotyping.kinetics import onset_intervals
from plantbench.tables.columns import FACTORS, POT, SOWN, TIME, is_one_of
from plantbench.tables.dataset import PAPER_STAGES
from plantbench.tables.sheets import Conventions, MissingColumns, Sheet, read_sheet
from plantbench.tables.times import is_date

_HOUR = pd.Timedelta(hours=1)
_FRAMES = {**TIME, "stage": ["predicted", "label"], "dark": []}
_PREDICTED = {"fold", "id", "image", "raw", "smoothed"}  # the other columns of predictions.csv


def read_pots_sheet(table: Path, stages: list[str] | None, conventions: Conventions) -> Sheet | None:
    """None if the table is not one of pots and their stages or onsets."""
    try:
        sheet = read_sheet(table, POT, {**_FRAMES, **{name: [] for name in stages or PAPER_STAGES}}, conventions)
    except MissingColumns:
        return None
    has_counts = any(
        is_one_of(column, ["count", "cumulative", "germinated", "emerged", "start"]) for column in sheet.cells
    )
    has_onsets = any(name in sheet for name in (stages or PAPER_STAGES)[1:])
    return sheet if has_onsets or not has_counts else None


def read_onsets(
    sheet: Sheet,
    samples: Path,
    stages: list[str] | None,
    until: str | None,
    lot: list[str] | None,
    conventions: Conventions,
) -> Onsets:
    notes: list[str] = []
    sheet, pots = sheet.without_summary_rows(notes), _read_samples(samples, lot, conventions, notes)
    known = {folded(name): name for name in pots.index}
    pot = sheet.text("pot").map({name: known.get(folded(name)) for name in sheet.cells["pot"].unique()})
    sheet.refuse(pot.isna(), "pot", f"is not in {samples}. Add it there, or remove its rows.")
    rows = pots.loc[pot].reset_index().set_axis(pot.index)

    named = [column[2:] for column in sheet.cells if column.startswith("p_")]
    stages = stages or named or PAPER_STAGES
    if "stage" in sheet and "time" in sheet:
        if until:
            raise InputError(f"--until has no effect, since {sheet.name} shows when each pot was last seen. Remove it.")
        table, used = (
            _from_frames(sheet, rows, stages, notes),
            {*_FRAMES, *_PREDICTED, *(f"p_{name}" for name in named)},
        )
    else:
        table, used = _from_times(sheet, rows, stages, until, notes), set(stages)
    if not lot:  # A treatment may have been noted beside the onsets instead.
        factors = [column for column in sheet.cells if is_one_of(column, ["lot", *FACTORS])]
        if splitting := [name for name in factors if (sheet.cells[name].groupby(rows["lot"]).nunique() > 1).any()]:
            raise InputError(
                f"{sheet.name}: {listed(splitting)} could tell lots apart, but lots come from {samples}. "
                "Move the column there, or say with --lot which columns of that sheet make a lot."
            )
    notes += [f"{sheet.name}: {remark}" for remark in sheet.unused({"pot", *used})]
    if absent := sorted(set(pots.index) - set(table["pot"])):
        notes.append(
            f"{len(absent):,} pots of {samples.name} have no usable record and are left out: {listed(absent, 4)}."
        )
    first = rows["sown"].min()
    if conventions.clock.may_miss_summer_time(first, first + table["start"].max() * _HOUR):
        notes.append("If the clocks changed for summer time during this experiment, give --time-zone.")
    return Onsets(table.assign(lot=table["pot"].map(pots["lot"]), count=1), notes=notes)


def _read_samples(path: Path, chosen: list[str] | None, conventions: Conventions, notes: list[str]) -> pd.DataFrame:
    """Indexed by pot: `lot`, `sown`, and `slack`, the hours by which sowing may have been later."""
    sheet = read_sheet(path, {**POT, **SOWN}, {"lot": []}, conventions).without_summary_rows(notes)
    by = [] if chosen == [lots.ONE_LOT] else lots.lot_columns(sheet, chosen)
    pots = pd.DataFrame({"pot": sheet.text("pot"), "sown": sheet.times("sown"), "lot": lots.lot_names(sheet, by)})
    pots["slack"] = 24 * sheet.whole_days("sown")
    sheet.refuse(pots["pot"].map(folded).duplicated(), "pot", "is listed twice. Keep one row.")
    if not chosen:
        # Where the lots are named, only a known treatment casts doubt. Otherwise any column that groups pots does.
        suspects = [
            column
            for column in lots.unused_columns(sheet, {"pot", "sown", *by})
            if is_one_of(column, FACTORS) or (not by and sheet.cells[column].duplicated().any())
        ]
        lots.refuse_pooling(sheet, by, pots["lot"], suspects)
    notes += [f"{sheet.name}: {remark}" for remark in sheet.unused({"pot", "sown", *by})]
    if pots["slack"].any():
        notes.append(f"{sheet.name}: a sowing date without a time stands for any time on that day.")
    return pots.set_index("pot")


def _from_frames(sheet: Sheet, rows: pd.DataFrame, stages: list[str], notes: list[str]) -> pd.DataFrame:
    frames = pd.DataFrame({"pot": rows["pot"], "hours": (sheet.times("time") - rows["sown"]) / _HOUR})
    frames["code"] = pd.Index(stages).get_indexer(stage_names(sheet, stages))
    sheet.refuse(frames.duplicated(["pot", "hours"]), "time", "is there twice for this pot. Keep one row.")
    # Depth misses the smallest seedlings, so trusting a dark frame would make onsets at night look late.
    usable = frames["code"] >= 0
    if "dark" in sheet:
        usable &= ~sheet.booleans("dark", blank=True)
    early = frames["hours"] <= 0
    sheet.refuse(
        usable & early & (frames["code"] > 0), "stage", "is seen by the time of sowing. Check the sowing time."
    )
    if not usable.all():
        notes.append(f"{(~usable).sum():,} dark or unlabelled frames count as gaps.")
    if not (usable & ~early).any():
        raise InputError(f"{sheet.name}: no usable frame was taken after sowing. Check the sowing times.")
    table = onset_intervals(frames[usable & ~early], stages)
    # With dates for both sowing and looks, whole days are counted, as they are at the bench.
    looks_slack = table["pot"].map(24 * sheet.whole_days("time").groupby(rows["pot"]).all())
    sowing_slack = table["pot"].map(rows.groupby("pot")["slack"].first())
    table["start"] = (table["start"] - (sowing_slack - looks_slack).clip(lower=0)).clip(lower=0)
    table["end"] += (looks_slack - sowing_slack).clip(lower=0)
    return table


def _from_times(
    sheet: Sheet, rows: pd.DataFrame, stages: list[str], until: str | None, notes: list[str]
) -> pd.DataFrame:
    times = onset_times(sheet, stages)
    slack = pd.DataFrame({stage: 24 * sheet.whole_days(stage) for stage in times})
    last = sheet.clock.read_one(until, "--until") if until else times.max().max()
    latest = last + 24 * _HOUR if until and is_date(until) else last
    if pd.isna(last) or latest < times.max().max():
        raise InputError(f"{sheet.name}: give --until, the time of the last look, at or after the last onset.")
    watched = (last - rows["sown"]) / _HOUR
    sheet.refuse(
        (watched <= 0) & times.isna().all(axis=1),
        "pot",
        f"was sown after the last look, at {last:%Y-%m-%d %H:%M}. Give a later --until, or check its sowing time.",
    )
    tables = []
    for stage in times:
        hours = (times[stage] - rows["sown"]) / _HOUR
        end = hours + slack[stage]
        sheet.refuse(end <= 0, stage, "is not after sowing. Check both times.")
        sheet.refuse(end > 3 * 365 * 24, stage, "is over three years after sowing. Check the order of both dates.")
        start = hours.where(slack[stage] > 0, hours - 1 / 60)  # A noted time is taken as right to the minute.
        start = (start.fillna(watched) - rows["slack"]).clip(lower=0)
        tables.append(pd.DataFrame({"pot": rows["pot"], "stage": stage, "start": start, "end": end.fillna(np.inf)}))
    notes.append(f"Pots without an onset count as watched until {last:%Y-%m-%d %H:%M}.")
    if slack.any(axis=None):
        notes.append(f"{sheet.name}: an onset date without a time stands for any time on that day.")
    return pd.concat(tables, ignore_index=True)
