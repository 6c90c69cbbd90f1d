"""Tables on their way out."""

import io
import re
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from plantbench.files import write_bytes

_MARKS_UTF8 = sys.platform == "win32"  # Without a byte-order mark, Excel reads a CSV file in the system's code page.
_FORMULA = r"^('*[=+\-@\t\r])"


def write_parquet(path: Path, table: pd.DataFrame) -> None:
    write_bytes(path, table.to_parquet(index=False))


def exact_csv(table: pd.DataFrame) -> bytes:
    """For programs: every name and number reads back unchanged."""
    buffer = io.BytesIO()
    pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), buffer)
    return buffer.getvalue()


def guarded(text: str) -> str:
    """With a leading apostrophe, if a spreadsheet would run it as a formula."""
    return re.sub(_FORMULA, r"'\1", text)


def spreadsheet_csv(table: pd.DataFrame, header: bool = True) -> bytes:
    """For people: text that a spreadsheet would run as a formula gets a leading apostrophe."""
    table = table.rename(columns=lambda name: guarded(str(name)))
    texts = table.select_dtypes(exclude=["number", "bool", "datetime"])
    safe = {name: texts[name].astype("string").str.replace(_FORMULA, r"'\1", regex=True) for name in texts}
    encoding = "utf-8-sig" if header and _MARKS_UTF8 else "utf-8"
    return table.assign(**safe).to_csv(index=False, header=header, lineterminator="\n").encode(encoding)


def unguarded(cells: pd.Series) -> pd.Series:
    """Undo `spreadsheet_csv`'s apostrophe."""
    return cells.str.replace(r"^'('*[=+\-@\t\r])", r"\1", regex=True)


def xlsx_bytes(tabs: dict[str, pd.DataFrame]) -> bytes:
    buffer = io.BytesIO()
    as_text = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
    with pd.ExcelWriter(buffer, engine="xlsxwriter", engine_kwargs=as_text) as book:
        for name, table in tabs.items():
            table.to_excel(book, sheet_name=name, index=False, freeze_panes=(1, 0))
            book.sheets[name].autofit()
    return buffer.getvalue()
