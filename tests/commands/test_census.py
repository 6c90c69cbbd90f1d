from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import plantbench
from plantbench import InputError
from tests.tools import command, write

# Two photographs of a quarter of a square metre in each of three plots.
COUNTS = {"untreated": [[40, 50], [60, 70], [30, 50]], "sprayed": [[10, 20], [25, 15], [5, 15]]}
PHOTOGRAPHS = pd.DataFrame(
    [
        {
            "image": f"{treatment}/plot{plot}/{treatment[0]}{plot}{n}.jpg",
            "treatment": treatment,
            "plot": plot,
            "count": count,
        }
        for treatment, plots in COUNTS.items()
        for plot, counts in enumerate(plots)
        for n, count in enumerate(counts)
    ]
)
PER_M2 = {"untreated": 200, "sprayed": 60}


@pytest.fixture
def predicted():
    """What `predict` writes, for a species that it counts well and one that it never found."""
    photographs = PHOTOGRAPHS[["image"]].assign(
        width=100, height=100, doubt=0, unlike_training="", area=0.25, region=""
    )
    write(Path("counts/photographs.csv"), photographs.to_csv(index=False))
    grass = PHOTOGRAPHS[["image", "count"]].assign(species="grass", caution="")
    caruru = grass.assign(species="caruru", count=0, caution="found 0 of 72 in testing")
    write(Path("counts/census.csv"), pd.concat([grass, caruru]).to_csv(index=False))
    return Path("counts")


def of(result, species, column="per_m2"):
    return result.table[result.table["species"] == species].set_index("treatment")[column].to_dict()


def test_folders_give_treatments_with_plots_as_replicates(predicted):
    result = plantbench.census(predicted, "out", control="Untreated")
    assert of(result, "grass") == PER_M2
    assert of(result, "grass", "percent_of_control") == pytest.approx({"untreated": 100, "sprayed": 30})
    # The plots have 180, 260 and 160, and Student's t for two degrees of freedom is 4.303.
    assert of(result, "grass", "high")["untreated"] >= 200 + 4.303 * np.std([180, 260, 160], ddof=1) / 3**0.5
    assert list(pd.read_csv("out/census.csv"))[:5] == ["treatment", "species", "per_m2", "low", "high"]
    assert {path.suffix for path in Path("out").glob("census.*")} == {".csv", ".xlsx", ".html", ".pdf", ".svg", ".png"}


def test_a_species_that_was_not_found_in_testing_gets_no_number(predicted):
    said = command("census", predicted, "--out", "out").out
    table = pd.read_csv("out/census.csv").query("species == 'caruru'")
    assert table["per_m2"].isna().all()
    for text in (said, Path("out/census.html").read_text(), *table["note"]):
        assert "found 0 of 72 in testing" in text


def test_hand_counts_of_the_drawn_sample_correct_the_model(predicted):
    plantbench.census(predicted, "first", check=3)
    sample = pd.read_csv("first/to_check.csv").drop(columns="count").merge(PHOTOGRAPHS)
    assert sample.groupby("treatment")["plot"].nunique().tolist() == [3, 3]
    sample["count"] = np.where(
        sample["species"] == "caruru", 2, sample["count"] + 5 * (sample["treatment"] == "sprayed")
    )
    checked = write(Path("checked.csv"), sample[["image", "species", "count"]].to_csv(index=False))
    result = plantbench.census(predicted, "first", checked=checked)
    assert of(result, "grass") == pytest.approx({"untreated": 200, "sprayed": 80})
    assert of(result, "caruru") == pytest.approx({"untreated": 8, "sprayed": 8})


@pytest.mark.parametrize(
    ("header", "separator", "area"),
    [("image,treatment,plot,area", ",", "0.5"), ("Photograph;Treatment;Block;Area (cm²)", ";", "5000")],
)
def test_a_sheet_gives_the_layout_and_the_areas(predicted, header, separator, area):
    rows = [[Path(row.image).stem, row.treatment, str(row.plot), area] for row in PHOTOGRAPHS.itertuples()]
    sheet = write(Path("trial.csv"), "\n".join(["Trial 7", header, *map(separator.join, rows)]))
    assert of(plantbench.census(predicted, samples=sheet), "grass") == {name: n / 2 for name, n in PER_M2.items()}


def test_only_plants_inside_a_quadrat_count(predicted):
    image = PHOTOGRAPHS["image"][0]
    plants = f"image,species,xmin,ymin,xmax,ymax\n{image},grass,10,10,20,20\n{image},grass,45,45,65,65\n"
    write(predicted / "plants.csv", plants)
    sheet = write(Path("trial.csv"), f'image,treatment,area,quadrat\n{image},one,0.1,"0,0 50,50"\n')
    assert of(plantbench.census(predicted, samples=sheet), "grass") == {"one": 10}


def test_two_assessments_are_not_pooled(predicted):
    sheet = PHOTOGRAPHS[["image", "treatment", "plot"]].assign(date=["2022-05-01", "2022-06-01"] * 6)
    with pytest.raises(InputError, match="date differs within a treatment"):
        plantbench.census(predicted, samples=write(Path("trial.csv"), sheet.to_csv(index=False)))
