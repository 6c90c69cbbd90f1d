"""No command replaces a file that it did not write, and what the commands write reads back."""

import errno
import shutil
from pathlib import Path

import pandas as pd
import pytest

import plantbench
from plantbench import InputError, PlantbenchError
from plantbench.cli import app
from plantbench.outputs import LEDGER
from tests.formats.layouts import YOLO_LINE, files, images, sheet_of_boxes
from tests.tools import TINY, class_folders, command, picture, without, write

GRID = ["--grid", "1x2", "--corners", "0,0 40,0 40,20 0,20"]
FOREIGN = b"pot,xmin,ymin,xmax,ymax\nmine,1,1,9,9\n"
WRITES_NOTHING_OF_ITS_OWN = {"compare", "evaluate", "prepare", "resume"}  # They print, or fill a cache or a run.


@pytest.fixture(scope="session")
def commands(recipes, runs, trays, timelapse, tmp_path_factory):
    """Each command that writes, with everything that it writes below `out`."""
    folder = tmp_path_factory.mktemp("inputs")
    benchmark, species = (
        plantbench.freeze(*recipes["species"], f"out={folder / 'benchmark'}").path,
        runs["species"].path,
    )
    entry = plantbench.submit(species, benchmark, "Team", folder / "entries/team.zip")
    smaller = plantbench.run(*recipes["species"], "data.train_fraction=0.5", f"out={folder / 'half'}").path
    images(folder, "photos/a.png")
    write(folder / "photos/broken.png", "x")
    images(folder, "trial/a/1.png", "trial/b/2.png")
    plantbench.predict(runs["detection"], folder / "trial", folder / "counted", area=1, scale="pixels")
    one_pot = plantbench.simulate_timelapse(folder / "one_pot", trays=1, grid=(1, 1), minutes=600, pot_px=16)
    return {
        "census": [folder / "counted", "--out", "out"],
        "review": [one_pot, "--out", "out"],
        "inspect": [trays, "--out", "out/page.html"],
        "track": [trays, "--out", "out/plants.csv"],
        "pots": [timelapse / "tray1", *GRID, "--out", "out"],
        "kinetics": [timelapse / "onsets.csv", "--samples", timelapse / "samples.xlsx", "--out", "out"],
        "report": [species, "--out", "out/report.html"],
        "table": [species, smaller, "--plot", "out/curve.png"],
        "predict": [runs["detection"].path, folder / "photos", "--out", "out"],
        "export": [species, "--out", "out/model.onnx"],
        "submit": [species, "--against", benchmark, "--name", "Team", "--out", "out/team.zip"],
        "score": [entry, "--against", benchmark, "--codabench", "out/scores.json"],
        "leaderboard": [entry.parent, "--against", benchmark, "--out", "out"],
        "freeze": [*recipes["species"], "out=out"],
        "run": [*recipes["species"], "cv.only=0", "out=out"],
    }


def contents():
    return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "name", sorted({each.callback.__name__ for each in app.registered_commands} - {"demo", *WRITES_NOTHING_OF_ITS_OWN})
)
def test_a_foreign_file_at_any_path_that_a_command_writes_is_kept(commands, name):
    status = 2 if name == "predict" else 0  # for its unreadable image
    command(name, *commands[name], status=status)
    if name != "freeze":  # A benchmark is never changed.
        command(name, *commands[name], status=status)
    written = [path for path in contents() if not path.name.startswith(".")]
    assert written
    for path in written:
        shutil.rmtree("out")
        write(path, FOREIGN)
        said = command(name, *commands[name], status=2).err
        assert path.name in said or name in ("run", "freeze")
        assert contents() == {path: FOREIGN}


@pytest.mark.parametrize("path", ["report.html", "trays/a.jpg", "timelapse/pots.csv", "stages/scores.json", "species"])
def test_the_demo_writes_nothing_among_the_users_files(path):
    write(Path("out", path), FOREIGN)
    command("demo", "--out", "out", status=2)
    assert contents() == {Path("out", path): FOREIGN}


def test_a_file_that_was_edited_or_that_another_command_wrote_is_kept(commands):
    command("inspect", *commands["inspect"])
    assert (
        "not written by `plantbench track`"
        in command("track", commands["track"][0], "--out", "out/page.html", status=2).err
    )
    write(Path("out/page.html"), "my remarks")
    assert "has been changed since" in command("inspect", *commands["inspect"], status=2).err


def test_a_command_never_replaces_its_own_input(commands):
    command("kinetics", *commands["kinetics"])
    assert "is an input" in command("kinetics", "out/intervals.csv", "--out", "out", status=2).err


@pytest.mark.parametrize("name", ["inspect", "track", "report", "export"])
def test_a_folder_where_a_file_is_wanted_is_refused(commands, name):
    assert "is a folder" in command(name, *commands[name][:-1], ".", status=2).err


def test_the_working_folder_cannot_become_a_benchmark(recipes):
    assert "working folder" in command("freeze", *recipes["species"], "out=.", status=2).err


def test_a_second_predict_leaves_nothing_of_the_first_and_all_of_the_users(runs):
    images(Path(), "first/a.png", "second/b.png")
    plantbench.predict(runs["detection"], "first", "out")
    write(Path("out/overlays/mine.jpg"), FOREIGN)
    plantbench.predict(runs["species"], "second", "out")
    assert {path.name for path in contents()} == {LEDGER, "SIMULATED.txt", "predictions.csv", "b.png.jpg", "mine.jpg"}


def frames(camera="cam"):
    picture(Path(f"lapse/{camera}/2022-04-04_09-00.png"), (100, 40))
    return Path("lapse")


def test_pots_adds_trays_and_keeps_what_the_user_typed():
    root = frames("+N")
    plantbench.pots(root, "1x2", "0,0 40,0 40,20 0,20", trays=["left"])
    plantbench.pots(root, "1x2", "50,0 90,0 90,20 50,20", trays=["right"])
    pd.read_csv(root / "pots.csv").assign(species=list("abcd")).to_csv(root / "pots.csv", index=False)
    plantbench.pots(root, "1x2", "2,2 42,2 42,22 2,22", trays=["left"])
    pots = plantbench.read_dataset(root).images
    assert pots[["pot", "camera", "species", "xmin"]].to_numpy().tolist() == [
        ["left-A1", "+N", "a", 2],
        ["left-A2", "+N", "b", 22],
        ["right-A1", "+N", "c", 50],
        ["right-A2", "+N", "d", 70],
    ]
    with pytest.raises(InputError, match="rows of left-A2 have been changed"):
        plantbench.pots(root, "1x1", "0,0 40,0 40,20 0,20", trays=["left"])


def test_pots_keeps_a_box_that_was_moved_by_hand_and_a_tray_without_a_name():
    root = frames()
    plantbench.pots(root, "1x2", "0,0 40,0 40,20 0,20")
    with pytest.raises(InputError, match="Name this tray"):
        plantbench.pots(root, "1x2", "50,0 90,0 90,20 50,20")
    pd.read_csv(root / "pots.csv").assign(ymax=[25, 20]).to_csv(root / "pots.csv", index=False)
    with pytest.raises(InputError, match="rows of cam-A1 have been changed"):
        plantbench.pots(root, "1x2", "1,1 41,1 41,21 1,21")


def test_two_freezes_at_once_leave_one_whole_benchmark(recipes, monkeypatch):
    from plantbench.challenge import freezing

    write_side, settings = freezing._write_side, [*recipes["detection"][:2], "out=out"]

    def let_another_finish(*arguments):
        monkeypatch.setattr(freezing, "_write_side", write_side)
        plantbench.freeze(*settings, hidden=True)
        write_side(*arguments)

    monkeypatch.setattr(freezing, "_write_side", let_another_finish)
    with pytest.raises(InputError, match="not empty"):
        plantbench.freeze(*settings, hidden=True)
    assert all(Path("out/public", name).is_file() for name in pd.read_csv("out/public/labels.csv")["image"])
    assert [path.name for path in Path().iterdir()] == ["out"]


def test_a_full_disk_leaves_no_part_of_a_benchmark(recipes, monkeypatch):
    def full(self, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(PlantbenchError, match="the disk is full"):
        plantbench.freeze(*recipes["detection"][:2], "out=out", hidden=True)
    assert not list(Path().iterdir())


def test_the_sample_submission_reads_back_whatever_the_names():
    root = class_folders(Path("set"), each=3)
    for name in ("red/a .png", "red/a.png", "green/ b.png", "green/=c.png", "blue/'=d.png"):
        picture(root / name)
    plantbench.freeze("experiment=species", "data.root=set", "cv.folds=2", "out=benchmark")
    assert plantbench.score("benchmark/sample_submission.csv", "benchmark")["complete"]


@pytest.mark.parametrize("folds", ["0", "all"])
def test_the_table_of_predict_can_be_scored(recipes, runs, trays, task, folds):
    root = recipes[task][1].partition("=")[2]
    benchmark = plantbench.freeze(*without(recipes[task], "cv.folds"), "cv=holdout", "cv.repeats=1", "out=benchmark")
    plantbench.predict(runs[task], root, "out", folds, overlays=False)
    scores = plantbench.score("out/predictions.csv", benchmark.path)
    assert scores["complete"] and "outside the test split are not scored" in scores["notes"][0]


def test_the_table_of_predict_can_be_scored_on_a_hidden_benchmark(recipes, runs):
    plantbench.freeze(*recipes["species"][:2], "out=hidden", hidden=True)
    plantbench.predict(runs["species"], "hidden/public", "out", overlays=False)
    assert plantbench.score("out/predictions.csv", "hidden")["complete"]


@pytest.mark.parametrize("labels", [{"0.txt": YOLO_LINE}, {"boxes.csv": sheet_of_boxes(["0.png"])}])
def test_predict_accounts_for_images_with_and_without_boxes(runs, labels):
    images(Path("new"), *(f"{number}.png" for number in range(5)))
    result = plantbench.predict(runs["species"], files(Path("new"), labels), "out")
    assert pd.read_csv("out/predictions.csv")["id"].tolist() == ["0_10_10_30_40", "1", "2", "3", "4"]
    assert (result.images, "4 image(s) have no labels" in result.notes[0]) == (5, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--area", "inf"], "--area inf"),
        (["--region", "50,50 500,500"], "--region reaches outside this 100×80 image"),
        (["--region", "5,5 5,50"], "encloses no area"),
        (["--time-format", "%Y%m%d"], "has no effect"),
    ],
)
def test_nonsense_is_refused_before_a_table_is_written(runs, options, cause):
    images(Path(), "new/a.png")
    assert cause in command("predict", runs["detection"].path, "new", "--out", "out", *options, status=2).err
    assert not Path("out/census.csv").exists()


DAMAGE = {
    "missing": Path.unlink,
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "name",
    [
        *("run/run.json", "run/config.yaml", "run/truth.parquet", "run/folds.csv", "run/scores.json"),
        *("run/fold-0/status.json", "run/fold-0/predictions.parquet", "run/fold-0/model.safetensors"),
        *("benchmark/benchmark.json", "benchmark/truth.parquet", "benchmark/folds.csv"),
    ],
)
def test_a_damaged_file_of_a_run_or_benchmark_is_named(commands, runs, name, damage):
    shutil.copytree(runs["species"].path, "run")
    shutil.copytree(commands["submit"][2], "benchmark")
    DAMAGE[damage](Path(name))

    def use_all():
        run = plantbench.Run("run")
        opened = run.config, run.folds, [fold.status for fold in run.all_folds], plantbench.load(run)
        return opened and (plantbench.score(run, "benchmark")["metrics"], run.scores["metrics"])

    if damage == "missing" and Path(name).name in ("scores.json", "status.json"):  # Scores are worked out anew.
        assert use_all() == (runs["species"].scores["metrics"],) * 2
        return
    cause = "only 2 of 3 folds" if (damage, Path(name).stem) == ("missing", "predictions") else Path(name).name
    with pytest.raises(InputError, match=cause):
        use_all()


@pytest.mark.parametrize(
    "override", ["loss.smoothing=2", "optim.lr=nan", "optim.lr=inf", "data.workers=-1", "trainer.devices=0"]
)
def test_a_setting_out_of_range_is_named(recipes, override):
    assert override in command("run", *recipes["species"], override, status=2).err


@pytest.mark.parametrize("name", ["w (1).pth", "w.safetensors"])
def test_a_web_page_is_not_taken_for_weights(recipes, name):
    write(Path(name), "<!doctype html><title>Not found</title>")
    settings = [*recipes["species"][:2], "model=timm", "model.name=test_resnet", f"model.pretrained={name}"]
    assert f"{name}: this is not a file of weights" in command("run", *settings, status=2).err


@pytest.mark.parametrize("name", ["2022_04_04", "1.10", "1e3", "trays (2), l'été", "007"])
def test_paths_are_taken_as_typed(name):
    class_folders(Path(name, name), each=3)
    benchmark = plantbench.freeze("experiment=species", f"data.root={name}", "cv.folds=2", f"out=out/{name}")
    assert (benchmark.path.name, len(benchmark.tests)) == (name, 9)


def test_windows_paths_accents_and_numbers_pass_through_the_command_line():
    class_folders(Path("trays"), each=3)
    settings = ["experiment=species", *TINY, "cv.folds=2", "trainer.max_steps=1"]
    command("run", *settings, "data.root=.\\trays\\", "out=1.10")
    assert plantbench.Run("1.10").scores["complete"]
    shown = command(
        "run", "experiment=stages", "data.root=x", "data.stages=[sol,cotylédons, 2 feuilles]", "--cfg", "job"
    )
    assert "- cotylédons\n  - 2 feuilles" in shown.out
