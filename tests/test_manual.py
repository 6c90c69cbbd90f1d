"""The manual's commands are run as written, on stand-in data, shortened by overrides only."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import plantbench
from plantbench.cli import app
from tests.tools import COMMAND, REAL, REPOSITORY, class_folders, command, picture, write

SMALL = ["model.name=test_resnet", "model.pretrained=false"]
SHORTER = {
    "species": [*SMALL, "data.size=24", "trainer.max_steps=2"],
    "detection": [*SMALL, "model.width=16", "data.plant_px=6", "trainer.max_steps=2"],
    "stages": [
        "model.name=resnet10t",
        "model.pretrained=false",
        "data.size=32",
        "optim.lr=2e-3",
        "trainer.max_steps=300",
    ],
    "paper/oppd_species": [*SMALL, "data.size=24", "trainer.max_steps=2", "cv.only=0"],
    "paper/oppd_detection": [
        *SMALL,
        "data.sides=[64,96]",
        "+model.rpn_post_nms_top_n_test=9",
        "trainer.max_steps=1",
        "cv.only=0",
        "cv.folds=3",
    ],
    "paper/rgbd_stages": ["data.size=16", "trainer.max_steps=1", "cv.repeats=1", "cv.test_fraction=0.4"],
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)


def follow(page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("plantbench ")]
    assert lines
    said = ""
    for line in lines:
        arguments = shlex.split(line, comments=True)[1:]
        if arguments[0] in ("run", "prepare"):
            shorter = SHORTER[re.search(r"experiment=(\S+)", line)[1]]
            arguments += ["threads=1", *(word for word in shorter if "_target_" not in line or "model." not in word)]
        if "wandb" in line or "joblib" in line:  # these leave processes behind
            said += subprocess.check_output([*COMMAND, *arguments], text=True)
        else:
            said += command(*arguments).out
    return said


@pytest.fixture
def seedlings(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_CACHE_DIR", str(tmp_path / "wandb-cache"))
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "wandb-data"))
    return class_folders(tmp_path / "seedlings", ["Black-grass", "Maize"])


def test_every_page_with_commands_is_followed_and_every_command_is_documented():
    pages = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]
    for page in pages:
        if any("plantbench " in block for block in blocks(page, "sh")):
            assert f'{page.name}")' in Path(__file__).read_text()
        for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text()):
            assert (page.parent / target).exists()
    for each in app.registered_commands:
        assert f"`{each.callback.__name__}`" in (REPOSITORY / "docs/settings.md").read_text()
        assert callable(getattr(plantbench, each.callback.__name__))


def test_the_readme(seedlings):
    assert "accuracy (%)" in follow("README.md")


def test_the_weed_scientists_story(trays):
    real = (REAL / "soy").is_dir()
    if real:
        Path("photos").symlink_to(REAL / "soy")
    for name, folder in {} if real else {"train": "ALOMY", "train/more": "CHEAL", "valid": "CAPBP"}.items():
        shutil.copytree(trays / "DATA/images_full" / folder, f"photos/{name}/{folder}")
    Path("new_photos").mkdir()
    for path in sorted(Path("photos/valid").rglob("*.jpg"))[:3]:
        shutil.copy(path, "new_photos")
    shutil.copytree(trays / "DATA/images_full/CHEAL", "tray_photos", ignore=shutil.ignore_patterns("*.json"))
    assert "0 sets of identical images" in follow("docs/data.md")
    said, species = follow("docs/weed-counts.md"), plantbench.read_dataset("photos").classes
    assert all(f"count_bias/{name}" in said for name in species)
    census = pd.read_csv("counts/census.csv")
    assert census["species"].tolist() == species * 3
    assert (census["per_m2"] == 4 * census["count"]).all()
    assert census["count"].sum() == pd.read_csv("counts/predictions.csv")["counted"].sum()


def test_the_seed_labs_story_gives_each_lots_t50_within_two_hours():
    plantbench.simulate_timelapse("trays", grid=(7, 12), days=6, minutes=180, pot_px=32, labelled=60, seed=5)
    Path("trays/pots.csv").unlink()
    write(Path("counts.csv"), "time,count\n1,3\n2,20\n3,9\n")
    assert "Simulated data" in follow("docs/seed-lab.md")
    lots = pd.read_csv("kinetics/lots.csv").query("stage == 'cotyledons_appear'").set_index("lot")
    true = pd.read_csv("trays/true_onsets.csv").groupby("lot")["cotyledons_appear"].median()
    assert lots["sown"].sum() == 252
    assert (lots["t50_emerged"] - true).abs().max() < 2


def test_the_papers_page(trays, timelapse):
    Path("OPPD").symlink_to(trays)
    Path("rgbd").symlink_to(timelapse)
    assert "Sweep of 4 jobs" in follow("docs/papers.md")


def test_the_models_page_and_its_onnx_example(seedlings):
    own_model, example = blocks("docs/models.md", "python")
    write(Path("mine.py"), own_model)
    follow("docs/models.md")
    picture(Path("plant.jpg"), color=(20, 170, 20))
    alone = "import sys; sys.modules.update(torch=None, plantbench=None)\n" + example
    plantbench.predict("runs/mine", "plant.jpg", "out")
    assert (
        subprocess.check_output([sys.executable, "-c", alone], text=True).split()
        == pd.read_csv("out/predictions.csv")["predicted"].tolist()
    )


def test_the_sweeps_page(seedlings):
    follow("docs/sweeps.md")
    assert len(list(Path("runs/rates").glob("species-*"))) == 4
    assert plantbench.Run("runs/spread").scores["complete"]


def test_the_challenges_page(seedlings):
    assert r"\begin{tabular}" in follow("docs/challenges.md")
    assert "Weed lab" in Path("site/index.html").read_text()


def test_the_manuals_own_csv_examples_are_accepted():
    species, detection = blocks("docs/challenges.md", "csv")
    for name in ("train/Maize/a", "train/Black-grass/b", "test/Black-grass/0050f38b3"):
        picture(Path(f"folders/{name}.jpg"))
    for name, labels in {"train/a": "0 .5 .5 .2 .2", "test/frame1": "0 .325 .4 .45 .4", "test/frame2": ""}.items():
        picture(Path(f"boxes/{name}.jpg"), (100, 100))
        write(Path(f"boxes/{name}.txt"), labels)
    for task, root, text, metric in (
        ("species", "folders", species, "accuracy"),
        ("detection", "boxes", detection, "ap50"),
    ):
        plantbench.freeze(f"experiment={task}", f"data.root={root}", "cv=given", f"out={task}")
        assert plantbench.score(write(Path("mine.csv"), text), task)["metrics"][metric]["mean"] == pytest.approx(1)


@pytest.mark.parametrize("notebook", sorted(path.name for path in REPOSITORY.glob("notebooks/*.ipynb")))
def test_a_notebook_runs_on_the_public_api(notebook):
    cells = json.loads((REPOSITORY / "notebooks" / notebook).read_text())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    assert set(re.findall(r"plantbench\.(\w+)", code)) <= set(dir(plantbench))
    exec(code, {})
    assert list(Path("runs/notebooks").rglob("*.html"))
