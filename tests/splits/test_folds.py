import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plantbench import InputError
from plantbench.formats.oppd import NOT_SPECIES
from plantbench.splits import Scheme, make_folds, validation_notes
from tests.tools import REAL, needs_real_data, truth_of


def plants(sizes_by_class, **columns):
    rows = [
        (f"{kind}-{plant}-{n}", f"{kind}-{plant}", f"class{kind}")
        for kind, sizes in enumerate(sizes_by_class)
        for plant, size in enumerate(sizes)
        for n in range(size)
    ]
    ids, groups, labels = zip(*rows, strict=True)
    return truth_of("species", id=ids, group=groups, label=labels, species=labels, **columns)


@given(
    st.lists(st.lists(st.integers(1, 6), min_size=2, max_size=12), max_size=4), st.integers(2, 6), st.integers(0, 99)
)
def test_kfold_tests_everything_once_keeps_groups_whole_and_every_class_in_training(sizes, count, seed):
    truth = plants([*sizes, [2] * 12])
    folds = make_folds(truth, Scheme(folds=count, seed=seed)).merge(truth.table[["id", "label"]])
    assert sorted(folds["id"][folds["part"] == "test"]) == truth.table["id"].tolist()
    assert (folds.groupby(["fold", "group"])["part"].nunique() == 1).all()
    assert (folds.groupby("fold")["part"].nunique() == 3).all()
    assert (folds[folds["part"] == "train"].groupby("fold")["label"].nunique() == len(truth.classes)).all()


def test_folds_depend_on_the_seed_and_not_on_the_order_of_rows():
    truth = plants([[1, 2, 3] * 5] * 3)
    shuffled = type(truth)("species", truth.table.sample(frac=1, random_state=1), truth.classes)
    one, other, reseeded = (
        make_folds(table, Scheme(folds=3, seed=seed)).sort_values(["fold", "id"], ignore_index=True)
        for table, seed in ((truth, 0), (shuffled, 0), (truth, 1))
    )
    assert one.equals(other)
    assert not one.equals(reseeded)


def test_holdout_is_80_10_10_in_each_class_and_the_same_for_every_repeat():
    folds = make_folds(plants([[1] * 50] * 2), Scheme("holdout", repeats=2, val_fraction=0.1111))
    counts = folds.groupby(["fold", folds["id"].str[0], "part"], observed=True).size()
    assert counts.tolist() == [40, 5, 5] * 4
    assert folds["part"][folds["fold"] == 0].tolist() == folds["part"][folds["fold"] == 1].tolist()


def test_given_uses_valid_as_the_test_part_only_when_there_is_no_other():
    def parts(names):
        return make_folds(plants([[1] * 4], given=names), Scheme("given"))["part"].tolist()

    assert parts(["train", "train", "val", "test"]) == ["train", "train", "val", "test"]
    assert sorted(parts(["train", "train", "val", "val"])[:2]) == ["train", "val"]
    assert parts(["train", "train", "val", "val"])[2:] == ["test", "test"]


def test_a_group_in_two_parts_stops_the_run():
    with pytest.raises(InputError, match=r"group '0-0' is in train \(0-0-0\) and test \(0-0-1\)"):
        make_folds(plants([[2, 1]], given=["train", "test", "train"]), Scheme("given", val_fraction=0))


def test_leave_one_out_all_and_train_species():
    truth = plants([[1] * 6] * 2, site=list("abc") * 4)
    folds = make_folds(truth, Scheme("leave_one_out", by="site"), ["class1"]).merge(
        truth.table[["id", "site", "label"]]
    )
    tested = folds[folds["part"] == "test"]
    assert tested.groupby("fold")["site"].agg("".join).tolist() == ["aaaa", "bbbb", "cccc"]
    assert set(folds["label"][folds["part"] != "test"]) == {"class1"}
    assert set(make_folds(truth, Scheme("all"))["part"]) == {"train", "val"}


@needs_real_data
@pytest.mark.parametrize("seed", range(3))
def test_trays_of_one_species_fall_in_different_folds_of_like_size(seed):
    counts = pd.read_csv(REAL / "oppd/box_counts.csv")
    counts["tray"] = counts["filename"].str[:10]
    named = counts[counts["eppo"].notna() & ~counts["eppo"].isin(NOT_SPECIES)].groupby(["tray", "eppo"])["boxes"].sum()
    sown = named.groupby("tray").idxmax().str[1]
    images = counts.drop_duplicates("filename")
    truth = truth_of(
        "detection", id=images["filename"], group=images["tray"], label="plant", species=images["tray"].map(sown)
    )
    tests = make_folds(truth, Scheme(seed=seed)).query("part == 'test'")
    trays = tests.drop_duplicates(["fold", "group"])
    assert (len(tests), len(trays), trays["group"].nunique(), len(sown)) == (7590, 168, 168, 158)
    assert trays.groupby(["fold", trays["group"].map(sown)]).size().max() == 1
    assert np.abs(tests.groupby("fold").size() / 759 - 1).max() < 0.15


@given(st.lists(st.integers(4, 30), min_size=2, max_size=4), st.integers(0, 99))
def test_train_fractions_are_nested_keep_every_class_and_leave_the_other_splits_alone(class_sizes, seed):
    truth, cv = plants([[2] * size for size in class_sizes]), Scheme("holdout", seed=seed)
    whole, smaller = make_folds(truth, cv), set()
    groups = whole.query("part == 'train'")["group"].nunique()
    for fraction in (0.01, 0.3, 0.6, 1):
        folds = make_folds(truth, cv, train_fraction=fraction)
        training = folds.query("part == 'train'")
        assert smaller <= (smaller := set(training["id"]))
        assert training["group"].nunique() == max(len(class_sizes), round(fraction * groups)) == len(training) / 2
        assert truth.only(training["id"]).table["label"].nunique() == len(class_sizes)
        assert folds.query("part != 'train'").to_numpy().tolist() == whole.query("part != 'train'").to_numpy().tolist()


@given(st.lists(st.sets(st.sampled_from("abcd")), min_size=8, max_size=30), st.integers(0, 99))
def test_validation_holds_every_class_that_training_can_spare_and_names_the_others(classes_of_groups, seed):
    rows = [
        (f"{n:02d}", name)
        for n, names in enumerate([{"a"}, {"a"}, *classes_of_groups])
        for name in sorted(names) or [None]
    ]
    truth = truth_of("detection", id=[row[0] for row in rows], label=[row[1] for row in rows])
    folds = make_folds(truth, Scheme("all", seed=seed))
    labels = truth.table.dropna(subset="label").merge(folds[["id", "part"]])
    training = labels[labels["part"] == "train"]
    missing = set(truth.classes) - set(labels["label"][labels["part"] == "val"])
    assert set(training["label"]) == set(truth.classes)
    is_last_of_a_class = training["label"].map(training["label"].value_counts()) == 1
    assert is_last_of_a_class.groupby(training["id"]).transform("any")[training["label"].isin(missing)].all()
    assert [note.partition(" in fold")[0] for note in validation_notes(truth, folds)] == (
        [f"The validation split has no {', '.join(sorted(missing))}"] if missing else []
    )
