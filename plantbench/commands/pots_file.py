"""Adding trays to a pots.csv, in which the user may have added columns and moved boxes since it was written."""

from pathlib import Path

import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.files import digest
from plantbench.outputs import Outputs
from plantbench.phenotyping.boxes import centres
from plantbench.tables.columns import POT, SIDES
from plantbench.tables.dataset import BOX
from plantbench.tables.sheets import read_sheet
from plantbench.tables.writing import spreadsheet_csv


def add_pots(outputs: Outputs, file: Path, new: pd.DataFrame) -> pd.DataFrame:
    """Write one camera's new pots in place of those of the same name or place, and return all of that camera's.

    Only rows that are as `pots` wrote them are replaced. Every other row and column is kept.
    """
    table, camera = new, new["camera"].iloc[0]
    if file.is_file():
        old = _read(file)
        if old is not None and set(_fingerprints(new)) <= set(_fingerprints(old)):
            return old[old["camera"] == camera]
        if old is None or not outputs.has_recorded(file.name):
            outputs.check(file.name)
        else:
            table = _merged(outputs, file, old, new)
    outputs.write(file.name, spreadsheet_csv(table), checked=not file.is_file())
    for fingerprint in _fingerprints(new):
        outputs.record(file.name, fingerprint)
    return table[table["camera"] == camera]


def _read(file: Path) -> pd.DataFrame | None:
    """None if the file could not be written again without losing something."""
    try:
        sheet = read_sheet(file, {**POT, **SIDES}, {"camera": [], "tray": []})
        boxes = {side: sheet.numbers(side) for side in BOX}
    except InputError:
        return None
    if sheet.header_row > 1:
        return None
    is_whole = all((values % 1 == 0).all() for values in boxes.values())
    old = sheet.cells.assign(**boxes).astype(dict.fromkeys(BOX, int if is_whole else float))
    return old.assign(**{column: "" for column in ("camera", "tray") if column not in old})


def _fingerprints(pots: pd.DataFrame) -> list[str]:
    return [
        digest([row.camera.strip(), row.pot, *(float(getattr(row, side)) for side in BOX)]) for row in pots.itertuples()
    ]


def _merged(outputs: Outputs, file: Path, old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    is_here = old["camera"] == new["camera"].iloc[0].strip()
    if shared := sorted(set(old["pot"][~is_here]) & set(new["pot"])):
        raise InputError(
            f"{file}: another camera already has pots named {listed(shared, 3)}. Name this tray with --tray."
        )
    x, y = centres(old[BOX].to_numpy(float)).T[..., None]
    xmin, ymin, xmax, ymax = new[BOX].to_numpy().T
    is_covered = is_here & ((xmin <= x) & (x < xmax) & (ymin <= y) & (y < ymax)).any(axis=1)
    same_tray = is_here & (old["tray"].isin(new["tray"]) | old["pot"].isin(new["pot"]))
    if same_tray.any() and not (same_tray & is_covered).any():
        raise InputError(
            f"{file}: there are already pots named {listed(old['pot'][same_tray], 3)}, elsewhere in the frame. "
            "Name this tray with --tray, or remove their rows."
        )
    # A tray is replaced whole or not at all. A neighbour that is only touched stays.
    is_replaced = same_tray | (is_covered.groupby([old["camera"], old["tray"]]).transform("mean") > 0.5)
    replaced, own_columns = old[is_replaced], [column for column in old if column not in new]
    is_edited = [not outputs.has_recorded(file.name, fingerprint) for fingerprint in _fingerprints(replaced)]
    loses_cells = (replaced[own_columns] != "").any(axis=1) & ~replaced["pot"].isin(new["pot"])
    if len(lost := replaced["pot"][loses_cells | pd.Series(is_edited, replaced.index, bool)]):
        raise InputError(
            f"{file}: the rows of {listed(lost, 3)} have been changed since `plantbench pots` wrote them, and would be "
            "replaced. Remove those rows, or write somewhere else."
        )
    kept_cells = replaced[["pot", *own_columns]].drop_duplicates("pot")
    return pd.concat([old[~is_replaced], new.merge(kept_cells, on="pot", how="left")], ignore_index=True)
