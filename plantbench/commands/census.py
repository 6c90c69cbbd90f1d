"""`plantbench census`: plants per square metre by treatment and species."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from plantbench.commands.predicted_plants import PredictedPlants
from plantbench.errors import InputError, listed
from plantbench.formats import SIMULATED_RESULTS
from plantbench.formats.trial import layout_from_folders, read_hand_counts, read_layout
from plantbench.outputs import Outputs
from plantbench.phenotyping.checking import PRECISION, sample_size, turns
from plantbench.phenotyping.densities import Estimate, as_counted, by_plot, corrected, percent_of
from plantbench.reports.findings import NOT_TESTED
from plantbench.reports.text import SIMULATED
from plantbench.tables.columns import ChosenColumns, in_natural_order, plain
from plantbench.tables.sheets import Conventions
from plantbench.tables.writing import spreadsheet_csv, xlsx_bytes

_FILES = ["census.csv", "plots.csv", *(f"census.{suffix}" for suffix in ("xlsx", "html", "pdf", "svg", "png"))]


@dataclass
class Census:
    """
    Attributes:
        table: For each treatment and species, `per_m2` with its 95% interval from `low` to `high`.
        plots: For each plot and species, the model's count and any hand count.
        to_check: The random sample of photographs that a person should count, if one was drawn.
        method: A paragraph that says how the figures were made.
        notes: What else the user should know.
    """

    table: pd.DataFrame
    plots: pd.DataFrame
    to_check: pd.DataFrame | None
    method: str
    notes: list[str]


def census(
    predicted: Path | str,
    out: Path | str | None = None,
    samples: Path | str | None = None,
    checked: Path | str | None = None,
    *,
    control: str | None = None,
    area: float | None = None,
    check: int | None = None,
    columns: Mapping[str, str] | None = None,
) -> Census:
    """Plants per square metre by treatment and species, with plots as the replicates.

    Args:
        predicted: The folder that `predict` wrote for a detector.
        out: The folder for CSV files, a workbook, a page and figure files.
        samples: A sheet of `image`, `treatment` and `plot`, and optionally `area` and a `quadrat`'s corners. Without
            it, the photographs' folders are the treatments and, below those, the plots.
        checked: A sheet of `image`, `species` and `count`: hand counts of a random sample, which correct the model's.
        control: The treatment that the others are given in percent of.
        area: The square metres in a photograph, where the sheet gives none. The default is what `predict` was given.
        check: How many photographs of each treatment to draw for counting by hand. By default it is worked out.
        columns: Your names for columns, like `{"treatment": "Variante"}`.
    """
    plants, notes = PredictedPlants.read(Path(predicted)), list[str]()
    sheets = [Path(path) for path in (samples, checked) if path]
    sample_file = "to_check.csv" if not checked else "to_check_more.csv" if check else None
    names = [*_FILES, *filter(None, [sample_file])]
    outputs = Outputs("census", Path(out), names, [*sheets, plants.folder / "census.csv"]) if out else None
    if check is not None and check < 2:
        raise InputError(f"--check {check}: at least two photographs of each treatment are needed.")
    conventions, images = Conventions(ChosenColumns(columns or {})), plants.counts.index.to_series()
    if samples:
        layout = read_layout(Path(samples), images, conventions, notes)
    else:
        layout = layout_from_folders(images, plants.folder, notes).reset_index(drop=True)
    layout["area"] = _areas(layout, plants, area)
    quadrats = dict(layout[["image", "quadrat"]].dropna().to_numpy().tolist()) if "quadrat" in layout else {}
    counts = plants.counts_within(quadrats).loc[layout["image"]].set_axis(layout.index)
    by_hand = pd.DataFrame(index=layout.index)
    if checked:
        read = read_hand_counts(Path(checked), layout["image"], list(counts), conventions, notes)
        by_hand = read.reindex(layout["image"]).set_axis(layout.index)
    conventions.columns.refuse_unused(listed(sheets) or plants.folder)

    table, plots = _tables(layout, counts, by_hand, plants.cautions, _control(control, layout))
    notes += _remarks(layout, plants, counts, by_hand)
    size = check or _advised_size(layout, counts, by_hand)
    notes.append(_advice(layout, by_hand, size, sample_file))
    to_check = _sample(layout, size, list(dict.fromkeys([*counts, *by_hand])), by_hand) if sample_file else None
    if (plants.folder / SIMULATED_RESULTS).exists():
        table, plots, notes = table.assign(simulated=True), plots.assign(simulated=True), [SIMULATED, *notes]
    result = Census(table, plots, to_check, _method(by_hand, control), notes)
    if outputs:
        _write(outputs, result, sample_file)
    return result


def _areas(layout: pd.DataFrame, plants: PredictedPlants, area: float | None) -> pd.Series:
    if area is not None and not 0 < area < math.inf:
        raise InputError(f"--area {area} must be a number of square metres above 0.")
    areas = layout.get("area", pd.Series(np.nan, layout.index))
    if area is not None and areas.notna().all():
        raise InputError("--area has no effect, since --samples gives every photograph's area. Remove it.")
    of_photograph = layout["image"].map(plants.photographs["area"])
    if "quadrat" in layout:  # A quadrat is smaller than its photograph.
        of_photograph = of_photograph.where(layout["quadrat"].isna())
    areas = areas.fillna(area or of_photograph)
    if areas.isna().any():
        raise InputError(
            f"The ground that is counted in {layout['image'][areas.isna().idxmax()]} has no area. "
            "Give --area in square metres, or a column area in --samples."
        )
    return areas


def _control(name: str | None, layout: pd.DataFrame) -> str | None:
    treatments = list(layout["treatment"].unique())
    if name is None or name in treatments:
        return name
    if len(alike := [each for each in treatments if plain(each) == plain(name)]) != 1:
        raise InputError(f"--control {name} is not a treatment. There are {listed(treatments, 30)}.")
    return alike[0]


def _tables(
    layout: pd.DataFrame, counts: pd.DataFrame, by_hand: pd.DataFrame, cautions: dict[str, str], control: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The figures by treatment, and by plot."""
    treatments = sorted(layout["treatment"].unique(), key=lambda name: (name != control, in_natural_order(name)))
    rows: list[dict[str, Any]] = []
    plots = []
    for species in dict.fromkeys([*counts, *by_hand]):
        photographs = layout.assign(count=counts.get(species, 0.0), checked=by_hand.get(species, np.nan))
        caution = cautions.get(species, "") if species in counts else "not known to the model"
        estimates, by_treatment = {}, photographs.groupby("treatment")
        for treatment in treatments:
            own = by_treatment.get_group(treatment)
            estimates[treatment], remark = _estimate(own, caution, is_checked=species in by_hand)
            row = {"treatment": treatment, "species": species, "per_m2": estimates[treatment].value}
            row |= dict(zip(("low", "high"), estimates[treatment].interval, strict=True))
            if control:
                percent = percent_of(estimates[treatment], estimates[control])
                if treatment == control:
                    percent = percent[0], math.nan, math.nan
                row |= dict(zip(("percent_of_control", "percent_low", "percent_high"), percent, strict=True))
            sizes = {"plots": own["plot"].nunique(), "photographs": len(own), "checked": own["checked"].count()}
            rows.append(row | sizes | {"note": remark})
            of_plots = own.groupby("plot").agg(photographs=("area", "size"), area=("area", "sum"))
            of_plots = of_plots.assign(model_per_m2=by_plot(own, "count"), hand_per_m2=by_plot(own, "checked"))
            plots.append(of_plots.reset_index().assign(treatment=treatment, species=species, caution=caution))
    table = pd.DataFrame(rows).sort_values("treatment", key=lambda names: names.map(treatments.index), kind="stable")
    first = ["treatment", "plot", "species"]
    return table.reset_index(drop=True), pd.concat(plots).set_index(first).reset_index()


def _estimate(photographs: pd.DataFrame, caution: str, is_checked: bool) -> tuple[Estimate, str]:
    """One treatment's density of one species, and what must be said with it."""
    if photographs["checked"].count():
        estimate = corrected(photographs)
        remarks = [caution and f"corrected by hand counts; the model alone: {caution}"]
        if estimate.freedom < 1:
            remarks.append("no interval, since only one plot was checked")
    elif caution not in ("", NOT_TESTED):
        estimate, remarks = Estimate(math.nan, math.nan, 0), [caution]
    else:
        estimate, remarks = as_counted(photographs), [caution]
        if is_checked:
            estimate = estimate._replace(freedom=0)
            remarks.append("not corrected, since none of its photographs was checked")
        elif estimate.freedom < 1:
            remarks.append("no interval, since there is only one plot")
    return estimate, "; ".join(filter(None, remarks))


def _remarks(layout: pd.DataFrame, plants: PredictedPlants, counts: pd.DataFrame, by_hand: pd.DataFrame) -> list[str]:
    remarks = []
    unlike = layout["image"][layout["image"].map(plants.photographs["unlike_training"]) != ""]
    if len(unlike):
        remarks.append(f"{len(unlike):,} photographs are unlike any that the model learnt from: {listed(unlike, 3)}.")
    if (plants.folder / "unreadable.csv").exists():
        remarks.append(f"Some photographs could not be read, and are left out: see {plants.folder / 'unreadable.csv'}.")
    if by_hand.empty:
        return remarks
    if unchecked := [name for name in counts if name not in by_hand]:
        remarks.append(f"There are no hand counts of {listed(unchecked)}, so those figures are not corrected.")
    if unknown := [name for name in by_hand if name not in counts]:
        remarks.append(f"The model does not know {listed(unknown)}, so those figures rest on the hand counts alone.")
    is_checked = by_hand.notna().any(axis=1)
    if (turns(layout) >= is_checked.groupby(layout["treatment"]).transform("sum"))[is_checked].any():
        remarks.append(
            "The checked photographs are not the sample that census draws. The intervals hold only if they were chosen "
            "at random, and not for being clear or doubtful."
        )
    return remarks


def _advised_size(layout: pd.DataFrame, counts: pd.DataFrame, by_hand: pd.DataFrame) -> int:
    """Until there are hand counts, the model's error is taken to vary as much as a count does by chance."""
    if by_hand.empty:
        mean_count = counts.sum(axis=1).mean()
        return sample_size(layout, mean_count, error_variance=mean_count)
    true = by_hand.dropna().sum(axis=1)
    errors = true - counts.filter(list(by_hand)).loc[true.index].sum(axis=1)
    variance = errors.groupby(layout["treatment"]).var().mean()
    return sample_size(layout, true.mean(), true.mean() if math.isnan(variance) else variance)


def _advice(layout: pd.DataFrame, by_hand: pd.DataFrame, size: int, sample_file: str | None) -> str:
    if by_hand.empty:
        return (
            f"The intervals cover the differences between plots, but not the model's mistakes. To cover those too, "
            f"count the plants in {size} photographs of each treatment. Fill in {sample_file}, which lists a random "
            "sample, and give it as --checked."
        )
    if sample_file:
        return f"{sample_file} has your counts, and further photographs up to {size} for each treatment."
    is_waiting = (turns(layout) < size).groupby(layout["treatment"]).sum()
    goal = f"to know the model's error to {PRECISION:.0%} of the mean count of all plants"
    if (by_hand.notna().any(axis=1).groupby(layout["treatment"]).sum() >= is_waiting).all():
        return f"Enough photographs were checked {goal}."
    return f"It would take about {size} checked photographs of each treatment {goal}. --check {size} draws them."


def _sample(layout: pd.DataFrame, size: int, species: list[str], by_hand: pd.DataFrame) -> pd.DataFrame:
    """It does not show the model's counts, which would sway the person's."""
    counts = by_hand.reindex(columns=species).set_axis(layout["image"]).rename_axis(columns="species")
    is_wanted = (turns(layout) < size) | by_hand.notna().any(axis=1)
    return counts[is_wanted.to_numpy()].sort_index().stack(future_stack=True).astype("Int64").reset_index(name="count")


def _method(by_hand: pd.DataFrame, control: str | None) -> str:
    sentences = [
        "Plants were counted in photographs by a detector trained with plantbench.",
        "A plot's density is its count over its photographed area, and a treatment's is the mean over its plots.",
    ]
    if not by_hand.empty:
        sentences.append(
            f"{by_hand.notna().any(axis=1).sum():,} of the {len(by_hand):,} photographs were also counted by a person, "
            "and each treatment's mean error in those was added to its density (prediction-powered inference)."
        )
    sentences.append(
        "The 95% intervals are t intervals over plots, lengthened upwards for skew, and never narrower than randomly "
        "scattered plants would give."
    )
    if control:
        sentences.append(f"Percentages of {control} have Fieller intervals.")
    return " ".join(sentences)


def _write(outputs: Outputs, result: Census, sample_file: str | None) -> None:
    from plantbench.reports.census_page import census_files  # matplotlib is slow to import.

    tables = {"census": result.table, "plots": result.plots}
    for name, table in tables.items():
        outputs.write(f"{name}.csv", spreadsheet_csv(table))
    if sample_file and result.to_check is not None:
        outputs.write(sample_file, spreadsheet_csv(result.to_check))
    outputs.write("census.xlsx", xlsx_bytes(tables | {"notes": pd.DataFrame({"note": [result.method, *result.notes]})}))
    for suffix, contents in census_files(result.table, result.plots, result.method, result.notes).items():
        outputs.write(f"census.{suffix}", contents)
