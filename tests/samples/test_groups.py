import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from plantbench import InputError, read_dataset, simulate_trays, track
from plantbench.phenotyping.tracking import track_plants
from plantbench.samples.groups import NO_GROUPS
from plantbench.specs import SPECS, Sampling
from plantbench.splits import Scheme, make_folds
from plantbench.tables.dataset import BOX
from tests.tools import class_folders, picture


def groups(root, **settings):
    truth = SPECS["species"].truth(read_dataset(root), Sampling(**settings))
    return truth.table.set_index("id")["group"], truth.notes


def test_identical_images_and_roboflow_copies_are_one_group_but_blank_ones_are_not(tmp_path):
    class_folders(tmp_path, each=2)
    shutil.copy(tmp_path / "red/0_0.png", tmp_path / "green/copy.png")
    for n in "12":
        picture(tmp_path / f"red/photo_jpg.rf.{n * 32}.jpg")
        Image.new("RGB", (9, 9)).save(tmp_path / f"red/blank{n}.png")
    group, notes = groups(tmp_path)
    together = [sorted(name[:9] for name in ids) for ids in group.groupby(group).groups.values() if len(ids) > 1]
    assert together == [["0_0", "copy"], ["photo_jpg", "photo_jpg"]]
    assert NO_GROUPS in notes


def test_frames_of_one_video_are_one_group_unless_told_otherwise(tmp_path):
    for name in ("a/north_frame1", "a/north_frame40", "b/south_mp4-7", "b/south_mp4-8"):
        picture(tmp_path / f"{name}.png")
    assert groups(tmp_path)[0].tolist() == ["north", "north", "south", "south"]
    assert groups(tmp_path, group="image")[0].is_unique
    assert groups(tmp_path, group=r"^(\w)/")[0].tolist() == list("aabb")
    with pytest.raises(InputError, match=r"gives no group for a/north_frame1\.png"):
        groups(tmp_path, group="tray")


@pytest.fixture(scope="module")
def turning(tmp_path_factory):
    root = tmp_path_factory.mktemp("turning")
    return [
        simulate_trays(root / name, 2, images=6, scale=0.4, plants=40, layout=name, seed=3)
        for name in ("oppd", "supervisely")
    ]


def test_tracking_restores_98_percent_of_links_on_trays_that_shift_and_turn(turning):
    published, copy = turning
    true = read_dataset(published).boxes.sort_values("image")
    found = track(copy).drop_duplicates(["image", *BOX])
    true, found = (table.assign(image=table["image"].str.split("/").str[-1]) for table in (true, found))
    both = true.merge(found, on=["image", *BOX]).sort_values("time")
    before = both.groupby("plant_x")["plant_y"].shift().dropna()
    assert len(before) > 500
    assert (before == both["plant_y"][before.index]).mean() >= 0.98
    assert (both.groupby("plant_y")["plant_x"].nunique() > 1).mean() < 0.02


def test_without_plant_ids_the_species_task_tracks_and_says_so(turning):
    (given, _), (tracked, notes) = map(groups, turning)
    assert given.index.equals(tracked.index)
    assert tracked.nunique() == pytest.approx(given.nunique(), rel=0.05)
    assert any("plants found" in note for note in notes)


@pytest.mark.parametrize("seed", range(20))
def test_without_ids_and_with_boxes_missing_no_plant_lies_in_two_splits(tmp_path, seed):
    dataset = read_dataset(simulate_trays(tmp_path / "trays", species=2, images=6, scale=0.1, plants=12, seed=seed))
    true = dataset.boxes
    for missing in (0, 0.05, 0.2):
        kept = true[np.random.default_rng(seed).random(len(true)) >= missing]
        truth = SPECS["species"].truth(replace(dataset, boxes=kept.drop(columns="plant")), Sampling())
        plants = truth.table[["id", "image", *BOX]].merge(kept, on=["image", *BOX])[["id", "plant"]]
        folds = make_folds(truth, Scheme(folds=5)).merge(plants)
        assert folds.groupby(["fold", "plant"])["part"].nunique().max() == 1
        assert truth.table["group"].nunique() > 0.8 * plants["plant"].nunique()


def tracked(*views):
    """From the centres of 40 px boxes in each image of one tray."""
    rows = [(str(n), x - 20, y - 20, x + 20, y + 20) for n, view in enumerate(views) for x, y in view]
    images = pd.DataFrame({"image": map(str, range(len(views))), "tray": "t", "time": range(len(views))})
    square = np.array([[0, 0], [1000, 0], [1000, 1000], [0, 1000]], float)
    return track_plants(images, pd.DataFrame(rows, columns=["image", *BOX]), dict.fromkeys(images["image"], square))


def test_a_plant_keeps_its_id_across_a_gap():
    found = tracked([(100, 100), (500, 500)], [(500, 500)], [(500, 500)], [(102, 101), (500, 500)])
    assert found["plant"].str[-1].tolist() == list("122212")
    assert found["cluster"].equals(found["plant"])


def test_plants_that_could_have_been_swapped_stay_together():
    found = tracked([(100, 100), (112, 100), (500, 500)], [(106, 100), (500, 500)], [(100, 100), (112, 100)])
    assert (found["plant"].nunique(), found["cluster"].str[-1].tolist()) == (3, list("1131311"))


def test_one_name_like_a_videos_does_not_silence_the_warning(tmp_path):
    picture(class_folders(tmp_path, each=8) / "red/clip_frame1.png")
    assert any(note.startswith("No groups are known for 24 of 25 images") for note in groups(tmp_path)[1])
