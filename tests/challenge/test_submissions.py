import io
import json
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import plantbench
from tests.tools import command, without, write


@pytest.fixture(scope="session")
def benchmarks(recipes, tmp_path_factory):
    return {task: plantbench.freeze(*recipes[task], f"out={tmp_path_factory.mktemp(task)}").path for task in recipes}


def test_run_submit_score_gives_the_runs_own_scores_exactly(runs, benchmarks, task):
    command("submit", runs[task].path, "--against", benchmarks[task], "--name", "Team", "--out", "team.zip")
    assert (
        command("score", "team.zip", "--against", benchmarks[task], "--json", "--codabench", "flat.json").json
        == runs[task].scores
    )
    headline, figures = next(iter(runs[task].scores["metrics"].items()))
    assert json.loads(Path("flat.json").read_text())[headline] == figures["mean"]


def test_cv_benchmark_trains_on_the_frozen_folds_and_checks_the_data(recipes, runs, benchmarks, tmp_path):
    frozen = [*without(recipes["species"], "cv.folds"), "cv=benchmark", f"cv.file={benchmarks['species']}", "cv.only=2"]
    run = plantbench.run(*frozen)
    assert run.predictions["id"].tolist() == runs["species"].ids(2, "test").tolist()
    refusal = command("submit", run.path, "--against", benchmarks["species"], "--name", "a", "--out", "a.zip", status=2)
    assert "1 of 3 folds" in refusal.err
    plantbench.simulate_trays("other", species=2, images=2, scale=0.1)
    assert "not the data of this benchmark" in command("run", *frozen, "data.root=other", status=2).err


def test_a_hidden_benchmark_reveals_nothing_and_can_be_won(recipes, task):
    command("freeze", *recipes[task][:2], "out=hidden", "--hidden", "cv.test_fraction=0.3")
    private = pd.read_parquet("hidden/private/truth.parquet")
    tests = private[private["image"].str.startswith("test/")]
    for path in Path("hidden/public").rglob("*.*"):
        text = str(path) + (pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else path.read_text("latin-1"))
        assert not any(name in text for name in tests["source"].unique()[:20])
    public = pd.read_csv("hidden/public/labels.csv")
    assert public[public["id"].isin(tests["id"])].filter(["label", "xmin", "plant", "tray"]).isna().all(axis=None)

    run = plantbench.run(
        *without(recipes[task], "cv.folds"), "data.root=hidden/public", "cv=benchmark", "cv.file=hidden/public"
    )
    assert run.scores["metrics"] == {}
    plantbench.submit(run, "hidden/public", "Team", "team.zip")
    assert "no test labels" in command("score", "team.zip", "--against", "hidden/public", status=2).err
    for entry in ("team.zip", "hidden/public/sample_submission.csv"):
        assert plantbench.score(entry, "hidden/private")["complete"]
    answers = (
        tests.assign(score=tests["label"].notna().map({True: 1.0}))
        if task == "detection"
        else tests[["id"]].assign(predicted=tests["label"])
    )
    answers.to_csv("answers.csv", index=False)
    assert (
        plantbench.score("answers.csv", "hidden")["metrics"]["ap_dense" if task == "detection" else "accuracy"]["mean"]
        == 1
    )


def test_smoothing_is_recomputed_and_no_figure_is_trusted(runs, benchmarks):
    run = runs["stages"]
    run.predictions.merge(run.truth.table[["id", "label"]]).eval("smoothed = label\nraw = label").to_csv(
        "a.csv", index=False
    )
    assert plantbench.score("a.csv", benchmarks["stages"]) == run.scores


def test_coco_results_score_like_the_table_and_absent_images_must_be_declared(benchmarks):
    index, truth = (
        json.loads((benchmarks["detection"] / "coco.json").read_text()),
        pd.read_csv(benchmarks["detection"] / "labels.csv"),
    )
    number = {image["name"]: image["id"] for image in index["images"]}
    results = [
        {
            "image_id": number[r.id],
            "category_id": 1,
            "bbox": [r.xmin, r.ymin, r.xmax - r.xmin, r.ymax - r.ymin],
            "score": 1,
        }
        for r in truth.dropna(subset="label").itertuples()
    ]
    arguments = [
        "score",
        write(Path("results.json"), json.dumps(results)),
        "--against",
        benchmarks["detection"],
        "--json",
    ]
    assert "--absent-is-empty" in command(*arguments, status=2).err
    metrics = command(*arguments, "--absent-is-empty", "--reference").json["metrics"]
    assert (metrics["ap_dense"]["mean"], metrics["count_mae"]["mean"]) == pytest.approx((1, 0))


def first(**cells):
    def change(table):
        table = table.astype(object)
        table.loc[0, list(cells)] = list(cells.values())
        return table

    return change


FAULTY_TABLES = [
    ("species", lambda t: t[1:], "1 of"),
    ("species", lambda t: t[:0], "no rows"),
    ("species", lambda t: t[t["fold"] == 0], "are missing"),
    ("species", lambda t: pd.concat([t, t[:1]]), "is repeated"),
    ("species", lambda t: pd.concat([t, t[:1].assign(id="extra")]), "'extra' is not a test sample"),
    ("species", first(fold=2), "not tested in that fold"),
    ("species", first(predicted="triffid"), "'triffid' is an unknown class"),
    ("species", first(predicted=""), "unknown class"),
    ("species", lambda t: t.assign(p_triffid=0), "p_triffid is an unknown class"),
    ("species", lambda t: t.drop(columns="p_ALOMY"), "p_ALOMY is missing"),
    ("species", first(p_ALOMY="NaN"), "not a number"),
    ("species", first(p_ALOMY="inf"), "not between 0 and 1"),
    ("species", first(p_ALOMY=1), "do not sum to 1"),
    ("species", lambda t: t.drop(columns="id"), "no column is named id"),
    ("species", lambda t: t[["id"]], "no column is named predicted"),
    ("species", lambda t: pd.concat([t[["id", "predicted"]]] * 20), "rows"),
    ("species", lambda t: t[:1].reindex(columns=[*t, *range(9000)]), "columns"),
    ("stages", lambda t: t[1:], "are missing"),
    ("detection", lambda t: t[t["id"] != t["id"][0]], "give a row with only its id"),
    ("detection", first(xmin=50, ymin=5, xmax=40, ymax=9, score=0.5), "is not greater than xmin"),
    ("detection", first(xmin=9000, ymin=5, xmax=9100, ymax=9, score=0.5), "outside its image"),
    ("detection", first(xmin=1, ymin=5, xmax="inf", ymax=9, score=0.5), "outside its image"),
    ("detection", first(xmin=1, ymin=5, xmax=9, ymax=9, score=7), "not between 0 and 1"),
    ("detection", first(xmin=1, score=""), "only part of a box"),
    ("detection", first(xmin=1, ymin=5, xmax=9, ymax=9, score=1, label="triffid"), "unknown class"),
    ("detection", lambda t: pd.concat([t, t[["fold", "id"]][:1]]), "empty row"),
    ("detection", lambda t: t.assign(xmin=0.1, ymin=0.1, xmax=0.2, ymax=0.2, score=1, label="plant"), "fractions"),
    ("detection", lambda t: pd.concat([t, *[t[:1]] * 10_001]), "10,000 boxes"),
]


@pytest.mark.parametrize(("task", "change", "cause"), FAULTY_TABLES)
def test_a_faulty_table_is_refused_with_its_cause(runs, benchmarks, task, change, cause):
    change(runs[task].predictions).to_csv("bad.csv", index=False)
    said = command("submit", "bad.csv", "--against", benchmarks[task], "--name", "a", "--out", "a.zip", status=2).err
    assert "bad.csv" in said and cause in said
    assert not Path("a.zip").exists()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def about(members, **changes):
    return members | {"submission.json": json.dumps(json.loads(members["submission.json"]) | changes)}


def claiming(size, members):
    """A zip whose directory gives `size` for its last member."""
    data = bytearray(zipped(members))
    struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, size)
    return bytes(data)


FAULTY_FILES = [
    ("a.zip", lambda m: zipped(about(m, benchmark="other")), "another benchmark"),
    ("a.zip", lambda m: zipped(about(m, format_version=99)), "newer plantbench"),
    ("a.zip", lambda m: zipped(about(m, name="\x1b[2J")), "printable"),
    ("a.zip", lambda m: zipped(m | {"../outside.py": "x"}), "only, not"),
    ("a.zip", lambda m: zipped(m | {"submission.json": "[" * 50_000}), "damaged"),
    ("a.zip", lambda m: zipped(m)[:-30], "damaged"),
    ("a.zip", lambda m: zipped(m, zipfile.ZIP_BZIP2), "oddly compressed"),
    ("a.zip", lambda m: claiming(4_000_000_000, m), "expands to 4,000.0 MB"),
    ("a.zip", lambda m: claiming(100, m | {"predictions.csv": bytes(50_000_000)}), "damaged"),
    ("a.zip", lambda m: zipped(m | {"predictions.csv": b"\x80\x04\x95pickled"}), "not UTF-8"),
    ("a.csv", lambda m: bytes(60_000_000), "over this benchmark's limit"),
    ("a.pkl", lambda m: b"\x80\x04", "give a run"),
    ("a.json", lambda m: "{}", "are a list"),
    ("a.json", lambda m: '[{"image_id": 1, "bbox": [1, 2]}]', "result 1"),
    ("a.json", lambda m: '[{"image_id": 0, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 1}]', "not a test sample"),
    ("a.json", lambda m: "[" + "[]," * 10**6, "limit"),
]


@pytest.mark.parametrize(("name", "make", "cause"), FAULTY_FILES)
def test_a_faulty_file_is_refused_with_its_cause(runs, benchmarks, name, make, cause):
    with zipfile.ZipFile(plantbench.submit(runs["detection"], benchmarks["detection"], "a", "good.zip")) as archive:
        write(Path(name), make({member: archive.read(member) for member in archive.namelist()}))
    assert cause in command("score", name, "--against", benchmarks["detection"], status=2).err


def test_the_leaderboard_ranks_by_score_marks_near_ties_and_lists_what_it_refused(benchmarks):
    truth = pd.read_csv(benchmarks["species"] / "labels.csv").rename(columns={"label": "predicted"})[
        ["id", "predicted"]
    ]
    Path("entries").mkdir()
    for name, table in {
        "best": truth,
        "nearly": first(predicted="CHEAL")(truth),
        "poor": truth.assign(predicted="CHEAL"),
        "short": truth[1:],
    }.items():
        table.to_csv(f"entries/{name}.csv", index=False)
    board = command(
        "leaderboard", "entries", "--against", benchmarks["species"], "--out", "site", "--json", status=2
    ).json
    places = [(row["team"], row["rank"], row["tier"]) for row in board["entries"]]
    assert places == [("best", 1, 1), ("nearly", 2, 1), ("poor", 3, 3)]
    poor = board["entries"][2]
    assert poor["ci95_low"] < poor["accuracy"] < poor["ci95_high"]
    for name in ("index.html", "leaderboard.md"):
        assert all(
            text in Path("site", name).read_text() for text in ("rank 1", "self-reported", "short.csv", "Simulated")
        )


def test_an_entry_without_probabilities_is_left_out_of_a_ranking_by_loss(benchmarks, runs):
    plantbench.submit(runs["species"], benchmarks["species"], "full", "entries/full.zip")
    runs["species"].predictions[["id", "predicted"]].to_csv("entries/bare.csv", index=False)
    board = plantbench.leaderboard("entries", benchmarks["species"], "site", metric="loss")
    assert list(board["refused"]) == ["bare.csv"]
    (row,) = board["entries"]
    for metric in ("loss", "accuracy", "macro_f1"):
        assert row[metric] == pytest.approx(runs["species"].scores["metrics"][metric]["mean"])


def test_compare_pairs_runs_on_the_same_folds_and_refuses_others(recipes, runs, task):
    other = plantbench.run(*recipes[task], "seed=1", "trainer.max_steps=2")
    _, same, different = command("compare", runs[task].path, runs[task].path, other.path, "--json").json["runs"]
    headline = "ap" if task == "detection" else "accuracy"
    assert (same["difference"], same["p_holm"]) == (0, 1)
    assert different["difference"] == pytest.approx(
        other.scores["metrics"][headline]["mean"] - runs[task].scores["metrics"][headline]["mean"]
    )
    reshuffled = plantbench.run(*recipes[task], "cv.folds=2", "trainer.max_steps=1", "cv.only=0")
    assert "different folds" in command("compare", runs[task].path, reshuffled.path, status=2).err


def test_scoring_and_comparing_do_not_import_torch(runs, benchmarks):
    run = str(runs["detection"].path)
    script = (
        f"import sys, plantbench as p; p.score({run!r}, {str(benchmarks['detection'])!r}); p.compare([{run!r}] * 2)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script + "; print('torch' in sys.modules)"], text=True)
        == "False\n"
    )
