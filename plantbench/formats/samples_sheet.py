"""The sheet that gives each pot its lot, its sowing time and its tray."""

from pathlib import Path

import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats import lots
from plantbench.formats.onset_sheet import statuses
from plantbench.formats.tree import folded
from plantbench.tables.columns import FACTORS, POT, SOWN, is_one_of
from plantbench.tables.sheets import Conventions, read_sheet


def read_samples(path: Path, choices: lots.Choices, conventions: Conventions, notes: list[str]) -> pd.DataFrame:
    """Indexed by pot: `status` and, where that is empty, `lot`, `sown`, any `replicate`, and `slack`.

    `slack` is the hours by which sowing may have been later.
    """
    sheet = read_sheet(path, {**POT, **SOWN}, {"lot": [], "status": []}, conventions).without_summary_rows(notes)
    sheet.refuse(sheet.text("pot").map(folded).duplicated(), "pot", "is listed twice. Keep one row.")
    status = statuses(sheet, [column for column in ("status", "sown") if column in sheet])
    if "lot" in sheet:
        status = status.mask(sheet.cells["sown"] == "", statuses(sheet, ["lot"]).mask(status != "", status))
    every_pot = pd.DataFrame({"pot": sheet.cells["pot"], "status": status})
    if (status != "").all():
        raise InputError(f"{path}: every pot is marked as {listed(status.unique())}.")
    sheet = sheet.only(status == "")
    sheet.refuse(sheet.cells["sown"] == "", "sown", "is empty. Fill it in, or write unsown.")
    by = [] if choices.lot == [lots.ONE_LOT] else lots.lot_columns(sheet, choices.lot)
    pots = pd.DataFrame({"sown": sheet.times("sown"), "lot": lots.lot_names(sheet, by)})
    pots["slack"] = 24 * sheet.whole_days("sown")
    replicates = lots.chosen_replicates(sheet, choices.replicate, without=["pot", *by])
    if replicates:
        pots["replicate"] = lots.lot_names(sheet, replicates)
    used = {"pot", "sown", *by, *replicates} | ({"status"} if len(pots) < len(every_pot) else set())
    if not choices.lot:
        # Where the lots are named, only a known treatment casts doubt. Otherwise any column that groups pots does.
        suspects = [
            column
            for column in lots.unused_columns(sheet, used)
            if is_one_of(column, FACTORS) or (not by and sheet.cells[column].duplicated().any())
        ]
        lots.refuse_pooling(sheet, by, pots["lot"], suspects)
    notes += [f"{sheet.name}: {remark}" for remark in sheet.unused(used)]
    if pots["slack"].any():
        notes.append(f"{sheet.name}: a sowing date without a time stands for any time on that day.")
    return every_pot.join(pots).set_index("pot")
