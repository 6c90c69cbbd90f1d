import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import plantbench
from plantbench import read_dataset
from plantbench.tables.dataset import BOX
from tests.tools import REAL, command, needs_real_data, picture

CHANGES = {
    "shifted": lambda pixels, half: np.roll(pixels, half, axis=1),
    "turned": lambda pixels, half: pixels[::-1, ::-1],
    "unmoved": lambda pixels, half: pixels,
}


def changed_midway(folder, change, half_pot):
    files = sorted(path for path in folder.iterdir() if path.suffix != ".csv" and "overlay" not in path.name)
    for path in files[len(files) // 2 :]:
        Image.fromarray(CHANGES[change](np.array(Image.open(path)), half_pot)).save(path, quality=92)
    return [path.name for path in files[len(files) // 2 :]]


def assert_followed(root, later, change, half_pot):
    dataset, pots = read_dataset(root), pd.read_csv(root / "pots.csv").set_index("pot")
    frames = dataset.images
    assert not dataset.errors and any("has moved" in str(note) for note in dataset.notes) == (change != "unmoved")
    corners, sizes = (
        pots.loc[frames["pot"], BOX].to_numpy(float).reshape(-1, 2, 2),
        frames[["width", "height"]].to_numpy()[:, None],
    )
    is_later = frames["image"].map(lambda name: Path(name).name).isin(later).to_numpy()
    if change == "shifted":
        corners[is_later, :, 0] += half_pot
    if change == "turned":
        corners[is_later] = (sizes - corners)[is_later, ::-1]
    assert np.abs(frames[BOX].to_numpy(float).reshape(-1, 2, 2) - corners.clip(0, sizes)).max() < 0.1 * half_pot
    assert frames["pot"][is_later].nunique() == len(pots) and is_later.mean() > 0.4


def one_tray():
    return plantbench.simulate_timelapse("lapse", 1, (3, 4), days=4, minutes=240, depth=False, seed=3)


@pytest.mark.parametrize("change", CHANGES)
def test_every_pot_keeps_its_name_when_a_simulated_tray_moves(change):
    root = one_tray()
    assert_followed(root, changed_midway(root / "tray1/color", change, 24), change, 24)


@needs_real_data
@pytest.mark.parametrize("change", CHANGES)
def test_every_pot_keeps_its_name_when_a_real_tray_moves(change):
    Path("tray").mkdir()
    for path in (REAL / "tray-timelapse").glob("*.jpg"):
        shutil.copyfile(path, Path("tray", path.name))
    command("pots", "tray", "--grid", "4x3", "--corners", "210,2 676,2 664,614 205,614")
    assert_followed(Path("tray"), changed_midway(Path("tray"), change, 77), change, 77)


def test_a_tray_that_is_lost_stops_the_run_and_names_the_frame():
    root = one_tray()
    later = sorted((root / "tray1/color").iterdir())[12:]
    for path in later:
        picture(path, Image.open(path).size)
    said = command("run", "experiment=stages", f"data.root={root}", status=2).err
    assert later[0].name in said and "cannot be found from this frame on" in said
    assert not read_dataset(root, plantbench.Reading(follow_trays=False)).errors


def test_an_archive_of_zips_gives_the_labels_of_the_same_trays_in_folders():
    settings = {"trays": 3, "grid": (1, 3), "minutes": 480, "pot_px": 32}
    plain = read_dataset(plantbench.simulate_timelapse("plain", **settings))
    archive = read_dataset(plantbench.simulate_timelapse("archive", layout="archive", **settings))
    assert sorted(path.name for path in Path("archive").rglob("*.zip")) == [
        *("trial1.zip", "trial1_camera1.zip", "trial1_camera2.zip", "trial2.zip", "trial2_camera1.zip")
    ]
    assert not archive.errors and archive.images["label"].nunique() == 4
    first, second = (each.images.sort_values("id")[["id", "label", *BOX]].to_numpy() for each in (plain, archive))
    assert first.tolist() == second.tolist()

    Path("archive/labels/trial1_camera2.zip").rename("archive/labels/trial1.zip")
    with pytest.raises(plantbench.InputError, match="could be pot tray1-A1, tray2-A1"):
        read_dataset("archive")
