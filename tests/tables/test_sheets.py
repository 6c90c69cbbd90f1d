from datetime import datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from plantbench import InputError
from plantbench.formats.frame_times import time_in_name
from plantbench.tables.sheets import parse_sheet, read_sheet
from plantbench.tables.writing import exact_csv, spreadsheet_csv, xlsx_bytes

COLUMNS = {"pot": [], "sown_at": [], "mass": []}
CLEAN = "pot,sown_at,mass\né 1,2022-04-13 09:30,1.5\n007,2022-04-03 10:00,2\n"
WANTED = (["é 1", "007"], [datetime(2022, 4, 13, 9, 30), datetime(2022, 4, 3, 10)], [1.5, 2.0])


def values(sheet):
    return sheet.names("pot").tolist(), sheet.times("sown_at").tolist(), sheet.numbers("mass").tolist()


def dated(first, second):
    return CLEAN.replace("2022-04-13 09:30", first).replace("2022-04-03 10:00", second)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "Trial 7, spring\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.strip(),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("pot,sown_at,mass", "POT,Sown At,Mass"),
        dated("13/04/2022 09:30", "03/04/2022 10:00"),
        dated("4/13/22 9:30 AM", "4/3/22 10:00 AM"),
        dated("13.04.2022 09:30", "03.04.2022 10:00"),
        dated("13 Apr 2022 09:30", "2022/04/03 10:00"),
        dated("2022-04-13T09:30:00+02:00", "2022-04-03T09:00:00+01:00"),
    ],
)
def test_a_sheet_as_people_save_it_gives_the_clean_values(text):
    assert values(parse_sheet(text.encode(), "a.csv", COLUMNS)) == WANTED


def test_a_workbook_with_a_title_gives_the_clean_values(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="about")
        pd.DataFrame(dict(zip(["Pot", "Sown at", "Mass"], WANTED, strict=True))).to_excel(book, index=False, startrow=2)
    assert values(read_sheet(tmp_path / "a.xlsx", COLUMNS)) == WANTED


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (dated("03/04/2022", "05/04/2022").encode(), "day or the month"),
        (dated("13/04/2022", "04/13/2022").encode(), "day or the month"),
        (("title\n" + dated("April", "2022-04-03")).encode(), "row 3: sown_at 'April' is not a time"),
        (dated("44664.4", "2022-04-03").encode(), "row 2: sown_at '44664.4' is not a time"),
        (CLEAN.replace("1.5", '"1,500"').encode(), "row 2: mass '1,500' is not a number"),
        (CLEAN.replace("\n007", "\n\n").encode(), "row 4: pot '' is empty"),
        (CLEAN.replace("1.5", "1,5").encode(), "Expected 3 columns, got 4"),
        (CLEAN.replace("mass", "weight").encode(), "no column is named mass"),
        (b"pot,pot,sown_at,mass\n1,2,3,4", "pot more than once"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"", "no column is named"),
        (b"pot,sown_at,mass\n", "no rows below the header"),
        (CLEAN.replace("007", "É  1").encode(), "row 3: pot 'É  1' is spelled 'é 1' further up"),
    ],
)
def test_an_unclear_sheet_is_refused_with_its_cause(data, cause):
    with pytest.raises(InputError, match=f"a.csv.*{cause}"):
        values(parse_sheet(data, "a.csv", COLUMNS))


@given(
    st.lists(
        st.tuples(st.from_regex(r"[a-zé][a-z ,;\"\n]{0,8}x", fullmatch=True), st.floats(allow_nan=False)), min_size=1
    )
)
def test_what_is_written_for_programs_reads_back_exactly(rows):
    sheet = parse_sheet(exact_csv(pd.DataFrame(rows, columns=["id", "x"])), "a.csv", {"id": [], "x": []})
    assert list(zip(sheet.text("id"), sheet.numbers("x"), strict=True)) == rows


def test_formulas_stay_text_in_spreadsheets(tmp_path):
    table = pd.DataFrame({"=name": ["=1+1", "@a", "b"], "n": [-1, 2, 3]})
    assert spreadsheet_csv(table) == b"'=name,n\n'=1+1,-1\n'@a,2\nb,3\n"
    (tmp_path / "a.xlsx").write_bytes(xlsx_bytes({"tab": table}))
    assert CalamineWorkbook.from_path(tmp_path / "a.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()[
        1
    ] == ["=1+1", -1]


@pytest.mark.parametrize(
    ("name", "time_format", "time"),
    [
        ("image_2024-03-13 14_17_28", None, datetime(2024, 3, 13, 14, 17, 28)),
        ("pos-165-003-019_2020-12-09-10-05_resized", None, datetime(2020, 12, 9, 10, 5)),
        ("IMG_20220403_143005123", None, datetime(2022, 4, 3, 14, 30, 5)),
        ("cam2_03.04.2022_14-30", "%d.%m.%Y_%H-%M", datetime(2022, 4, 3, 14, 30)),
        ("cam2_03.04.2022_14-30", None, None),
        ("frame_2022-13-40_10-00", None, None),
    ],
)
def test_times_in_file_names(name, time_format, time):
    assert time_in_name(name, time_format) == time
