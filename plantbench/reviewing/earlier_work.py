"""The onset sheet that a time-lapse already has. `review` shows it, and saves it again with nothing lost."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats.onset_sheet import OnsetSheet
from plantbench.formats.tree import Tree, folded, stem
from plantbench.reviewing.filmstrips import Filmstrip
from plantbench.reviewing.suggestions import frame_at
from plantbench.tables.columns import POT, bare
from plantbench.tables.sheets import SHEETS
from plantbench.tables.writing import guarded

TIME_FORMAT = "%Y-%m-%d %H:%M:%S"


@dataclass
class EarlierWork:
    noted: OnsetSheet
    row_of: dict[str, int]  # by pot

    @classmethod
    def of(cls, tree: Tree, pots: list[str], stages: list[str] | None) -> EarlierWork | None:
        files = [name for name in tree.ending(*SHEETS) if stem(name).lower() == "onsets"]
        if len(files) > 1:
            raise InputError(f"{tree.path}: {listed(files)} all have onsets, but review saves one sheet. Join them.")
        if not files:
            return None
        sheet = tree.sheet(files[0], POT, {name: [] for name in stages or []})
        known = {folded(pot): pot for pot in pots}
        pot = sheet.text("pot").map(folded).map(known)
        sheet.refuse(pot.isna(), "pot", f"is not one of the pots ({listed(pots, 4)}).")
        return cls(OnsetSheet.of(sheet, stages), dict(zip(pot, pot.index, strict=True)))

    @property
    def own_columns(self) -> list[str]:
        """Those that the user added, such as notes."""
        return [column for column in self.noted.sheet.cells if column not in self.noted.columns]

    def cells(self, pot: str) -> list[str]:
        """The pot's row in the page's columns. Times are spelt as the page spells them, so that all read alike."""
        noted, row = self.noted, self.row_of[pot]
        onsets = []
        for stage in noted.times:
            time = noted.times.at[row, stage]
            text = _spelt(time)[: 10 if noted.whole_days.at[row, stage] else None] or "never"
            onsets.append(f"by {text}" if noted.already.at[row, stage] else text)
        looks = [*noted.after.loc[row], noted.until[row]]
        own = map(guarded, noted.sheet.cells.loc[row, self.own_columns])
        typed = [noted.sheet.cells.at[row, column] for column in noted.columns if bare(column) == "status"]
        return [guarded(pot), *onsets, *map(_spelt, looks), noted.status[row] or guarded("".join(typed)), *own]

    def answer(self, pot: str, strip: Filmstrip) -> dict[str, Any]:
        row = self.row_of[pot]
        return {
            "frames": [frame_at(strip, time) for time in self.noted.times.loc[row]],
            "status": self.noted.status[row],
        }


def _spelt(time: pd.Timestamp) -> str:
    return "" if pd.isna(time) else time.strftime(TIME_FORMAT)
