"""Count, onset and sample sheets as laboratories keep them."""

from pathlib import Path

import pandas as pd
import pytest
import xlsxwriter

from plantbench import InputError, kinetics
from tests.tools import REAL, command, needs_real_data, write

DISHES = {1: [0, 4, 8, 2], 2: [1, 5, 6, 2]}  # 28 of 40; half of them by 2 + 4/14 days
LOT_A = [28, 40, 2.286, 2.75]


def long(header, row, looks=(1, 2, 3, 4)):
    lines = [
        row.format(dish=dish, day=day, before=n, new=counts[n], total=sum(counts[: n + 1]))
        for dish, counts in DISHES.items()
        for n, day in enumerate(looks)
    ]
    return "\n".join([header, *lines])


def wide(looks):
    return f"genotype,rep,Total Seeds,{looks}\nA,1,20,0,4,8,2\nA,2,20,1,5,6,2"


def figures(text, *options, name="counts.csv"):
    lots = command("kinetics", write(Path(name), text) if text else name, *options, "--json").json["lots"]
    return [[lot["emerged"], lot["sown"], round(lot["t50_emerged"], 3), round(lot["mean_time"], 3)] for lot in lots]


DATES = [f"2022-04-0{day}" for day in (5, 6, 7, 8)]
FORMS = {
    "a column for each day": (wide("D1,D2,D3,D4"), []),
    "days from last to first": ("D4,D3,D2,D1,seeds\n2,8,4,0,20\n2,6,5,1,20", []),
    "numbered columns": (wide("1,2,3,4"), []),
    "a title and a total": ("Trial 7,2022\n" + wide("Day 01,Day 02,Day 03,Day 04") + "\nTotal,,40,1,9,14,4", []),
    "a column for each date": (wide(",".join(DATES)), ["--sown", "2022-04-04"]),
    "wide running totals": ("rep,seeds,1d,2d,3d,4d\n1,20,0,4,12,14\n2,20,1,6,12,14", ["--counts", "cumulative"]),
    "a column for each dish": ("day,Rep 1,Rep 2\n1,0,1\n2,4,5\n3,8,6\n4,2,2", ["--seeds-per-replicate", 20]),
    "replicates": (long("lot,rep,seeds,day,count", "A,{dish},20,{day},{new}"), []),
    "dishes with intervals": (long("lot,dish,seeds,start,end,count", "A,{dish},20,{before},{day},{new}"), []),
    "drcte's names": (
        long("Dish,Species,timeBef,timeAf,nSeeds", "{dish},A,{before},{day},{new}") + "\n1,A,4,Inf,6\n2,A,4,Inf,6",
        [],
    ),
    "dates": (long("dish,seeds,date,germinated", "{dish},20,{day},{new}", DATES), ["--sown", "4 April 2022"]),
    "a sowing column": (long("dish,seeds,sown,date,new", "{dish},20,2022-04-04 09:00,{day},{new}", DATES), []),
    "units in the header": (long("Dish,Sown,Time (d),Cumulative (n)", "{dish},20,{day},{total}"), []),
    "the user's names": (
        long("Schale;Tag;Keimlinge", "{dish};{day};{new}"),
        ["--column", "end=Tag", "--column", "count=Keimlinge", "--lot", "all", "--seeds-per-replicate", 20],
    ),
    "seeds that cannot be the lot's": (long("rep,day,count", "{dish},{day},{new}"), ["--seeds", 20]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_counts_gives_the_same_figures(form):
    text, options = FORMS[form]
    assert figures(text, *options) == [LOT_A]


@pytest.mark.parametrize(
    "text",
    [
        "seed,day,germinated\n1,2,1\n2,3,1\n3,3,1\n4,4,1\n5,7,0",
        "seed,day,germinated\n"
        + "".join(
            f"{seed},{day},{'yes' if day >= up else 'no'}\n"
            for seed, up in enumerate([2, 3, 3, 4, 9])
            for day in (2, 3, 4)
        ),
    ],
)
def test_a_row_for_each_seed(text):
    assert figures(text) == [[4, 5, 2.5, 3]]


def test_a_total_row_is_no_lot():
    result = kinetics(write(Path("a.csv"), "lot,day,count,seeds\nA,2,9,50\nA,4,3,50\nB,2,4,50\nTotal,8,16,150"))
    assert (result.lots["lot"].tolist(), "5 (Total)" in result.notes[-1]) == (["A", "B"], True)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("day,germinated\n2,1\n4,4\n6,8\n8,10\n10,10", ["--seeds", 50], "germinated never falls, so it is ambiguous"),
        ("day,count\n2,1\n4,4\n6,8\n8,10\n10,10", ["--seeds", 50], "count never falls"),
        (
            'day,count,note\n2,3,\n4,9,"mould on one\n6,12,\n8,5,\n',
            ["--seeds", 50],
            "row 3: a cell opens with a quotation",
        ),
        ('day,count,note\n2,3,"\n4,9,"\n6,1,\n', ["--seeds", 50], "row 2: a cell opens with a quotation"),
        ("day,count\n2,3\n,19\n6,12", ["--seeds", 50], "row 3: day '' is empty"),
        ("day,count\n2,12\n6,3\n,15", [], "row 4: day '' is empty"),
        ("day,count,seeds\n2,3,inf", [], "row 2: seeds 'inf' is not a whole number"),
        ("start,end,count,seeds\n0,1,5,25\n0,1,4,25", [], "row 3: end '1' is there twice"),
        (long("rep,day,count", "{dish},{day},{new}"), ["--seeds", 40], "of a lot or of a replicate"),
        (long("dish,Sorte,seeds,day,count", "{dish},v{dish},20,{day},{new}"), [], "Sorte could tell lots apart"),
        ("Sorte,Tag,Keimlinge\nA,1,5\nA,2,9\nA,3,4", ["--seeds", 50], "Counts need a column of times"),
        (FORMS["replicates"][0].replace("A,1,20,2", "A,,20,2"), [], "row 3: rep '' is empty"),
        (FORMS["replicates"][0].replace("A,1,20,2", "A,11,20,2"), [], "row 3: rep '11' has no other row"),
        (FORMS["dates"][0], [], "give the sowing date"),
        (wide("1h,D2,D3,D4"), [], "not all in one unit"),
        (wide("D1,D2,D3,D4").replace("5,6", "5,x"), [], "row 3: the number 'x' is not a number"),
        (wide("D1,D2,D3,D4"), ["--until", "2022-04-04"], "--until has no effect"),
        (wide("D1,D2,D3,D4"), ["--stages", "soil"], "two or more different names"),
    ],
)
def test_counts_that_could_be_misread_are_refused(text, options, cause):
    assert cause in command("kinetics", write(Path("counts.csv"), text), *options, status=2).err


def workbook(name, tabs, change=lambda tab: None):
    with xlsxwriter.Workbook(name) as book:
        for title, rows in tabs.items():
            tab = book.add_worksheet(title)
            for number, row in enumerate(rows):
                tab.write_row(number, 0, row)
        change(tab)
    return name


COUNTS = [["day", "germinated"], [1, 2], [2, 9], [3, 4]]


def test_a_legend_on_another_tab_is_not_the_table():
    legend = [["column", "meaning"], ["day", "days after sowing"], ["germinated", "new seedlings"]]
    workbook("a.xlsx", {"data": COUNTS, "legend": legend})
    assert figures(None, "--seeds", 20, name="a.xlsx") == [[15, 20, 1.611, 2.133]]


def test_a_far_cell_is_named_before_the_tab_is_loaded(monkeypatch):
    workbook("a.xlsx", {"data": COUNTS}, lambda tab: tab.write("Z1048576", "x"))
    monkeypatch.delattr("plantbench.tables.grids.CalamineWorkbook")
    with pytest.raises(InputError, match="far outside the table, at Z1048576"):
        kinetics("a.xlsx", seeds=20)


@needs_real_data
@pytest.mark.parametrize(
    ("name", "by", "seeds", "looks"),
    [
        ("gcdata", ["Genotype"], "Total Seeds", r"Day\d+"),
        ("prosopis", ["nacl", "temp"], "seeds", r"D\d+"),
        ("alfalfaSG", ["Temp"], "nViable", r"\d+"),
    ],
)
def test_published_wide_tables_are_read_as_they_stand(name, by, seeds, looks):
    table = pd.read_csv(path := REAL / "kinetics" / f"{name}.csv")
    wanted = table.assign(up=table.filter(regex=f"^{looks}$").sum(axis=1)).groupby(by)[["up", seeds]].sum()
    assert kinetics(path).lots[["emerged", "sown"]].to_numpy().tolist() == wanted.to_numpy().tolist()


@needs_real_data
def test_published_tables_of_intervals_are_read_as_they_stand():
    assert kinetics(REAL / "kinetics/verbascum.csv").lots["final_percent"].round().tolist() == [32, 84, 97]
    lots = kinetics(REAL / "kinetics/hordeum.csv", lot=["temp", "water"]).lots.set_index("lot")
    assert lots.loc["temp 16 / water -1.5", ["emerged", "sown"]].tolist() == [16, 80]


def intervals(onset, sown, *options, header="pot,up", status=0):
    write(Path("onsets.csv"), f"{header}\np0,{onset}")
    write(Path("samples.csv"), f"pot,sown\np0,{sown}")
    arguments = ["onsets.csv", "--samples", "samples.csv", "--stages", "soil,up", "--out", "out", *options]
    said = command("kinetics", *arguments, status=status)
    return said.err if status else pd.read_csv("out/intervals.csv")[["start", "end"]].round().to_numpy().tolist()


@pytest.mark.parametrize(
    ("onset", "sown", "options", "wanted"),
    [
        ("2022-03-28T09:00+02:00", "2022-03-25T09:00+01:00", [], [71, 71]),
        ("2022-03-28T07:00Z", "2022-03-25T09:00+01:00", [], [71, 71]),
        ("2022-03-28 09:00", "2022-03-25 09:00", ["--time-zone", "Europe/Paris"], [71, 71]),
        ("2022-03-28T07:00Z", "2022-03-25 09:00", ["--time-zone", "Europe/Paris"], [71, 71]),
        ("Thu 07/04/2022 09:00", "2022-04-04 09:00", [], [72, 72]),
        ("22-04-07 09:00", "22-04-04 09:00", ["--date-order", "ymd"], [72, 72]),
        ("07/04/2022 09:00", "04/04/2022 09:00", ["--date-order", "dmy"], [72, 72]),
        ("16/04/22 09:00", "13/04/22 09:00", [], [72, 72]),
        ("2022-04-07", "2022-04-04 15:00", [], [57, 81]),
        ("2022-04-07 09:00", "2022-04-04", [], [57, 81]),
    ],
)
def test_hours_from_sowing_are_true_whatever_the_clock(onset, sown, options, wanted):
    assert intervals(onset, sown, *options) == [wanted]


@pytest.mark.parametrize(
    ("onset", "sown", "options", "cause"),
    [
        ("22-04-07 09:00", "22-04-04 09:00", [], "the day or the year comes first"),
        ("22/04/07 09:00", "22/04/04 09:00", [], "the day or the year comes first"),
        ("07/04/2022 09:00", "2022-04-04 09:00", [], "the day or the month comes first"),
        ("2022-03-28T07:00Z", "2022-03-25 09:00", [], "--time-zone"),
        ("2022-04-07 09:00", "44655.375", [], "serial number"),
        ("#N/A", "2022-04-04 09:00", [], "'#N/A' is not a time"),
        ("never", "2022-04-04 09:00", ["--until", "2022-04-01"], "was sown after the last look"),
        ("2022-04-07 09:00", "2022-04-04 09:00", ["--time-zone", "Paris"], "is unknown"),
    ],
)
def test_times_that_could_be_misread_are_refused(onset, sown, options, cause):
    assert cause in intervals(onset, sown, *options, status=2)


ONSETS = "Pot,Cotyledons appear,Cotyledons open,First leaf\n" + "".join(f"p{n},2022-04-07 09:00\n" for n in range(4))


def samples(**columns):
    pd.DataFrame({"pot": [f"p{n}" for n in range(4)], "sown": "2022-04-04 09:00", **columns}).to_csv(
        "s.csv", index=False
    )
    return "s.csv"


def test_lots_come_from_any_column_that_names_a_treatment_and_are_never_pooled_unasked():
    onsets = write(Path("onsets.csv"), ONSETS)
    assert kinetics(onsets, samples(genotype=list("ABAB"))).lots["lot"].unique().tolist() == ["A", "B"]
    for columns in ({"Herkunft": list("ABAB")}, {"lot": "A", "temperature": [8, 8, 16, 16]}):
        with pytest.raises(InputError, match=f"{list(columns)[-1]} could tell lots apart"):
            kinetics(onsets, samples(**columns))
    assert kinetics(onsets, "s.csv", lot="temperature").lots["lot"].unique().tolist() == ["8", "16"]


def test_a_merged_cell_counts_for_all_its_rows_and_an_error_cell_is_not_never():
    rows = [["pot", "up"], *([f"p{n}"] for n in range(4))]
    workbook("merged.xlsx", {"a": rows}, lambda tab: tab.merge_range("B2:B5", "2022-04-07 09:00"))
    assert kinetics("merged.xlsx", samples(), stages=["soil", "up"]).lots["emerged"].tolist() == [4]
    workbook("error.xlsx", {"a": rows}, lambda tab: tab.write_formula("B3", "=1/0", None, "#DIV/0!"))
    with pytest.raises(InputError, match="row 3: up '#DIV/0!' is not a time"):
        kinetics("error.xlsx", samples(), stages=["soil", "up"])


def test_dark_in_another_language():
    def onset(no, yes):
        rows = f"p0;2022-04-05 20:00;0;{no}\np0;2022-04-06 04:00;0;{yes}\np0;2022-04-06 06:00;1;{no}"
        table = write(Path("stages.csv"), "pot;time;predicted;dark\n" + rows)
        return kinetics(table, samples(), stages=["soil", "up"]).onsets[["start", "end"]].to_numpy().tolist()

    assert onset("FALSCH", "WAHR") == onset("FALSE", "TRUE") == [[35, 45]]
    with pytest.raises(InputError, match="dark 'hell' is neither true nor false"):
        onset("hell", "dunkel")


def test_intervals_csv_reads_back_to_the_same_figures(timelapse):
    of_pots = kinetics(timelapse / "onsets.csv", timelapse / "samples.xlsx", "pots")
    of_counts = kinetics(write(Path("counts.csv"), wide("D1,D2,D3,D4").replace("A,", "=A,")), out="counts")
    for first, folder in ((of_pots, "pots"), (of_counts, "counts")):
        pd.testing.assert_frame_equal(kinetics(f"{folder}/intervals.csv").lots, first.lots, rtol=1e-4)
