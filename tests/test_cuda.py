import signal

import numpy as np
import pandas as pd
import pytest
import torch

import plantbench
from plantbench.errors import Interrupted
from tests.tools import without

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture
def stock(trays, timelapse, task):
    """The recipe with its own network, which is what graphs are recorded for."""
    root = timelapse if task == "stages" else trays
    short = ["model.pretrained=false", "cv.folds=3", "cv.only=0", "trainer.max_steps=12", "trainer.log_every_n_steps=1"]
    return [f"experiment={task}", f"data.root={root}", "data.workers=2", "cuda_graphs=true", *short]


def test_cuda_trains_in_mixed_precision_with_workers(recipes, task):
    run = plantbench.run(*recipes[task], "cv.only=0")
    hardware = run.fold(0).status["hardware"]
    assert hardware["device"] == torch.cuda.get_device_name()
    assert hardware["precision"].endswith("16-mixed") and hardware["workers"] > 0
    assert set(run.predictions["id"]) == set(run.ids(0, "test"))


def test_graphs_are_replayed_and_give_the_losses_of_plain_training(stock, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    exact = [*stock, "trainer.precision=32", "optim.lr=1e-4"]
    plain = plantbench.run(*without(exact, "cuda_graphs"), "out=plain").fold(0).history["train/loss"]
    assert not replays
    graphed = plantbench.run(*exact, "out=graphed").fold(0).history["train/loss"]
    assert len(replays) >= 2 * 12
    np.testing.assert_allclose(graphed, plain, rtol=0.02)


def test_a_stopped_run_resumes_on_the_gpu(stock, stop_at):
    exact = [*stock, "trainer.precision=32", "optim.lr=1e-4"]
    whole = plantbench.run(*exact, "out=whole").fold(0).history["train/loss"]
    stop_at(5, signal.SIGTERM)
    with pytest.raises(Interrupted):
        plantbench.run(*exact, "out=stopped")
    np.testing.assert_allclose(plantbench.run(*exact, "out=stopped").fold(0).history["train/loss"], whole, rtol=0.02)


@pytest.mark.parametrize("precision", ["bf16", "16"])
def test_the_recipes_train_in_both_half_precisions(stock, precision):
    history = plantbench.run(*stock, f"trainer.precision={precision}").fold(0).history
    assert len(history) == 12 and np.isfinite(history["train/loss"]).all()


def test_the_gpu_and_the_cpu_predict_the_same(recipes, trays):
    run = plantbench.run(*recipes["species"], "cv.only=0", "trainer.precision=32")
    gpu, cpu = (plantbench.predict(run, trays, device, device=device, overlays=False) for device in ("cuda", "cpu"))
    pd.testing.assert_frame_equal(gpu.filter(like="p_"), cpu.filter(like="p_"), atol=0.02)
