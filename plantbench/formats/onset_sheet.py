"""A sheet with a row for each pot, and a column for each stage with the time at which it was first seen."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats.tree import folded
from plantbench.tables.columns import FACTORS, REPLICATES, SOWN, TIME, bare, is_one_of, plain
from plantbench.tables.dataset import PAPER_STAGES
from plantbench.tables.sheets import Sheet

UNSOWN, UNUSABLE = "unsown", "unusable"
#: What people write for a pot that is to be left out.
STATUSES = dict.fromkeys(("unsown", "not_sown", "empty", "no_seed"), UNSOWN)
STATUSES |= dict.fromkeys(("unusable", "exclude", "excluded", "discard", "discarded"), UNUSABLE)
_KEPT = ("", "ok", "sown", "used", "done", "germinated", "emerged", "not_germinated", "not_emerged", "alive", "dead")
_NEVER = ["never", "-", "–", "na", "n/a", "none"]
_ALREADY = r"(?i)^(?:by|before|already(?: up)?(?: by| at)?|<=?|≤)\s*(?=\d)"
_NO_STAGE = re.compile(
    r"pot$|status$|until$|source$|camera$|notes?$|comments?$|remarks?$|unnamedcolumn|.*after$|"
    r".*(?:observer|observed|checked|scored|review|harvest|lastseen|lastlook|watered|photo|film|start|planted)"
)
_DAY = pd.Timedelta(days=1)


@dataclass
class OnsetSheet:
    """The tables have the sheet's rows, and a column for each stage but the first.

    Attributes:
        times: When each stage was first seen. NaT where it never was.
        after: The last look before that, from a column like `emergence_after`. NaT where it is not given.
        already: Whether the stage was there at the first look, written like `by 2022-04-12 09:00`.
        whole_days: Whether the time is a date alone.
        until: When each pot was last seen. NaT where it is not given.
        status: `unsown`, `unusable` or an empty text.
        columns: Those of the sheet that are used.
    """

    sheet: Sheet
    stages: list[str]
    times: pd.DataFrame
    after: pd.DataFrame
    already: pd.DataFrame
    whole_days: pd.DataFrame
    until: pd.Series
    status: pd.Series
    columns: set[str]

    @classmethod
    def of(cls, sheet: Sheet, stages: Sequence[str] | None) -> OnsetSheet:
        """Without `stages`, the first is `soil` and the header names the others."""
        stages = list(stages or stages_in_header(sheet) or PAPER_STAGES)
        later = stages[1:]
        if absent := [stage for stage in later if stage not in sheet]:
            raise InputError(
                f"{sheet.name}: there is no stage column, nor onset columns named {listed(absent)}; found "
                f"{listed(sheet.cells.columns)}. Rename the columns, or set data.stages=[first,second,...]."
            )
        sheet.refuse(sheet.text("pot").map(folded).duplicated(), "pot", "is listed twice. Keep one row.")
        column_of = {bare(column): column for column in sheet.cells}
        afters = {stage: column for stage in later if (column := column_of.get(bare(f"{stage}_after")))}
        until, status_column = column_of.get("until"), column_of.get("status")
        status = statuses(sheet, [*filter(None, [status_column]), *later])

        cells, already = sheet.cells.copy(), {}
        for stage in later:
            already[stage] = cells[stage].str.contains(_ALREADY) & (status == "")
            is_none = cells[stage].str.casefold().isin(_NEVER) | (status != "")
            cells[stage] = cells[stage].str.replace(_ALREADY, "", regex=True).mask(is_none, "")
        sheet = replace(sheet, cells=cells)
        timed = [*later, *afters.values(), *filter(None, [until])]
        times = sheet.all_times(timed, blank=True)
        never = pd.Series(pd.NaT, cells.index, "datetime64[us]")
        read = cls(
            sheet,
            stages,
            times=times[later],
            after=pd.DataFrame({stage: times[afters[stage]] if stage in afters else never for stage in later}),
            already=pd.DataFrame(already),
            whole_days=pd.DataFrame({stage: sheet.whole_days(stage) for stage in later}),
            until=times[until] if until else never,
            status=status,
            columns={"pot", *timed, *filter(None, [status_column])},
        )
        read._check_order(afters)
        return read

    def _check_order(self, afters: dict[str, str]) -> None:
        sheet, times = self.sheet, self.times
        for before, stage in pairwise(times):
            latest = times[stage].mask(self.whole_days[stage], times[stage] + _DAY)
            sheet.refuse(latest < times[before], stage, f"is earlier than {before}. Onsets must be in order.")
            sheet.refuse(times[stage].notna() & times[before].isna(), stage, f"is given, but {before} is not.")
        for stage, column in afters.items():
            sheet.refuse(self.after[stage] >= times[stage], column, f"is not before {stage}. Correct it or empty it.")


def statuses(sheet: Sheet, columns: list[str]) -> pd.Series:
    """`unsown`, `unusable` or an empty text for each row, from a word in any of the columns."""
    status = pd.Series("", sheet.cells.index)
    for column in columns:
        cells = sheet.cells[column]
        found = cells.map({text: STATUSES.get(plain(text), "") for text in cells.unique()})
        if bare(column) == "status":  # An unknown word could mean that there is no seed.
            is_known = (found != "") | cells.isin([text for text in cells.unique() if plain(text) in _KEPT])
            sheet.refuse(~is_known, column, "is not known. Write unsown, unusable or ok, or rename the column.")
        status = status.mask(status == "", found)
    return status


def stages_in_header(sheet: Sheet) -> list[str] | None:
    """The paper's stages if the sheet has them all. Otherwise `soil`, then each column that holds onsets."""
    if all(stage in sheet for stage in PAPER_STAGES[1:]):
        return PAPER_STAGES
    others = ["lot", *FACTORS, *REPLICATES, "sown", *SOWN["sown"], "time", *TIME["time"]]
    later = []
    for column in sheet.cells:
        texts = pd.Series(sheet.cells[column].unique())
        is_time = texts.str.contains(r"\d+[-./ ]\w+[-./ ]+\d|(?:^|[^\d.,])\d{8}")
        if is_one_of(column, others) or _NO_STAGE.match(bare(column)):
            continue
        # A stage that no pot reached has no time to show for it.
        is_unreached = texts.str.casefold().eq("never").any() or column in PAPER_STAGES[1:]
        if is_time.any() or is_unreached:
            later.append(column)
    return [PAPER_STAGES[0], *later] if later else None
