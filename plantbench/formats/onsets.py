"""The stages of pots over time, or their onset times, as counts in intervals of hours from sowing."""

from pathlib import Path

import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats import lots
from plantbench.formats.counts import Onsets
from plantbench.formats.onset_sheet import OnsetSheet, stages_in_header, statuses
from plantbench.formats.pot_intervals import FRAME_COLUMNS, MODEL, PERSON, from_frames, from_times, overruled
from plantbench.formats.samples_sheet import read_samples
from plantbench.formats.tree import folded
from plantbench.tables.columns import FACTORS, POT, is_one_of
from plantbench.tables.dataset import PAPER_STAGES
from plantbench.tables.sheets import Conventions, MissingColumns, Sheet, read_sheet

_PREDICTED = {"fold", "id", "image", "raw", "smoothed", "status"}  # the other columns of predictions.csv


def read_pots_sheet(table: Path, stages: list[str] | None, conventions: Conventions) -> Sheet | None:
    """None if the table is not one of pots and their stages or onsets."""
    columns = {**FRAME_COLUMNS, "tray": [], **{name: [] for name in stages or PAPER_STAGES}}
    try:
        sheet = read_sheet(table, POT, columns, conventions)
    except MissingColumns:
        return None
    counts = [
        column for column in sheet.cells if is_one_of(column, ["count", "cumulative", "germinated", "emerged", "start"])
    ]
    later = (stages or stages_in_header(sheet) or PAPER_STAGES)[1:]
    has_onsets = any(name in sheet for name in later) and ("time" not in sheet or not counts)
    return sheet if has_onsets or not counts else None


def has_frames(sheet: Sheet) -> bool:
    return "stage" in sheet and "time" in sheet


def read_onsets(
    sheet: Sheet,
    samples: Path,
    stages: list[str] | None,
    until: str | None,
    choices: lots.Choices,
    conventions: Conventions,
    own_onsets: Path | None,
) -> Onsets:
    """`own_onsets` is a person's onset sheet, which outranks a `sheet` of frames."""
    notes: list[str] = []
    pots, sheet = read_samples(samples, choices, conventions, notes), sheet.without_summary_rows(notes)
    if has_frames(sheet):
        if until:
            raise InputError(f"--until has no effect, since {sheet.name} shows when each pot was last seen. Remove it.")
        named = [column[2:] for column in sheet.cells if column.startswith("p_")]
        stages, noted = stages or named or PAPER_STAGES, _read_own(own_onsets, stages or named, conventions, notes)
        used = {*FRAME_COLUMNS, *_PREDICTED, *(f"p_{name}" for name in named)}
    else:
        noted = OnsetSheet.of(sheet, stages)
        stages, used = noted.stages, noted.columns
    left_out = _left_out(pots, sheet, noted, notes)

    rows = _rows_of(sheet, pots, left_out, samples)
    if rows.empty:
        raise InputError(f"{sheet.name}: every pot is unsown or unusable.")
    if has_frames(sheet):
        table, looks = from_frames(sheet.only(sheet.cells.index.isin(rows.index)), rows, stages, notes)
        if noted:
            own = from_times(noted, _rows_of(noted.sheet, pots, left_out, samples), None, notes, looks)
            table = overruled(table, own)
    else:
        assert noted
        table = from_times(noted, rows, until, notes)
    if not choices.lot:
        _refuse_other_lots(sheet, rows["lot"], samples)
    notes += [f"{sheet.name}: {remark}" for remark in sheet.unused({"pot", "tray", *used})]
    if absent := sorted({pot for pot in pots.index if folded(pot) not in left_out} - set(table["pot"])):
        notes.append(
            f"{len(absent):,} pots of {samples.name} have no usable record and are left out: {listed(absent, 4)}."
        )
    if table["source"].nunique() > 1:
        sources = table["source"].value_counts()
        notes.append(f"{sources[PERSON]:,} onsets are a person's, and the other {sources[MODEL]:,} are the model's.")
    first = rows["sown"].min()
    if conventions.clock.may_miss_summer_time(first, first + pd.Timedelta(hours=table["start"].max())):
        notes.append("If the clocks changed for summer time during this experiment, give --time-zone.")
    table = table.assign(lot=table["pot"].map(pots["lot"]), count=1)
    if choices.replicate != [lots.NO_REPLICATES]:
        table = _with_replicates(table, pots, sheet, rows)
    return Onsets(table, notes=notes)


def _read_own(path: Path | None, stages: list[str], conventions: Conventions, notes: list[str]) -> OnsetSheet | None:
    if path is None:
        return None
    stages = stages or PAPER_STAGES
    sheet = read_sheet(path, POT, {name: [] for name in stages}, conventions).without_summary_rows(notes)
    noted = OnsetSheet.of(sheet, stages if all(name in sheet for name in stages[1:]) else None)
    if unknown := [name for name in noted.stages[1:] if name not in stages]:
        raise InputError(
            f"{path} has onsets of {listed(unknown)}, but the model's stages are {listed(stages[1:])}. "
            "Rename its columns, or go without it with --onsets none."
        )
    notes.append(f"The onsets in {path} outrank the model's.")
    notes += [f"{sheet.name}: {remark}" for remark in sheet.unused({"tray", *noted.columns})]
    return noted


def _left_out(pots: pd.DataFrame, sheet: Sheet, noted: OnsetSheet | None, notes: list[str]) -> set[str]:
    """The folded names of the pots that any of the sheets calls unsown or unusable."""
    marks = [pots["status"]]
    if has_frames(sheet) and "status" in sheet:
        marks.append(statuses(sheet, ["status"]).set_axis(sheet.cells["pot"]))
        if noted:  # The onset sheet may have been corrected since the model was run.
            marks[-1] = marks[-1][~marks[-1].index.isin(noted.sheet.cells["pot"])]
    if noted:
        marks.append(noted.status.set_axis(noted.sheet.cells["pot"]))
    marked = pd.concat([each[each != ""] for each in marks])
    marked = marked[~marked.index.duplicated()]
    for status, own in marked.groupby(marked):
        notes.append(f"{len(own):,} {status} pots are left out: {listed(own.index, 4)}.")
    return set(map(folded, marked.index))


def _rows_of(sheet: Sheet, pots: pd.DataFrame, left_out: set[str], samples: Path) -> pd.DataFrame:
    """For each row of the sheet whose pot is not left out, that pot's row of `pots`."""
    known, cells = {folded(name): name for name in pots.index}, sheet.text("pot")
    cells = cells[~cells.isin([name for name in cells.unique() if folded(name) in left_out])]
    pot = cells.map({name: known.get(folded(name)) for name in cells.unique()})
    sheet.refuse(
        pot.isna(), "pot", f"is not in {samples}. Add it there, with unsown as its sowing time if it is empty."
    )
    return pots.loc[pot].reset_index().set_axis(pot.index)


def _refuse_other_lots(sheet: Sheet, lot: pd.Series, samples: Path) -> None:
    """A treatment may have been noted beside the onsets instead."""
    factors = [column for column in sheet.cells if is_one_of(column, ["lot", *FACTORS])]
    if splitting := [name for name in factors if (sheet.cells[name].groupby(lot).nunique() > 1).any()]:
        raise InputError(
            f"{sheet.name}: {listed(splitting)} could tell lots apart, but lots come from {samples}. "
            "Move the column there, or say with --lot which columns of that sheet make a lot."
        )


def _with_replicates(table: pd.DataFrame, pots: pd.DataFrame, sheet: Sheet, rows: pd.DataFrame) -> pd.DataFrame:
    """A pot's replicate is in the samples sheet. Or it is its tray, from a column or from a name like `tray1-A1`."""
    if "replicate" in pots:
        return table.assign(replicate=table["pot"].map(pots["replicate"]))
    names = table["pot"].str.extract(r"^(?:(.*)[-_ ])?([A-Za-z]{1,2}\d+)$")
    trays = names[0].fillna("") if names[1].notna().all() else pd.Series("", table.index)
    if "tray" in sheet and (sheet.cells["tray"] != "").any():
        trays = table["pot"].map(sheet.cells["tray"].groupby(rows["pot"]).first()).fillna(trays)
    return table.assign(replicate=trays.replace("", "first tray")) if (trays != "").any() else table
