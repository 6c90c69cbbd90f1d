"""The public side gives nothing away, and the truth cannot change under its version."""

import io
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

import plantbench
from plantbench import InputError
from plantbench.challenge.benchmark import Benchmark, identity_of
from tests.test_stored import STORED
from tests.tools import class_folders, command, write


@pytest.fixture(scope="module")
def hidden(tmp_path_factory):
    """A benchmark of cut-outs, and the order in which its files were written."""
    folder, written, write_bytes = tmp_path_factory.mktemp("hidden"), [], Path.write_bytes
    trays = plantbench.simulate_trays(folder / "trays", species=4, images=3, scale=0.15, plants=20)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "write_bytes", lambda path, data: written.append(path.name) or write_bytes(path, data))
        plantbench.freeze(
            "experiment=species", f"data.root={trays}", "cv.test_fraction=0.4", f"out={folder / 'b'}", hidden=True
        )
    return folder / "b", written


def test_a_files_neighbour_in_any_order_has_its_label_no_more_often_than_chance(hidden):
    folder, written = hidden
    files = pd.read_parquet(folder / "private/truth.parquet")
    status = [(folder / "public" / name).stat() for name in files["image"]]
    names, order = files["image"].str.partition("/")[2], {name: number for number, name in enumerate(written)}
    listing = {
        path.name: n for part in ("train", "test") for n, path in enumerate((folder / "public" / part).iterdir())
    }
    keys = {key: [getattr(each, f"st_{key}") for each in status] for key in ("ino", "ctime_ns", "mtime_ns")}
    keys |= {"written": names.map(order), "name": names, "listing": names.map(listing), "digest": files["digest"]}
    is_test, shares = files["image"].str.startswith("test/"), files["label"].value_counts(normalize=True)
    assert is_test.sum() > 150
    for key, values in keys.items():
        ordered = (
            files.assign(key=values, is_test=is_test).sample(frac=1, random_state=0).sort_values("key", kind="stable")
        )
        for rows in (ordered, ordered[ordered["is_test"]]):
            agreement = (rows["label"] == rows["label"].shift())[rows["is_test"]].mean()
            assert agreement < (shares**2).sum() + 5 * 0.5 / is_test.sum() ** 0.5, key


def test_test_files_of_one_shape_have_one_size_and_still_show_their_pixels():
    class_folders(Path("set"), each=6)
    plantbench.freeze("experiment=species", "data.root=set", "cv.test_fraction=0.5", "out=b", hidden=True)
    tests = list(Path("b/public/test").iterdir())
    assert (len(tests), len({path.stat().st_size for path in tests})) == (9, 1)
    labels = pd.read_parquet("b/private/truth.parquet").set_index("image")["label"]
    for path in tests:
        brightest = np.asarray(Image.open(path)).mean(axis=(0, 1)).argmax()
        assert ["red", "green", "blue"][brightest] == labels[f"test/{path.name}"]


def test_right_guesses_cannot_be_checked_against_anything_public(hidden):
    private, public = Benchmark(hidden[0], "private"), Benchmark(hidden[0])
    published = (public.path / "benchmark.json").read_text()
    assert public.identity == private.identity
    for secret in (identity_of(private.truth, private.folds), private.record["salt"], private.record["contents"]):
        assert secret not in published


@pytest.mark.parametrize("column", ["label", "group"])
def test_an_edited_truth_is_not_scored(hidden, column):
    shutil.copytree(hidden[0] / "private", "private")
    truth = pd.read_parquet("private/truth.parquet")
    truth.assign(**{column: truth[column].iloc[::-1].to_numpy()}).to_parquet("private/truth.parquet")
    assert "was edited" in command("score", "private/sample_submission.csv", "--against", "private", status=2).err


def test_an_edited_truth_of_format_version_1_is_not_scored():
    shutil.copytree(STORED / "species/benchmark", "old")
    truth = pd.read_parquet("old/truth.parquet")
    truth.assign(label=truth["label"].iloc[0]).to_parquet("old/truth.parquet")
    with pytest.raises(InputError, match="was edited"):
        plantbench.score(STORED / "species/submission.zip", "old")


@pytest.mark.parametrize("groups", [1, 5, 6])
def test_a_small_test_split_is_ranked_by_score_and_said_to_be_too_small(groups):
    class_folders(Path("set"), ["red", "green"], each=10)
    frozen = command(
        "freeze", "experiment=species", "data.root=set", f"cv.test_fraction={groups / 20}", "out=b", "--hidden"
    )
    assert ("too small to tell" in frozen.out) == (groups < 6)
    tests = pd.read_parquet("b/private/truth.parquet").query("image.str.startswith('test/')")
    swapped = tests["label"].map({"red": "green", "green": "red"})
    for name, labels in {"wrong": swapped, "right": tests["label"], "also right": tests["label"]}.items():
        write(Path(f"entries/{name}.csv"), tests[["id"]].assign(predicted=labels).to_csv(index=False))
    board = plantbench.leaderboard("entries", "b", "site")
    places = [(row["rank"], row["tied"], row["tier"]) for row in board["entries"]]
    assert places == [(1, True, 1), (1, True, 1), (3, False, 1 if groups < 6 else 3)]
    assert ("too small to tell" in Path("site/index.html").read_text()) == (groups < 6)


def test_entries_in_subfolders_and_of_one_name_are_told_apart_and_described_as_text(hidden):
    sample, link = hidden[0] / "public/sample_submission.csv", "javascript:alert(1)"
    arguments = ["submit", sample, "--against", hidden[0], "--name", "Lab"]
    command(
        *arguments, "--out", "entries/may/a.zip", "--method", "=<b>ViT</b>", "--pretraining", "ImageNet", "--link", link
    )
    command(*arguments, "--out", "entries/june/a.zip")
    for _ in range(2):  # The second time, the site lies among the entries.
        printed = command("leaderboard", "entries", "--against", hidden[0], "--out", "entries/site").out
    assert all(text in printed for text in ("Lab (june/a.zip)", "Lab (may/a.zip)", "=<b>ViT</b>", "ImageNet", link))
    page = Path("entries/site/index.html").read_text()
    assert "=&lt;b&gt;ViT" in page and f">{link}</td>" in page and "<a " not in page
    assert pd.read_csv("entries/site/leaderboard.csv")["method"].tolist()[1] == "'=<b>ViT</b>"


def run_as_the_worker(bundle, submission, app):
    """Unpack each zip where Codabench's worker does, and run the bundle's command without a shell."""
    with zipfile.ZipFile(bundle) as outer:
        competition = yaml.safe_load(outer.read("competition.yaml"))
        named = [competition["image"], competition["terms"], *(page["file"] for page in competition["pages"])]
        assert all(outer.read(name) for name in named)
        for key, place in (("scoring_program", "program"), ("reference_data", "input/ref")):
            zipfile.ZipFile(io.BytesIO(outer.read(competition["tasks"][0][key]))).extractall(app / place)
    zipfile.ZipFile(submission).extractall(app / "input/res")
    (app / "output").mkdir()
    python, *arguments = yaml.safe_load((app / "program/metadata.yaml").read_text())["command"].split(" ")
    assert python == "python3"
    arguments = [word.replace("/app", str(app.resolve())) for word in arguments]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], cwd=app / "program", capture_output=True, text=True
    )
    return competition, done


def test_the_codabench_bundle_scores_an_unpacked_submission_without_torch(hidden):
    plantbench.submit(hidden[0] / "public/sample_submission.csv", hidden[0], "Lab", "entry.zip")
    competition, done = run_as_the_worker(hidden[0] / "codabench.zip", "entry.zip", Path("app"))
    assert done.returncode == 0, done.stderr[-2000:]
    assert not {"torch", "hydra"} & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    flat, wanted = json.loads(Path("app/output/scores.json").read_text()), plantbench.score("entry.zip", hidden[0])
    keys = [column["key"] for column in competition["leaderboards"][0]["columns"]]
    assert [flat[key] for key in keys] == [wanted["metrics"][key]["mean"] for key in keys]

    with zipfile.ZipFile("short.zip", "w") as archive:
        archive.writestr("mine/table.csv", "".join((hidden[0] / "public/sample_submission.csv").open().readlines()[:5]))
    _, done = run_as_the_worker(hidden[0] / "codabench.zip", "short.zip", Path("second"))
    assert (done.returncode, "test samples are missing" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
