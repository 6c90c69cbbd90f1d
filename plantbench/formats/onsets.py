"""What `kinetics` reads: stages of pots over time, onset times, or plain counts. All become counts in intervals."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats.stage_labels import POT, TIME, onset_times, stage_names
from plantbench.formats.tree import folded
from plantbench.phenotyping.kinetics import onset_intervals
from plantbench.tables.dataset import PAPER_STAGES
from plantbench.tables.sheets import MissingColumns, Sheet, read_sheet
from plantbench.tables.times import parse_times
from plantbench.tables.writing import unguarded

_HOUR = pd.Timedelta(hours=1)
_LOT = {"lot": ["seed_lot", "batch", "treatment"]}
_SOWN = {"sown": ["sowing", "sowing_time", "sowing_date", "sown_at"]}
_NEVER = ["", "inf", "infinity", "∞", "na", "never"]


@dataclass
class Onsets:
    """`table` has `lot, stage, start, end, count`, and `pot` where pots are known. Times are then hours from sowing."""

    table: pd.DataFrame
    notes: list[str] = field(default_factory=list)


def read_onsets(
    table: Path, samples: Path | None, stages: list[str] | None, seeds: int | None, until: str | None
) -> Onsets:
    try:
        sheet = read_sheet(table, POT, {**TIME, "stage": ["predicted", "label"], "dark": []})
    except MissingColumns:
        try:
            return _counts(table, seeds)
        except MissingColumns as error:
            raise InputError(f"{error} Or give a table with a pot column.") from error
    if samples is None:
        raise InputError(f"{table}: to time each pot from its sowing, give --samples: a sheet of pot, lot and sown.")
    listing = read_sheet(samples, {**POT, **_SOWN}, _LOT)
    pots = pd.DataFrame({"pot": unguarded(listing.text("pot")), "sown": listing.times("sown")})
    pots["lot"] = listing.names("lot") if "lot" in listing else "all"
    listing.refuse(pots["pot"].map(folded).duplicated(), "pot", "is listed twice. Keep one row.")
    pots = pots.set_index("pot")
    names = unguarded(sheet.text("pot"))
    known = {folded(name): name for name in pots.index}
    pot = names.map({name: known.get(folded(name)) for name in names.unique()})
    sheet.refuse(pot.isna(), "pot", f"is not in {samples}. Add it there, or remove its rows.")
    sown = pot.map(pots["sown"])

    named = [column[2:] for column in sheet.cells if column.startswith("p_")]
    stages = stages or named or PAPER_STAGES
    if "stage" in sheet and "time" in sheet:
        onsets = _from_frames(sheet, pot, sown, stages)
    else:
        onsets = _from_times(sheet, pot, sown, stages, until)
    onsets.table = onsets.table.assign(lot=onsets.table["pot"].map(pots["lot"]), count=1)
    if absent := sorted(set(pots.index) - set(onsets.table["pot"])):
        onsets.notes.append(
            f"{len(absent):,} pots of {samples.name} have no usable record and are left out: {listed(absent, 4)}."
        )
    return onsets


def _from_frames(sheet: Sheet, pot: pd.Series, sown: pd.Series, stages: list[str]) -> Onsets:
    frames = pd.DataFrame({"pot": pot, "hours": (sheet.times("time") - sown) / _HOUR})
    frames["code"] = pd.Index(stages).get_indexer(stage_names(sheet, stages))
    sheet.refuse(frames.duplicated(["pot", "hours"]), "time", "is there twice for this pot. Keep one row.")
    # Depth misses the smallest seedlings, so trusting a dark frame would make onsets at night look late.
    usable = frames["code"] >= 0
    if "dark" in sheet:
        usable &= ~sheet.cells["dark"].str.lower().isin(["true", "1", "yes"])
    early = frames["hours"] <= 0
    sheet.refuse(
        usable & early & (frames["code"] > 0), "stage", "is seen by the time of sowing. Check the sowing time."
    )
    notes = [f"{(~usable).sum():,} dark or unlabelled frames count as gaps."] * (not usable.all())
    if not (usable & ~early).any():
        raise InputError(f"{sheet.name}: no usable frame was taken after sowing. Check the sowing times.")
    return Onsets(onset_intervals(frames[usable & ~early], stages), notes)


def _from_times(sheet: Sheet, pot: pd.Series, sown: pd.Series, stages: list[str], until: str | None) -> Onsets:
    times = onset_times(sheet, stages)
    last = parse_times(pd.Series([until]), "--until")[0] if until else times.max().max()
    if pd.isna(last) or last < times.max().max():
        raise InputError(f"{sheet.name}: give --until, the time of the last look, at or after the last onset.")
    tables = []
    for stage in times:
        hours = (times[stage] - sown) / _HOUR
        sheet.refuse(hours <= 0, stage, "is not after sowing. Check both times.")
        start = (
            (hours - 1 / 60).clip(lower=0).fillna((last - sown) / _HOUR)
        )  # a noted time is taken as right to the minute
        tables.append(pd.DataFrame({"pot": pot, "stage": stage, "start": start, "end": hours.fillna(np.inf)}))
    return Onsets(
        pd.concat(tables, ignore_index=True), [f"Pots without an onset count as watched until {last:%Y-%m-%d %H:%M}."]
    )


def _counts(path: Path, seeds: int | None) -> Onsets:
    times = {"end": ["time", "day", "days", "hour", "hours"], "start": [], "seeds": ["sown"], **_LOT}
    sheet = read_sheet(path, {"count": ["new", "germinated", "emerged", "cumulative"]}, times)
    if "end" not in sheet:
        raise MissingColumns(f"{path}: no column is named time or end.")
    never = sheet.cells["end"].str.lower().isin(_NEVER)
    sheet.cells["end"] = sheet.cells["end"].mask(never, "inf")
    table = pd.DataFrame(
        {
            "lot": sheet.names("lot") if "lot" in sheet else "all",
            "end": sheet.numbers("end"),
            "count": sheet.numbers("count"),
        }
    )
    sheet.refuse((table["count"] < 0) | (table["count"] % 1 != 0), "count", "is not a whole number of seedlings.")
    sheet.refuse(sheet.cells["count"].str.contains(r"[.,]\d{3}$"), "count", "may be thousands. Write digits alone.")
    table = table.sort_values(["lot", "end"])
    if "start" in sheet:
        table["start"] = sheet.numbers("start")
    else:
        sheet.refuse(
            table.duplicated(["lot", "end"]), "end", "is there twice for this lot. Add the counts up, or name two lots."
        )
        table["start"] = table.groupby("lot")["end"].shift(fill_value=0)
        table = table[(table["end"] != 0) | (table["count"] != 0)]
    sheet.refuse(
        (table["start"] < 0) | (table["end"] <= table["start"]), "end", "is not after the start, or after sowing at 0."
    )
    if "cumulative" in sheet.spellings.get("count", "").lower():
        table["count"] -= table.groupby("lot")["count"].shift(fill_value=0)
        sheet.refuse(table["count"] < 0, "count", "is less than the count before it, though counts are cumulative.")
    rest = []
    for lot, rows in table.groupby("lot"):
        sown = sheet.numbers("seeds", blank=True)[rows.index].max() if "seeds" in sheet else seeds
        if pd.isna(sown) and np.isfinite(rows["end"]).all():
            raise InputError(
                f"{path}: how many seeds of lot {lot} were sown? "
                "Give --seeds, a seeds column, or a last row with an empty end."
            )
        if not pd.isna(sown) and sown < rows["count"].sum():
            raise InputError(
                f"{path}: lot {lot} counts {rows['count'].sum():g} seedlings from {sown:g} seeds. "
                "If the counts are running totals, name their column cumulative."
            )
        if not pd.isna(sown):
            last = rows[["start", "end"]].replace(np.inf, 0).max(axis=None)
            rest.append(pd.DataFrame([{"lot": lot, "start": last, "end": np.inf, "count": sown - rows["count"].sum()}]))
    table = pd.concat([table, *rest], ignore_index=True).assign(stage="emergence")
    if table.empty or (table.groupby("lot")["count"].sum() == 0).any():
        raise InputError(f"{path}: there is a lot with no seeds. Remove its rows.")
    return Onsets(table)
