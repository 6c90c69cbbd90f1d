"""Germination counts, by lot and replicate."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from plantbench.errors import InputError, listed
from plantbench.formats import lots
from plantbench.formats.count_layouts import COUNT, CUMULATIVE, END, OTHERS, read_long
from plantbench.tables.columns import bare
from plantbench.tables.sheets import Conventions, Sheet

_NEVER = ["", "inf", "infinity", "∞", "na", "never"]
_MOST_SEEDS = 10**9


@dataclass
class Onsets:
    """`table` has `lot, stage, start, end, count`, any `replicate`, and `pot` and `source` where pots are known."""

    table: pd.DataFrame
    unit: str = "hours from sowing"
    notes: list[str] = field(default_factory=list)
    simulated: bool = False


@dataclass
class CountOptions:
    """The options of `kinetics` that say how counts are read."""

    seeds: int | None = None
    seeds_per_replicate: int | None = None
    sown: str | None = None
    counts: str | None = None


def read_counts(path: Path, options: CountOptions, choices: lots.Choices, conventions: Conventions) -> Onsets:
    sheet, unit = read_long(path, conventions)
    notes: list[str] = []
    sheet = sheet.without_summary_rows(notes)
    if "sown" in sheet and "seeds" not in sheet and sheet.is_numeric("sown"):  # so many, rather than then
        sheet.cells = sheet.cells.rename(columns={"sown": "seeds"})
        sheet.spellings["seeds"] = sheet.spellings["sown"]
    if "count" not in sheet and "cumulative" not in sheet:  # Our own intervals.csv has a row for each pot.
        sheet.cells["count"], sheet.spellings["count"] = "1", "count"
        unit = sheet.cells["unit"].iloc[0] if "unit" in sheet else "hours"
    column = "count" if "count" in sheet else "cumulative"
    if column in sheet.merged:
        raise InputError(f"{path}: some counts are merged over several cells. Give each look its own count.")

    table = _rows(sheet, choices, notes)
    table["end"], is_dated = _ends(sheet, options.sown)
    is_per_seed = "seed" in sheet and column == "count" and "start" not in sheet
    table["count"] = sheet.booleans(column).astype(int) if is_per_seed else _whole_numbers(sheet, column, "seedlings")
    table = table.sort_values(["dish", "end"], kind="stable")
    if is_per_seed:
        table = _one_row_for_each_seed(sheet, table)
    else:
        table = _with_starts(sheet, table, options)
        table["count"] = _new_seedlings(sheet, table, column, options.counts, notes)
    table = pd.concat([table, _never_seen(sheet, table, options)], ignore_index=True)
    if table.empty or (table.groupby("lot")["count"].sum() == 0).any():
        raise InputError(f"{path}: there is a lot with no seeds. Remove its rows.")

    unit, of_pots = "days" if is_dated else unit, ["pot", "source"] if _is_of_pots(sheet) else []
    return Onsets(
        table.filter(["lot", "stage", "start", "end", "count", "replicate", *of_pots]),
        f"{unit} from sowing" if unit else "the table's own unit",
        notes,
        simulated="simulated" in sheet and sheet.booleans("simulated").any(),
    )


def _is_of_pots(sheet: Sheet) -> bool:
    """As our own intervals.csv is, where a pot is one seed and not a dish of them."""
    return "pot" in sheet and "start" in sheet and "stage" in sheet


def _rows(sheet: Sheet, choices: lots.Choices, notes: list[str]) -> pd.DataFrame:
    """Each row's `lot` and `stage`, and a number for its `dish`: the seeds that were counted together."""
    chosen = choices.lot
    by = [] if chosen == [lots.ONE_LOT] else lots.lot_columns(sheet, chosen)
    table = pd.DataFrame({"lot": lots.lot_names(sheet, by), "stage": "emergence"})
    if "stage" in sheet:
        table["stage"] = sheet.names("stage")
    if "pot" in sheet:
        table["pot"] = sheet.cells["pot"]
    used = {*END, *COUNT, *CUMULATIVE, *OTHERS, *by} - {"lot"} | set(by)
    if _is_of_pots(sheet):
        table["source"], used = sheet.cells.get("source", ""), used | {"source", "unit"}
    units = lots.chosen_replicates(sheet, choices.replicate, without=by)
    replicates = list(dict.fromkeys([*lots.chosen_replicates(sheet, [], without=by), *units]))
    keys = [table["lot"], table["stage"], *(sheet.names(column) for column in replicates)]
    dishes = sheet.cells.groupby(keys, sort=False).ngroup()

    rows = dishes.groupby(dishes).transform("size")
    if replicates and "seed" not in sheet and "start" not in sheet and sheet.rows is None and rows.median() > 1:
        sheet.refuse(
            rows == 1, replicates[0], "has no other row, so it may be a slip. Give each replicate all its looks."
        )

    # A column that changes from look to look, like the day's temperature, is no treatment. One that tells apart two
    # rows of the same dish and time, or is the same throughout each dish, may be.
    looks = [dishes, sheet.cells["end"], *([sheet.cells["seed"]] if "seed" in sheet else [])]
    suspects = [
        column
        for column in lots.unused_columns(sheet, used)
        if (sheet.cells[column].groupby(looks).nunique() > 1).any()
        or (sheet.cells[column].groupby(dishes).nunique() == 1).all()
    ]
    if not chosen:
        lots.refuse_pooling(sheet, by, table["lot"], suspects)
    table["dish"] = sheet.cells.groupby([dishes, *(sheet.cells[name] for name in suspects)], sort=False).ngroup()
    if not choices.replicate:
        # In a wide sheet each row is a dish, and is called after its row number only if it has no other name.
        units = [name for name in units if name != "pot" or not _is_of_pots(sheet)]
        named = [name for name in units if name != "dish_number"]
        if named and (table["dish"].groupby([*keys[:2], *(sheet.cells[name] for name in named)]).nunique() == 1).all():
            units = named
        elif not _is_of_pots(sheet):
            units += [name for name in suspects if (sheet.cells[name] != "").all()]
    if units:
        table["replicate"] = lots.lot_names(sheet, units)
    if "count" in sheet:
        used -= {"cumulative"}
    notes += [f"{sheet.name}: {remark}" for remark in sheet.unused({*used, *replicates, "simulated"})]
    return table


def _ends(sheet: Sheet, sown: str | None) -> tuple[pd.Series, bool]:
    """The time of each look, which is infinite for seeds that were never seen, and whether it came from dates."""
    never = sheet.cells["end"].str.lower().isin(_NEVER)
    looks = sheet.only(~never)
    is_dated = not looks.is_numeric("end") and looks.cells["end"].str.contains(r"\d[-/. ]\w+[-/. ]+\d").any()
    if not is_dated:
        if bare(sheet.spellings["end"]) == "date":
            looks.times("end")  # A number there is a spreadsheet's serial number, which this refuses.
        if sown:
            raise InputError(f"--sown has no effect, since the times in {sheet.name} are not dates. Remove it.")
        ends = looks.numbers("end")
        return ends.reindex(sheet.cells.index, fill_value=np.inf), False
    if "start" in sheet:
        raise InputError(f"{sheet.name}: with dates, give only the date of each look, and no start column.")
    if bool(sown) == ("sown" in sheet):
        raise InputError(f"{sheet.name}: its times are dates, so give the sowing date: either --sown or a sown column.")
    if sown:
        looks.cells = looks.cells.assign(sown=str(sown))
        looks.spellings = looks.spellings | {"sown": "--sown"}
    times = looks.all_times(["end", "sown"])
    # Where either lacks its time of day, whole days are counted, as they are at the bench.
    in_days = looks.whole_days("end") | looks.whole_days("sown")
    end, start = (times[column].mask(in_days, times[column].dt.normalize()) for column in ("end", "sown"))
    return ((end - start) / pd.Timedelta(days=1)).reindex(sheet.cells.index, fill_value=np.inf), True


def _whole_numbers(sheet: Sheet, column: str, of: str, blank: bool = False) -> pd.Series:
    values = sheet.numbers(column, blank)
    sheet.refuse((values < 0) | (values > _MOST_SEEDS) | (values % 1 > 0), column, f"is not a whole number of {of}.")
    sheet.refuse(sheet.cells[column].str.contains(r"[.,]\d{3}$"), column, "may be thousands. Write digits alone.")
    return values


def _one_row_for_each_seed(sheet: Sheet, table: pd.DataFrame) -> pd.DataFrame:
    """From rows that say whether a seed had germinated by a look. The look before is its own, or else its lot's."""
    sheet.refuse(np.isinf(table["end"]) & (table["count"] == 1), "end", "is no time, but the seed germinated.")
    seed = table.groupby([table["dish"], sheet.names("seed")]).ngroup()
    sheet.refuse(table.assign(seed=seed).duplicated(["seed", "end"]), "seed", "is there twice for this time.")
    looks = table[np.isfinite(table["end"])].drop_duplicates(["lot", "end"]).sort_values("end")
    before = looks.groupby("lot")["end"].shift(fill_value=0).set_axis(pd.MultiIndex.from_frame(looks[["lot", "end"]]))
    start = table["end"].groupby(seed).shift()
    start = start.fillna(before.reindex(pd.MultiIndex.from_frame(table[["lot", "end"]])).set_axis(table.index))
    is_up = table["count"].groupby(seed).cummax() == 1
    germinated = table.assign(start=start)[is_up & ~seed.where(is_up).duplicated()]
    sheet.refuse(germinated["end"] <= 0, "end", "is not after sowing at 0.")
    never = table[~is_up.groupby(seed).transform("any") & ~seed.duplicated(keep="last")]
    last_seen = never["end"].replace(np.inf, np.nan).fillna(never["lot"].map(looks.groupby("lot")["end"].max()))
    return pd.concat([germinated, never.assign(start=last_seen.fillna(0), end=np.inf, count=1)])


def _with_starts(sheet: Sheet, table: pd.DataFrame, options: CountOptions) -> pd.DataFrame:
    knows_seeds = "seeds" in sheet or options.seeds or options.seeds_per_replicate
    if knows_seeds or "start" not in sheet:
        looks = table.assign(start=sheet.cells["start"] if "start" in sheet else "")
        sheet.refuse(
            looks.duplicated(["dish", "start", "end"]),
            "end",
            "is there twice for this lot. Tell dishes apart with a replicate column, or seeds with a seed column.",
        )
    if "start" in sheet:
        table["start"] = sheet.numbers("start")
    else:
        # An empty time may stand for the seeds that never germinated, but as well for a total or a slip.
        is_blank = (sheet.cells["end"] == "").reindex(table.index)
        is_last = table.index == table.index.to_series().groupby(table["dish"]).transform("max")
        is_total = 2 * table["count"] == table.groupby("dish")["count"].transform("sum")
        sheet.refuse(
            is_blank & (~is_last | is_total | bool(knows_seeds)),
            "end",
            "is empty, so this count has no day. Fill it in, write never, or remove the row.",
        )
        table["start"] = table.groupby("dish")["end"].shift(fill_value=0)
        table = table[(table["end"] != 0) | (table["count"] != 0)]
    is_backwards = (table["start"] < 0) | (table["end"] <= table["start"])
    sheet.refuse(is_backwards, "end", "is not after the start, or after sowing at 0.")
    return table


def _new_seedlings(sheet: Sheet, table: pd.DataFrame, column: str, kind: str | None, notes: list[str]) -> pd.Series:
    if kind not in (None, "new", "cumulative"):
        raise InputError(f"--counts {kind} is neither new nor cumulative.")
    seen = table[np.isfinite(table["end"])]
    by_dish = seen.groupby("dish")["count"]
    steps = seen["count"] - by_dish.shift(fill_value=0)
    if kind == "cumulative" or (kind is None and column == "cumulative"):
        sheet.refuse(steps < 0, column, "is less than the count before it, though counts are cumulative.")
        return steps.reindex(table.index).fillna(table["count"])

    heading = bare(sheet.spellings[column])
    rising = (seen["count"] > 0).groupby(seen["dish"]).sum().max()  # the most looks with seedlings in one dish
    if kind is None and "start" not in sheet and not heading.startswith("new") and (steps >= 0).all() and rising > 1:
        # `count` is our own name for new seedlings, so there it takes more: a total that has levelled off.
        levels_off = (steps[~seen["dish"].duplicated(keep="last")] == 0).all() and (steps > 0).sum() > by_dish.ngroups
        if rising > 2 and (heading != "count" or levels_off):
            raise InputError(
                f"{sheet.name}: {sheet.spellings[column]} never falls, so it is ambiguous: it may be new seedlings "
                "or running totals. Say which, with --counts new or --counts cumulative."
            )
        notes.append(
            "The counts never fall, and are taken as new seedlings. For running totals, give --counts cumulative."
        )
    return table["count"]


def _never_seen(sheet: Sheet, table: pd.DataFrame, options: CountOptions) -> pd.DataFrame:
    """A row for each dish, with the seeds that were sown in it and that no row counts."""
    names = [column for column in ("lot", "stage", "replicate") if column in table]
    last_look = table[["start", "end"]].replace(np.inf, 0).max(axis=1)
    dishes = table.assign(last=last_look, is_closed=np.isinf(table["end"]) | ("seed" in sheet)).groupby("dish")
    dishes = dishes.agg(dict.fromkeys(names, "first") | {"count": "sum", "last": "max", "is_closed": "any"})
    sown = _seeds_sown(sheet, table, dishes, options)
    has_rest = dishes["is_closed"] | ("pot" in sheet and "start" in sheet)
    if len(unknown := dishes[sown.isna() & ~has_rest]):
        raise InputError(
            f"{sheet.name}: how many seeds of lot {listed(unknown['lot'].unique(), 3)} were sown? "
            "Give --seeds or --seeds-per-replicate, a seeds column, or a last row whose time is never."
        )
    if (sown < dishes["count"]).any():
        dish = dishes.assign(sown=sown)[sown < dishes["count"]].iloc[0]
        raise InputError(
            f"{sheet.name}: lot {dish['lot']} counts {dish['count']:g} seedlings from {dish['sown']:g} seeds. "
            "If the counts are running totals, name their column cumulative or give --counts cumulative."
        )
    rest = dishes.assign(start=dishes["last"], end=np.inf, count=sown - dishes["count"]).dropna(subset="count")
    return rest[[*names, "start", "end", "count"]]


def _seeds_sown(sheet: Sheet, table: pd.DataFrame, dishes: pd.DataFrame, options: CountOptions) -> pd.Series:
    given = [number for number in (options.seeds, options.seeds_per_replicate) if number is not None]
    if len(given) > 1 or not all(0 < number <= _MOST_SEEDS and number % 1 == 0 for number in given):
        raise InputError("Give either --seeds or --seeds-per-replicate, as a whole number above 0.")
    if "seeds" in sheet:
        seeds = _whole_numbers(sheet, "seeds", "seeds", blank=True).reindex(table.index)
        first = seeds.groupby(table["dish"]).transform("first")
        sheet.refuse(seeds.notna() & (seeds != first), "seeds", "differs from that of the same dish further up.")
        if given:
            sheet.refuse(
                seeds.notna() & (seeds != given[0]), "seeds", "differs from the option. Give only one of them."
            )
        return seeds.groupby(table["dish"]).first().fillna(given[0] if given else np.nan)
    of_lots = dishes.groupby(["lot", "stage"])["count"]
    if options.seeds and of_lots.size().max() > 1 and of_lots.sum().max() <= options.seeds:
        raise InputError(
            f"{sheet.name}: a lot has several replicates, so --seeds {options.seeds} may be those of a lot or of a "
            "replicate. Give --seeds-per-replicate, or a seeds column."
        )
    return pd.Series(given[0] if given else np.nan, dishes.index, float)
