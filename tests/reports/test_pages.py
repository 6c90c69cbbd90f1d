from pathlib import Path

import pandas as pd
import pytest

import plantbench
from plantbench.reports.breakdown import published
from plantbench.reports.text import TextTable
from tests.tools import TINY, class_folders, command

NAMES = ["<script>", "=1+1", "a_b%", "$x^{$"]


@pytest.fixture(scope="module")
def visit(browser):
    """Opens a page at laptop and phone width, checks what every page must meet, and returns its text."""

    def open_page(path):
        for width in (1280, 390):
            page, complaints, requests = browser.new_page(viewport={"width": width, "height": 800}), [], []
            page.on("console", lambda message, into=complaints: into.append(message.text))
            page.on("pageerror", lambda error, into=complaints: into.append(error))
            page.on("request", lambda request, into=requests: into.append(request.url))
            page.goto(address := Path(path).resolve().as_uri())
            assert complaints == []
            assert [url for url in requests if not url.startswith("data:")] == [address]
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            assert page.locator("script").count() == 0
        return page.inner_text("body")

    return open_page


def test_the_report_of_each_task(visit, runs, task):
    text = visit(runs[task].path / "report.html")
    own = {
        "species": ["By plant size", "By growth condition", "By family", "Confusions", "top-5 recall"],
        "detection": ["By genus", "recall at IoU 0.5: small", "AR@100", "Counts by species", "Missed plant"],
        "stages": ["Stage timelines", "By species", "The stage usual at that time", "Pot tray"],
    }
    for heading in [
        "Simulated data",
        "Fold 2",
        "Learning curves",
        "Precision and recall",
        "Worst mistakes",
        "plantbench run",
        *own[task],
    ]:
        assert heading in text
    assert "Beside the paper" not in text


def test_a_report_is_still_written_when_the_images_are_gone(runs, tmp_path):
    command("report", runs["species"].path, runs["stages"].path, "--out", "both.html", "--root", tmp_path)
    assert Path("both.html").read_text().count("the images are not at hand") == 2


def test_the_papers_figures_appear_only_for_their_dataset(runs):
    run = plantbench.Run(runs["species"])
    run.record["simulated"] = False
    assert published(run) == []
    run.truth.table["width"] = 4096
    assert published(run)[0].rows[0][:2] == ["accuracy (%)", "77.06 ± 5.71"]
    run.record["simulated"] = True
    assert published(run) == []


def test_users_names_stay_text_everywhere(visit, tmp_path):
    class_folders(tmp_path / "set", NAMES, each=6)
    overrides = ["experiment=species", "data.root=set", "cv.folds=2", "trainer.max_steps=2", *TINY]
    run, _ = plantbench.run(*overrides), plantbench.freeze(*overrides, "out=benchmark")
    for number, name in enumerate(NAMES):
        plantbench.submit(run, "benchmark", name, f"entries/{number}.zip")
    printed = command("leaderboard", "entries", "--against", "benchmark", "--out", "site").out
    command("inspect", "set", "--out", "set.html")
    for text in (printed, visit("site/index.html"), visit(run.path / "report.html"), visit("set.html")):
        assert all(name in text for name in NAMES)
    assert pd.read_csv("site/leaderboard.csv")["team"].tolist() == ["<script>", "'=1+1", "a_b%", "$x^{$"]
    assert "| &lt;script&gt; |" in Path("site/leaderboard.md").read_text()

    plantbench.predict(run, "set", "out", overlays=False)
    assert not pd.read_csv("out/predictions.csv")["image"].str.startswith("=").any()
    assert plantbench.score("entries/1.zip", "benchmark") == run.scores


def test_latex_and_markdown_escape_names():
    table = TextTable("t", ["Run", "x"], [["a_b% <s> \\input{x}", "1 ± 2"], ["[a]|*b*", "3"]])
    assert r"a\_b\% \textless{}s\textgreater{} \textbackslash{}input\{x\} & 1 $\pm$ 2 \\" in table.latex()
    assert r"| \[a\]\|\*b\* | 3 |" in table.markdown()


def test_the_kinetics_and_inspect_pages(visit, timelapse, trays):
    command("kinetics", timelapse / "onsets.csv", "--samples", timelapse / "samples.xlsx", "--out", "out")
    assert "t50 of emerged" in visit("out/kinetics.html")
    for data, text in ((trays, "has no area"), (timelapse, "first_leaf")):
        command("inspect", data, "--out", "page.html")
        assert text in visit("page.html")
