import json
import shutil
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import plantbench
from plantbench.datamodules import StageDataModule
from plantbench.datamodules.sampler import ExampleKey
from plantbench.models.sequences import BeforeAndAfter
from plantbench.predictors.windows import filled_windows
from plantbench.preprocessing.sources import Crop
from plantbench.preprocessing.windows import Windowing
from tests.tools import command, in_a_process

SMALL = ["model.name=test_resnet", "model.pretrained=false"]


def frames_of(counts, seed=0):
    rows = [
        (f"pot{pot}", pd.Timestamp(0) + pd.Timedelta(hours=2 * n)) for pot, c in enumerate(counts) for n in range(c)
    ]
    return pd.DataFrame(rows, columns=["pot", "time"]).sample(frac=1, random_state=seed, ignore_index=True)


def short(timelapse, *overrides):
    shared = ["experiment=stages", f"data.root={timelapse}", "data.size=24", "cv.folds=3", "cv.only=0", "threads=1"]
    return [*shared, "trainer.max_steps=3", "trainer.precision=32", *overrides]


@given(st.lists(st.integers(1, 40), min_size=1, max_size=4), st.integers(2, 9), st.booleans())
def test_one_window_answers_for_each_frame_and_none_mixes_pots(counts, length, spread):
    frames, windowing = frames_of(counts), Windowing(length, spread)
    windows = windowing.for_prediction(frames)
    assert sorted(np.concatenate([window.rows[window.answers] for window in windows])) == list(range(len(frames)))
    for pot, own in frames.sort_values("time").groupby("pot"):
        generator = np.random.default_rng(list(pot.encode()) + counts)
        windows.append(windowing.for_training(own.index.to_numpy(), frames["time"].to_numpy(), generator))
    for window in windows:
        own = frames.iloc[window.rows]
        assert len(own) == length and own["pot"].nunique() == 1 and own["time"].is_monotonic_increasing
        assert window.hours.tolist() == ((own["time"] - own["time"].iloc[0]) / pd.Timedelta(hours=1)).tolist()
        assert len(set(window.rows[window.answers])) == window.answers.sum()
        assert spread or set(np.diff(window.hours)) <= {0, 2}


def test_worked_examples_of_both_kinds_of_window():
    frames = frames_of([10]).sort_values("time", ignore_index=True)
    answered = [window.rows[window.answers].tolist() for window in Windowing(4).for_prediction(frames)]
    assert answered == [[0, 1, 2], [3, 4], [5, 6], [7, 8, 9]]
    spread = [window.rows.tolist() for window in Windowing(4, True).for_prediction(frames)]
    assert spread == [[0, 3, 6, 9], [1, 4, 7, 7], [2, 5, 8, 8]]


@pytest.mark.parametrize("spread", [False, True])
def test_prediction_keeps_a_few_frames_however_long_the_film_is(spread):
    windows, alive = Windowing(8, spread).for_prediction(frames_of([400])), []

    def crops():
        for row in pd.unique(np.concatenate([window.rows for window in windows])):
            alive.append(weakref.ref(color := np.zeros(1)))
            yield row, Crop(color)

    assert max(sum(ref() is not None for ref in alive) for _ in filled_windows(windows, crops())) <= 16


def test_a_window_is_augmented_as_a_whole_and_repeats_with_its_key(timelapse):
    examples = StageDataModule(timelapse, size=24, window=4, depth=False).train_dataset()
    plain = StageDataModule(timelapse, size=24, augment=[], depth=False).train_dataset()
    used = set()
    for row in range(12):
        frames = examples[ExampleKey(0, 0, row)].frames
        assert [frame.row for frame in frames] == [frame.row for frame in examples[ExampleKey(0, 0, row)].frames]
        original = np.stack([plain[frame.row].crop.color for frame in frames])
        ways = [np.rot90(each, turns, (1, 2)) for each in (original, original[:, ::-1]) for turns in range(4)]
        (way,) = [n for n, each in enumerate(ways) if np.array_equal(each, [frame.crop.color for frame in frames])]
        used.add(way)
    assert len(used) > 3


def test_made_up_pots_are_empty_under_leaves_and_need_a_real_empty_pot(timelapse):
    data = StageDataModule(timelapse, size=24, window=8, spread=True, overgrown=1, cv="all")
    examples = data.train_dataset()
    batch = examples.collate([examples[ExampleKey(0, 0, row)] for row in range(len(examples))])
    assert batch.labels.max() == 0
    assert (batch.frames.depth.view(len(examples), -1) > 0.6).any(dim=1).float().mean() > 0.2

    table = data.splits["train"].table
    data.splits["train"] = data.splits["train"].only(
        table["id"][table.groupby("pot")["label"].transform("nunique") > 1]
    )
    examples = data.train_dataset()
    assert examples.collate([examples[ExampleKey(0, 0, row)] for row in range(8)]).labels.max() > 0


def test_the_recipes_model_cannot_count_frames_but_sees_their_order():
    torch.manual_seed(0)
    network, frames = BeforeAndAfter(4, "test_resnet", False).eval(), torch.rand(1, 4, 3, 32, 32) ** 3
    frames *= torch.tensor([1, 5, 20, 0.1]).view(1, 4, 1, 1, 1)
    slowly = [0, 0, 0, 0, 0, 1, 1, 2, 3, 3, 3]
    with torch.no_grad():
        network.context = network.context[:1]
        network.context[0].mix[-1].reset_parameters()
        assert torch.allclose(network(frames[:, slowly]), network(frames)[:, slowly], atol=1e-5)
        assert not torch.allclose(network(frames.flip(1)).flip(1), network(frames), atol=1e-4)


def test_a_model_that_names_hours_gets_them_in_training_prediction_and_export(timelapse):
    onnxruntime = pytest.importorskip("onnxruntime")
    run = plantbench.run(*short(timelapse, "model._target_=tests.own_models.Clock", "data.window=40", "data.cutmix=1"))
    for table in (run.predictions, plantbench.load(run)(timelapse)):
        days = (table["time"] - table.groupby("pot")["time"].transform("min")).dt.days.clip(upper=3)
        assert table["raw"].tolist() == [run.truth.classes[day] for day in days]
    plantbench.export(run, "clock.onnx")
    inputs = {"images": np.zeros((1, 40, 4, 24, 24), "f4"), "hours": np.arange(40, dtype="f4")[None]}
    (probabilities,) = onnxruntime.InferenceSession("clock.onnx").run(None, inputs)
    assert probabilities.argmax(axis=2).tolist() == [[0] * 24 + [1] * 16]


@pytest.mark.parametrize("model", ["before_and_after", "cnn_lstm"])
def test_stock_models_predict_new_files_as_they_were_tested_and_export(timelapse, model):
    run = plantbench.run(*short(timelapse, f"model={model}", *SMALL))
    tested, columns = run.predictions.set_index("id"), [f"p_{name}" for name in run.truth.classes]
    again = plantbench.load(run)(timelapse).set_index("id").loc[tested.index]
    assert np.allclose(again[columns], tested[columns], atol=1e-5)
    assert len(plantbench.load(run)(np.zeros((9, 9, 3), "u1"), depth=np.ones((9, 9), "u2"))) == 1

    # A frame that turns out to be damaged costs only its own rows.
    damaged = sorted(Path(shutil.copytree(timelapse, "copy"), "tray1/depth").iterdir())[5]
    damaged.write_bytes(damaged.read_bytes()[:60] + bytes(200) + damaged.read_bytes()[260:])
    assert len(plantbench.predict(run, "copy", "out", overlays=False).unreadable) == 1
    assert len(pd.read_csv("out/predictions.csv")) == len(run.truth.table) - 5
    doubt = pd.read_csv("out/predicted_onsets.csv").groupby("pot", sort=False)["doubt_hours"].sum().round(2)
    assert len(doubt) == 15 and doubt.is_monotonic_decreasing

    onnx = pytest.importorskip("onnx")
    assert plantbench.export(run, "model.onnx") < 1e-4
    about = {each.key: json.loads(each.value) for each in onnx.load("model.onnx").metadata_props}
    assert about["preprocessing"]["window"] == run.config["data"]["window"] > 1


def test_two_devices_share_the_windows_and_score_as_one_does(timelapse):
    in_a_process("run", *short(timelapse, *SMALL, "trainer.accelerator=cpu", "trainer.devices=2", "out=run"))
    run = plantbench.Run("run")
    again, ids = plantbench.load(run)(timelapse), run.ids(0, "val")
    alone = plantbench.scoring.score_part(run.truth.only(ids), again[again["id"].isin(ids)])
    assert run.fold(0).status["hardware"]["devices"] == 2
    assert run.fold(0).status["validation"]["loss"] == pytest.approx(alone["loss"], abs=1e-4)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["model=timm", "data.window=4"], "takes single frames"),
        (["data.window=1"], "takes windows"),
        (["data.window=0"], "above 0"),
        (["model=timm", "data.spread=true"], "no effect with data.window=1"),
        (["data.balance_classes=true"], "loss.class_weights=balanced"),
    ],
)
def test_settings_that_do_not_fit_are_refused_before_anything_is_written(timelapse, overrides, cause):
    assert cause in command("run", *short(timelapse, *overrides, *SMALL), "out=run", status=2).err
    assert not Path("run").exists()
