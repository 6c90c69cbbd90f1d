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
from PIL import Image

import plantbench
from plantbench.cli import app
from tests.tools import COMMAND, REAL, REPOSITORY, class_folders, command, picture, without, write

SMALL = ["model.name=test_resnet", "model.pretrained=false"]
SHORTER = {
    "species": [*SMALL, "data.size=24", "trainer.max_steps=2"],
    "detection": [*SMALL, "model.width=16", "data.plant_px=6", "data.batch_size=4", "trainer.max_steps=2"],
    "stages": [
        "model.name=test_resnet",
        "model.pretrained=false",
        "data.size=32",
        "optim=adamw_cosine",
        "optim.lr=5e-3",
        "trainer.max_steps=250",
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


def shortened(arguments):
    """With small networks that need no download, and only a few steps."""
    typed = dict(word.partition("=")[::2] for word in arguments)
    shorter = SHORTER.get(typed.get("experiment"), SHORTER["species"])
    if "init" in typed or "model._target_" in typed:
        shorter = [word for word in shorter if not word.startswith("model.")]
    if "retina" in typed.get("model._target_", ""):
        shorter = [*shorter, "model.weights=null"]
    if "," in typed.get("model.name", ""):
        arguments = [word.replace(typed["model.name"], "test_resnet,test_efficientnet") for word in arguments]
        shorter = without(shorter, "model.name")
    return [*arguments, "threads=1", *shorter]


def follow(page, by_hand=lambda line: None):
    """`by_hand` is called before each command, to do what the page asks of its reader."""
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("plantbench ")]
    assert lines
    said = ""
    for line in lines:
        by_hand(line)
        line = re.sub(r"\$\(plantbench (.*?)\)", lambda inner: command(*inner[1].split()).out.strip(), line)
        arguments = shlex.split(line.replace("=resnet18.a1_in1k ", "=test_resnet "), comments=True)[1:]
        if arguments[0] in ("run", "prepare"):
            arguments = shortened(arguments)
        if "wandb" in line or "joblib" in line:  # these leave processes behind
            said += subprocess.check_output([*COMMAND, *arguments], text=True)
        else:
            said += command(*arguments).out
    return said


def execute(example, **smaller):
    """Run a Python block of the manual with some of its text replaced, and return its variables."""
    for old, new in {"max_epochs=20": "max_epochs=1", **smaller}.items():
        example = example.replace(old, new)
    exec(example, variables := {})
    return variables


@pytest.fixture
def seedlings(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_CACHE_DIR", str(tmp_path / "wandb-cache"))
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path / "wandb-data"))
    return class_folders(tmp_path / "seedlings", ["Black-grass", "Maize"])


def test_every_page_with_commands_is_followed_and_every_command_is_documented():
    pages = [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]
    for page in pages:
        if any("plantbench " in block for block in blocks(page, "sh")):
            assert f'{page.name}"' in Path(__file__).read_text()
        for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text()):
            assert (page.parent / target).exists()
    for each in app.registered_commands:
        assert f"`{each.callback.__name__}`" in (REPOSITORY / "docs/settings.md").read_text()
        assert callable(getattr(plantbench, each.callback.__name__))


def test_the_readme(seedlings):
    assert "accuracy (%)" in follow("README.md")
    (example,) = blocks("README.md", "python")
    assert execute(example, resnet18="test_resnet")["trainer"].callback_metrics["test/accuracy"] >= 0.5


def test_the_extending_page(seedlings, trays, timelapse, monkeypatch):
    monkeypatch.setitem(SHORTER, "stages", ["data.size=24", "trainer.max_steps=2"])
    Path("photos").symlink_to(trays)
    Path("trays").symlink_to(timelapse)
    for name in [f"{species}_plot{plot}_1.jpg" for species in ("maize", "soy") for plot in range(10)]:
        picture(Path("loose") / name)
    own_trainer, *files = blocks("docs/extending.md", "python")
    for text in files:
        write(Path(text.split()[1]), text)
    write(Path("my_conf/experiment/focal.yaml"), blocks("docs/extending.md", "yaml")[0])
    said = follow("docs/extending.md")
    runs = [plantbench.Run(path) for path in Path("runs").iterdir()]
    assert len(runs) == 10 and all(run.scores["complete"] for run in runs)
    assert "own/kappa" in said
    assert len(pd.read_csv("stages/predictions.csv")) == len(plantbench.Run("runs/gru").truth.table)
    assert sum("train/gradient_norm" in run.fold(0).history for run in runs) == 1
    assert len(list(Path("runs").glob("*/fold-0/log.jsonl"))) == 1

    smaller = {'"convnext_atto.d2_in1k"': '"test_resnet", False', 'cv="holdout"': "plant_px=4"}
    assert len(execute(own_trainer, **smaller)["task"].predictions) > 0


def test_the_guide_from_a_sweep_to_a_table_a_tuned_model_and_its_evaluation(seedlings):
    class_folders(Path("greenhouse"), ["Charlock", "Maize", "Cleavers"])
    class_folders(Path("field"), ["Charlock", "Maize"], each=3)
    said = follow("docs/ablations.md")
    latex = said[said.index(r"\begin{tabular}") : said.index(r"\end{tabular}")]
    assert re.findall(r"^(test\\_\w+) & ([\d.]+) & 3 & .*\\pm", latex, re.MULTILINE) == [
        (model, rate) for model in (r"test\_efficientnet", r"test\_resnet") for rate in ("0.0004", "0.0008")
    ]
    tuned = plantbench.Run("runs/tuned")
    assert Path(tuned.record["starting_models"]["0"]).parents[1] == plantbench.table("runs/sweep").best.resolve()
    assert "tuned on field" in said
    assert Image.open("learning-curve.png").width > 1000

    picture(Path("plant.png"))
    (example,) = blocks("docs/ablations.md", "python")
    assert len(execute(example)["table"].filter(like="p_").round(5).drop_duplicates()) == 1


def test_the_weed_scientists_story(trays):
    real = (REAL / "soy").is_dir()
    if real:
        Path("photos").mkdir()
        for part in ("train", "valid"):
            Path("photos", part).symlink_to(REAL / "soy" / part)
    for name, folder in {} if real else {"train": "ALOMY", "train/more": "CHEAL", "valid": "CAPBP"}.items():
        shutil.copytree(trays / "DATA/images_full" / folder, f"photos/{name}/{folder}")
    plots = [Path("trial", treatment, plot) for treatment in ("untreated", "sprayed") for plot in ("1", "2")]
    for plot, path in zip(plots, sorted(Path("photos/valid").resolve().rglob("*.jpg")), strict=False):
        plot.mkdir(parents=True)
        Image.open(path).resize((640, 640)).rotate(90).save(plot / "photo.jpg")
    shutil.copytree(trays / "DATA/images_full/CHEAL", "tray_photos", ignore=shutil.ignore_patterns("*.json"))
    assert "0 sets of identical images" in follow("docs/data.md")

    def by_hand(line):
        if "--checked" in line:
            pd.read_csv("census/to_check.csv").assign(count=5).to_csv("checked.csv", index=False)
        if "init=" in line:
            shutil.copytree("counts/to_correct/images", "photos/corrections/round1")
            shutil.copy("counts/to_correct/coco.json", "photos/corrections/round1")

    said, species = follow("docs/weed-counts.md", by_hand), plantbench.read_dataset("photos").classes
    assert all(f"count_bias/{name}" in said for name in species)
    census = pd.read_csv("counts/census.csv")
    assert census["species"].tolist() == species * 4
    assert (census["per_m2"] == 4 * census["count"]).all()
    assert census["count"].sum() == pd.read_csv("counts/predictions.csv")["counted"].sum()
    assert pd.read_csv("census/census.csv")["per_m2"].tolist() == pytest.approx([20] * 2 * len(species))
    first, second = (plantbench.Run(f"runs/{name}") for name in ("weeds", "weeds2"))
    assert len(second.truth.samples) == len(first.truth.samples) + 4


def test_the_seed_labs_story_gives_each_lots_t50_within_two_hours():
    plantbench.simulate_timelapse("trays", grid=(7, 12), days=6, minutes=180, pot_px=32, labelled=60, seed=5)
    Path("trays/pots.csv").unlink()
    write(Path("counts.csv"), "time,count\n1,3\n2,20\n3,9\n")
    assert "Simulated data" in follow("docs/seed-lab.md")
    assert set(pd.read_csv("kinetics/by_pot.csv")["first_leaf_source"]) == {"person", "model"}
    lots = pd.read_csv("kinetics/lots.csv").query("stage == 'cotyledons_appear'").set_index("lot")
    true = pd.read_csv("trays/true_onsets.csv").groupby("lot")["cotyledons_appear"].median()
    assert lots["sown"].sum() == 252
    assert (lots["t50_emerged"] - true).abs().max() < 2


def test_the_papers_page(trays, timelapse):
    Path("OPPD").symlink_to(trays)
    Path("rgbd").symlink_to(timelapse)
    assert "Sweep of 4 jobs" in follow("docs/papers.md")


def test_the_models_page_and_its_onnx_example(seedlings):
    own_model, example, _ = blocks("docs/models.md", "python")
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
    assert set(re.findall(r"plantbench\.(\w+)", code)) <= {*dir(plantbench), "datamodules", "tasks", "models"}
    exec(code, {})
    assert list(Path("runs/notebooks").rglob("*.ckpt" if "trainer" in notebook else "*.html"))
