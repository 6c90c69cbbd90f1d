"""For each pot and stage, the hours from sowing between which the stage began, and who says so.

In each function, `rows` has the `pot`, `sown` and `slack` of the sheet's rows that count.
"""

import numpy as np
import pandas as pd

from plantbench.errors import InputError
from plantbench.formats.onset_sheet import OnsetSheet
from plantbench.formats.stage_labels import stage_names
from plantbench.phenotyping.kinetics import onset_intervals
from plantbench.phenotyping.looks import minutes_since_last_look
from plantbench.tables.columns import TIME, plain
from plantbench.tables.sheets import Sheet
from plantbench.tables.times import is_date

PERSON, MODEL = "person", "model"
FRAME_COLUMNS = {**TIME, "stage": ["predicted", "label"], "dark": [], "labelled": []}
_HOUR = pd.Timedelta(hours=1)


def from_frames(
    sheet: Sheet, rows: pd.DataFrame, stages: list[str], notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The intervals, and the `pot` and `time` of every usable frame."""
    frames = pd.DataFrame({"pot": rows["pot"], "time": sheet.times("time")})
    frames["hours"] = (frames["time"] - rows["sown"]) / _HOUR
    frames["code"] = pd.Index(stages).get_indexer(stage_names(sheet, stages))
    sheet.refuse(frames.duplicated(["pot", "hours"]), "time", "is there twice for this pot. Keep one row.")
    # Depth misses the smallest seedlings, so trusting a dark frame would make onsets at night look late.
    usable = frames["code"] >= 0
    if "dark" in sheet:
        usable &= ~sheet.booleans("dark", blank=True)
    labelled = pd.Series(-1, frames.index)
    if "labelled" in sheet:
        labelled[:] = pd.Index(stages).get_indexer(stage_names(sheet, stages, "labelled"))
    early = frames["hours"] <= 0
    is_up = labelled.where(labelled >= 0, frames["code"]) > 0
    sheet.refuse(usable & early & is_up, "stage", "is seen by the time of sowing. Check the sowing time.")
    if not usable.all():
        notes.append(f"{(~usable).sum():,} dark or unlabelled frames count as gaps.")
    if not (usable & ~early).any():
        raise InputError(f"{sheet.name}: no usable frame was taken after sowing. Check the sowing times.")
    frames, labelled = frames[usable & ~early], labelled[usable & ~early]
    source = MODEL if plain(sheet.spellings["stage"]) == "predicted" else PERSON
    table = onset_intervals(frames, stages).assign(source=source)
    if (labelled >= 0).any():
        table = overruled(table, onset_intervals(frames.assign(code=labelled)[labelled >= 0], stages))
    # With dates for both sowing and looks, whole days are counted, as they are at the bench.
    looks_slack = table["pot"].map(24 * sheet.whole_days("time").groupby(rows["pot"]).all())
    sowing_slack = table["pot"].map(rows.groupby("pot")["slack"].first())
    table["start"] = (table["start"] - (sowing_slack - looks_slack).clip(lower=0)).clip(lower=0)
    table["end"] += (looks_slack - sowing_slack).clip(lower=0)
    return table, frames[["pot", "time"]]


def overruled(table: pd.DataFrame, own: pd.DataFrame) -> pd.DataFrame:
    """A person's intervals in place of the model's. Only for the time after their last look does the model speak."""
    both = table.merge(own[["pot", "stage", "start", "end"]], how="outer", on=["pot", "stage"], suffixes=("", "_own"))
    is_later = np.isinf(both["end_own"]) & (both["start"] >= both["start_own"]) & (both["end"] > both["start_own"])
    is_later &= np.isfinite(both["end"]) | (both["start"] > both["start_own"])
    is_own = both["start_own"].notna() & ~is_later
    both.loc[is_own, ["start", "end"]] = both.loc[is_own, ["start_own", "end_own"]].to_numpy()
    both["source"] = both["source"].mask(is_own, PERSON)
    order = both["stage"].map({stage: number for number, stage in enumerate(table["stage"].unique())})
    return both.loc[order.sort_values(kind="stable").index, table.columns].reset_index(drop=True)


def from_times(
    noted: OnsetSheet, rows: pd.DataFrame, until: str | None, notes: list[str], looks: pd.DataFrame | None = None
) -> pd.DataFrame:
    """`looks` has the `pot` and `time` of the usable frames, if those are known."""
    sheet, times = noted.sheet, noted.times.loc[rows.index]
    last = noted.until[rows.index]
    if looks is not None:
        last = last.fillna(rows["pot"].map(looks.groupby("pot")["time"].max())).fillna(looks["time"].max())
    elif last.isna().any():
        last = last.fillna(_last_look(noted, until, notes))
    elif until:
        raise InputError(f"--until has no effect, since {sheet.name} says when each pot was last seen. Remove it.")
    watched = (last - rows["sown"]) / _HOUR
    if (is_late := (watched <= 0) & times.isna().all(axis=1)).any():
        problem = f"was sown after the last look, at {last[is_late].iloc[0]:%Y-%m-%d %H:%M}."
        sheet.refuse(is_late, "pot", f"{problem} Give a later --until, or check its sowing time.")

    onsets = _with_last_looks(noted, rows, looks, notes)
    tables = []
    for stage in times:
        own = onsets.loc[stage]
        end = (own["by"] - rows["sown"]) / _HOUR
        sheet.refuse(end <= 0, stage, "is not after sowing. Check both times.")
        sheet.refuse(end > 3 * 365 * 24, stage, "is over three years after sowing. Check the order of both dates.")
        start = ((own["after"] - rows["sown"]) / _HOUR).fillna(0).where(end.notna(), watched)
        start = (start - rows["slack"]).clip(lower=0)
        tables.append(pd.DataFrame({"pot": rows["pot"], "stage": stage, "start": start, "end": end.fillna(np.inf)}))
    return pd.concat(tables, ignore_index=True).assign(source=PERSON)


def _last_look(noted: OnsetSheet, until: str | None, notes: list[str]) -> pd.Timestamp:
    latest_onset = noted.times.max().max()
    last = noted.sheet.clock.read_one(until, "--until") if until else pd.Series([latest_onset, noted.until.max()]).max()
    if pd.isna(last) or (last + 24 * _HOUR if until and is_date(until) else last) < latest_onset:
        raise InputError(f"{noted.sheet.name}: give --until, the time of the last look, at or after the last onset.")
    notes.append(f"Pots without an onset count as watched until {last:%Y-%m-%d %H:%M}.")
    return last


def _with_last_looks(
    noted: OnsetSheet, rows: pd.DataFrame, looks: pd.DataFrame | None, notes: list[str]
) -> pd.DataFrame:
    """Indexed by stage and row: each onset came `after` one time and `by` another. NaT as `after` stands for sowing."""
    columns = {"by": noted.times, "after": noted.after, "already": noted.already, "is_day": noted.whole_days}
    onsets = pd.concat(
        {
            stage: pd.DataFrame({name: table[stage] for name, table in columns.items()}).join(rows["pot"], how="right")
            for stage in noted.times
        }
    )
    is_open = onsets["by"].notna() & onsets["after"].isna() & ~onsets["already"] & ~onsets["is_day"]
    if is_open.any() and looks is not None:
        onsets.loc[is_open, ["after", "by"]] = _between_frames(onsets[is_open], looks)
    elif is_open.any():
        onsets.loc[is_open, "after"] = _inferred_looks(onsets["by"][is_open], noted.sheet.name, notes)
    if (is_day := onsets["is_day"] & onsets["by"].notna()).any():
        notes.append(f"{noted.sheet.name}: an onset date without a time stands for any time on that day.")
        onsets["after"] = onsets["after"].fillna(onsets["by"].where(is_day))
        onsets.loc[is_day, "by"] += 24 * _HOUR
    return onsets.assign(after=onsets["after"].mask(onsets["already"]))


def _between_frames(onsets: pd.DataFrame, looks: pd.DataFrame) -> pd.DataFrame:
    """Each onset's last frame before its time, and its first at or after it. People leave out a frame's seconds."""
    ordered, looks = onsets[["pot", "by"]].sort_values("by"), looks.sort_values("time")
    keys = {"by": "pot", "left_on": "by", "right_on": "time"}
    after = pd.merge_asof(ordered, looks, allow_exact_matches=False, **keys)["time"]
    first = pd.merge_asof(ordered, looks, direction="forward", **keys)
    return pd.DataFrame({"after": after, "by": first["time"].fillna(first["by"])}).set_axis(ordered.index)


def _inferred_looks(times: pd.Series, file: str, notes: list[str]) -> pd.Series:
    minutes = minutes_since_last_look(times.to_numpy())
    after = times - pd.to_timedelta(minutes, "min")
    if minutes.max() > 1:
        longest = f", and up to {minutes.max() / 60:.3g} h at night" if minutes.max() > minutes.min() else ""
        notes.append(
            f"{file}: to judge by its times, looks were {minutes.min():g} minutes apart{longest}. Each onset lies "
            "between its time and the look before."
        )
    is_first = times == times.min()
    if is_first.sum() > 2 and 2 * is_first.sum() >= is_first[is_first.idxmax()[0]].size:
        notes.append(f"{file}: most onsets share its earliest time, which is therefore taken as the first look.")
        return after.mask(is_first)
    return after
