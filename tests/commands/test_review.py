import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import plantbench
from plantbench.phenotyping.pots import pot_grid
from plantbench.simulate.timelapse import SOWN
from tests.tools import REAL, TINY, command, needs_real_data, write

HOUR = pd.Timedelta(hours=1)


@pytest.fixture
def open_page(browser):
    """Pages that share one browser's storage, and may neither complain nor reach beyond their folder."""
    context, complaints = browser.new_context(), []

    def opened(path="review/index.html", width=1280):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: request.url.startswith("file:") or complaints.append(request.url))
        page.goto(Path(path).resolve().as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield opened
    context.close()
    assert complaints == []


@pytest.fixture
def lapse():
    root = plantbench.simulate_timelapse("lapse", trays=1, grid=(2, 3), minutes=240, pot_px=32, depth=False, seed=3)
    (root / "onsets.csv").unlink()
    return root


def saved(page, path):
    with page.expect_download() as download:
        page.click("#save")
    assert download.value.suggested_filename == Path(path).name
    download.value.save_as(path)
    return pd.read_csv(path, keep_default_na=False).set_index("pot")


def click_corners(page, corners):
    for corner in corners:
        page.locator("#frame").scroll_into_view_if_needed()
        to_screen = "([x, y]) => new DOMPoint(x, y).matrixTransform(byId('frame').getScreenCTM()).toJSON()"
        point = page.evaluate(to_screen, list(corner))
        page.mouse.click(round(point["x"]), round(point["y"]))


def press(page, key, width=1280):
    """A phone has buttons in place of keys."""
    if width < 600:
        page.click(f"[data-key={key}]")
    else:
        page.keyboard.press(key)


def onset_shown(page):
    return page.inner_text("section.chosen h2").partition(": ")[2]


@pytest.mark.parametrize("width", [1280, 390])
def test_from_unlabelled_frames_to_t50(open_page, width):
    root = plantbench.simulate_timelapse("trays", trays=2, grid=(3, 4), minutes=240, pot_px=32, depth=False, seed=1)
    true = pd.read_csv(root / "true_onsets.csv").set_index("pot")["cotyledons_appear"]
    true_pots = pd.read_csv(root / "pots.csv").set_index("pot")
    for name in ("pots.csv", "onsets.csv", "true_onsets.csv"):
        (root / name).unlink()

    assert "corners" in command("review", root, "--out", "review").out
    page = open_page(width=width)
    for camera in ("tray1", "tray2"):
        page.select_option("#camera", label=camera)
        page.fill("#rows", "3")
        page.fill("#columns", "4")
        click_corners(page, [(8, 8), (136, 8), (136, 104), (8, 104)])
        assert page.locator("svg text").all_text_contents()[::5] == ["A1", "B2", "C3"]
        page.reload()
    pots, box = saved(page, root / "pots.csv"), ["xmin", "ymin", "xmax", "ymax"]
    pd.testing.assert_frame_equal(pots[box], true_pots[box])

    command("review", root, "--out", "review")
    page = open_page(width=width)
    for number in range(16):
        if number == 8:
            page.close()
            page = open_page(width=width)
        assert page.inner_text("#progress") == f"{number} of 24 accepted"
        press(page, "Enter", width)
    assert len(noted := saved(page, root / "onsets.csv")) == 16

    run = ["experiment=stages", f"data.root={root}", *TINY, "cv=all", "cv.val_fraction=0", "trainer.max_steps=150"]
    command("run", *run, "optim=adamw_cosine", "optim.lr=1e-2", "out=run")
    command("predict", "run", root, "--out", "stages", "--no-overlays")
    command("review", root, "--predictions", "stages/predictions.csv", "--out", "review")
    page = open_page(width=width)
    corrected = page.inner_text("#name")
    assert page.inner_text("#progress") == "16 of 24 accepted" and corrected not in noted.index
    page.locator("#overview figure").nth(8).click()
    press(page, "ArrowLeft", width)
    by_hand = (pd.Timestamp(onset_shown(page)) - SOWN) / HOUR
    page.reload()
    assert page.inner_text("#state") == "changed"
    press(page, "Enter", width)
    assert len(saved(page, root / "onsets.csv")) == 17

    result = plantbench.kinetics("stages/predictions.csv", root / "samples.xlsx", lot="all")
    by_pot = result.by_pot.set_index("pot")
    assert by_pot.loc[corrected, "emergence_by"] == by_hand
    assert set(by_pot.index[by_pot["emergence_source"] == "person"]) == {corrected, *noted.index}
    assert result.lots["t50_emerged"].item() == pytest.approx(true.median(), abs=6)


def test_clicked_corners_give_the_grid_of_the_pots_command_in_perspective(open_page, lapse):
    plantbench.review(lapse, "review", corners=True)
    page, corners = open_page(), [(100, 70), (12, 75), (20, 9), (91, 15)]
    click_corners(page, [corners[0], corners[2], corners[1], corners[3]])
    page.click("#save")
    assert "four corners" in page.inner_text("#message")
    page.click("#again")
    click_corners(page, corners)
    first = saved(page, "pots.csv")
    expected = pot_grid(4, 6, np.array(corners), "tray1").set_index("pot")
    pd.testing.assert_frame_equal(first[list(expected)], expected, check_exact=False, atol=1, check_dtype=False)
    page.click("#another")
    click_corners(page, [(1, 1), (10, 1), (10, 10), (1, 10)])
    assert list(saved(page, "pots.csv").index) == [*first.index, *first.index.str.replace("tray1", "tray1T2")]


def test_pot_names_stay_when_trays_and_cameras_are_added(lapse):
    corners = ["8,8 50,8 50,70 8,70", "60,8 100,8 100,70 60,70"]
    alone = plantbench.pots(lapse, "2x1", corners[0], "one")["pot"].tolist()
    shutil.copytree(lapse / "tray1", lapse / "tray2")
    assert plantbench.pots(lapse, "2x1", corners, "two", camera="tray1")["pot"].tolist()[:2] == alone


def test_marks_reach_training_and_kinetics(open_page, lapse):
    plantbench.review(lapse, "review", stages=["soil", "up", "open"])
    page, names = open_page(), []
    for keys in (
        ["u"],
        ["x"],
        ["n", "Enter"],
        ["a", "Enter", "Enter"],
        ["n", "ArrowDown", "Shift+ArrowLeft", "Enter"],
        ["n"],
    ):
        names.append(page.inner_text("#name"))
        for key in keys:
            page.keyboard.press(key)
    sheet = saved(page, lapse / "onsets.csv")
    assert names[5] not in sheet.index and names[5] in page.inner_text("#message")
    assert sheet.loc[names[:3], "status"].tolist() == ["unsown", "unusable", ""]
    assert sheet.loc[names[4], "up"] == sheet.loc[names[4], "open"] > sheet.loc[names[4], "open_after"]

    labels = plantbench.read_dataset(lapse).images.dropna(subset="label").groupby("pot")["label"].agg(set)
    assert labels.reindex(names[1:4]).fillna("none").tolist() == ["none", {"soil"}, {"up"}]
    samples = write(Path("samples.csv"), "pot,lot,sown\n" + "".join(f"{name},a,2022-04-01 09:00\n" for name in names))
    result = plantbench.kinetics(lapse / "onsets.csv", samples)
    assert result.lots[["stage", "sown", "emerged"]].to_numpy().tolist() == [["up", 3, 2], ["open", 3, 1]]


def test_an_earlier_sheet_is_kept_whole_and_a_later_edit_of_it_wins(open_page, lapse):
    sheet = 'Pot;Emergence;Notes\ntray1-A1;13.04.2022;=1+1\ntray1-a2;06.04.2022 10:30;<b>żółty, "pale"\n'
    write(lapse / "onsets.csv", sheet.replace('<b>żółty, "pale"', '"<b>żółty, ""pale"""'))
    plantbench.review(lapse, "review")
    page = open_page()
    page.select_option("#pots", page.locator("option", has_text="tray1-A2").get_attribute("value"))
    assert onset_shown(page) == "2022-04-06 13:00"
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    again = saved(page, lapse / "onsets.csv").rename(columns=str.lower)
    assert again["emergence"].tolist() == ["2022-04-13", "2022-04-06 17:00:00"]
    assert again["notes"].tolist() == ["'=1+1", '<b>żółty, "pale"']

    write(lapse / "onsets.csv", "pot,emergence\ntray1-A2,2022-04-07 09:00\n")
    plantbench.review(lapse, "review")
    page.reload()
    assert saved(page, lapse / "onsets.csv").iloc[0, 0] == "2022-04-07 09:00:00"


def test_work_after_the_last_save_survives_a_new_page(open_page, lapse):
    plantbench.review(lapse, "review")
    page = open_page()
    name = page.inner_text("#name")
    for key in ("n", "Enter"):
        page.keyboard.press(key)
    saved(page, lapse / "onsets.csv")
    for key in ("Backspace", "a", "Enter"):
        page.keyboard.press(key)
    plantbench.review(lapse, "review")
    page.reload()
    assert saved(page, lapse / "onsets.csv").loc[name, "emergence"] == "by 2022-04-04 09:00:00"


def test_the_review_folder_may_lie_inside_the_time_lapse(lapse):
    first = plantbench.review(lapse, lapse / "review").suggested
    pd.testing.assert_frame_equal(plantbench.review(lapse, lapse / "review").suggested, first)
    assert first["doubt"].is_monotonic_decreasing and len(first) == 6


def test_predictions_for_other_pots_are_refused(lapse):
    write(Path("predictions.csv"), "pot,time,predicted\nZ9,2022-04-05 09:00,soil\n")
    assert "Z9" in command("review", lapse, "--predictions", "predictions.csv", "--out", "review", status=2).err


@needs_real_data
def test_a_real_tray_has_six_pots_already_up_and_six_empty():
    plantbench.pots(REAL / "tray-timelapse", "4x3", "210,2 676,2 664,614 205,614", "pots.csv")
    onsets = plantbench.review(REAL / "tray-timelapse", "review", pots=Path("pots.csv").resolve()).suggested[
        "emergence"
    ]
    assert onsets.isna().sum() == 6 and onsets.nunique() == 1 and len(onsets) == 12
    assert (
        onsets.min()
        == plantbench.read_dataset(REAL / "tray-timelapse", plantbench.Reading(pots=str(Path("pots.csv").resolve())))
        .images["time"]
        .min()
    )
