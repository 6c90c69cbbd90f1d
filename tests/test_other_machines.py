"""Other systems and devices, as far as they can be emulated on this one."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from collections import namedtuple
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest
import timm
import torch

import plantbench
from plantbench import InputError
from plantbench.errors import Interrupted
from plantbench.hardware import Hardware
from plantbench.models.backbones import timm_network
from plantbench.models.dense import DenseDetector
from plantbench.models.faster_rcnn import FasterRCNN
from plantbench.optim.muon import Muon
from plantbench.tables.writing import spreadsheet_csv
from tests.tools import COMMAND, REPOSITORY, class_folders, in_a_process, same_weights, write


def test_a_step_of_the_detector_never_waits_for_its_device(monkeypatch):
    """The meta device holds no values, so whatever would make a GPU wait for one raises there."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    network = DenseDetector(3, "test_resnet", pretrained=False, width=16).to("meta")
    optimiser = Muon([weight for weight in network.parameters() if weight.ndim == 4 and weight.shape[1] > 4])
    with torch.device("meta"):
        images = list(torch.zeros(3, 3, 64, 64))
        targets = [{"boxes": torch.zeros(n, 4), "labels": torch.zeros(n, dtype=torch.long)} for n in (0, 2, 5)]
    sum(network(images, targets).values()).backward()
    optimiser.step()
    assert len(optimiser.state) == len(optimiser.param_groups[0]["params"])
    with pytest.raises((RuntimeError, NotImplementedError)):
        network.eval()(images)  # Choosing the plants does wait.


def test_spawned_workers_give_the_same_model_across_a_stop(recipes, runs, stop_at, monkeypatch):
    monkeypatch.setattr("plantbench.datamodules.loader_workers.START_METHOD", "spawn")
    overrides = [*recipes["species"], "cv.only=0", "data.workers=1", "test=false"]
    plain = runs["species"]
    stop_at(2, signal.SIGINT)
    with pytest.raises(Interrupted):
        plantbench.run(*overrides)
    resumed = plantbench.run(*overrides)
    assert resumed.fold(0).status["hardware"]["workers"] == 1 and same_weights(resumed, plain)


def test_a_script_without_a_guard_does_not_hang_where_workers_are_spawned(recipes):
    script = "import plantbench, plantbench.datamodules.loader_workers as workers\nworkers.START_METHOD = 'spawn'\n"
    write(Path("train.py"), script + f"plantbench.run(*{recipes['species']}, 'cv.only=0', 'data.workers=1')\n")
    done = subprocess.run([sys.executable, "train.py"], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0 and "without workers" in done.stderr


def test_jobs_of_a_joblib_sweep_start_loader_workers(recipes):
    sweep = ["-m", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "cv.only=0,1", "data.workers=1", "out=run"]
    in_a_process("run", *recipes["species"], *sweep)
    assert [plantbench.Run("run").fold(n).status["hardware"]["workers"] for n in (0, 1)] == [1, 1]


def refuse_writing_below(monkeypatch, folder, number):
    """Permissions would not stop root, so the calls that create files are refused instead."""

    def refusing(function, writes):
        def checked(path, *arguments, **keywords):
            if not isinstance(path, int) and Path(path).resolve().is_relative_to(folder) and writes(*arguments):
                raise OSError(number, os.strerror(number), str(path))
            return function(path, *arguments, **keywords)

        return checked

    monkeypatch.setattr(os, "open", refusing(os.open, lambda flags, *_: flags & (os.O_RDWR | os.O_WRONLY)))
    monkeypatch.setattr(Path, "open", refusing(Path.open, lambda mode="r", *_: "w" in mode))


def test_a_read_only_cache_that_prepare_filled_serves_a_run(recipes, runs, monkeypatch, tmp_path):
    plain, overrides = runs["species"], [*recipes["species"], "cache.dir=cache", "cv.only=0"]
    plantbench.prepare(*overrides)
    refuse_writing_below(monkeypatch, tmp_path / "cache", errno.EROFS)
    monkeypatch.setattr("plantbench.preprocessing.sources.CutOuts.render", None)
    monkeypatch.setattr("plantbench.experiment.job.write_own_report", lambda *_: None)
    assert same_weights(plantbench.run(*overrides), plain)


@pytest.mark.parametrize("how", ["known beforehand", "while writing"])
def test_a_full_cache_is_gone_without_and_completed_later(recipes, runs, monkeypatch, tmp_path, how):
    plain, overrides = runs["species"], [*recipes["species"], "cache.dir=cache", "cv.only=0"]
    with monkeypatch.context() as full:
        if how == "while writing":
            refuse_writing_below(full, tmp_path / "cache", errno.ENOSPC)
        else:
            full.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(2**30 + 9000))
        assert same_weights(plantbench.run(*overrides), plain)
    (path,) = plantbench.prepare(*overrides)
    assert path.read_bytes() == plantbench.prepare(*recipes["species"])[0].read_bytes()


def test_curves_that_are_open_in_excel_do_not_end_training(recipes, monkeypatch, capsys):
    replace = Path.replace

    def as_on_windows(scratch, target):
        if target.name == "history.csv":
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(scratch, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    assert plantbench.run(*recipes["species"], "cv.only=0").fold(0).status["status"] == "finished"
    assert capsys.readouterr().err.count("history.csv cannot be replaced") == 1


def test_names_can_be_printed_to_a_windows_pipe():
    class_folders(Path("seeds"), ("żyto", "owies"), each=2)
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "żyto".encode() in subprocess.check_output([*COMMAND, "inspect", "seeds"], env=environment)


def test_on_windows_a_table_is_marked_as_utf8_once(monkeypatch):
    monkeypatch.setattr("plantbench.tables.writing._MARKS_UTF8", True)
    table = pd.DataFrame({"species": ["żyto"]})
    assert spreadsheet_csv(table) + spreadsheet_csv(table, header=False) == "\ufeffspecies\nżyto\nżyto\n".encode()


@pytest.fixture
def two_gpus(monkeypatch):
    chosen = []
    answers = {"is_available": True, "device_count": 2, "is_bf16_supported": True, "get_device_name": "Tesla V100"}
    for name, answer in (answers | {"get_device_capability": (7, 0), "get_arch_list": ["sm_70", "sm_90"]}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
    return chosen


def test_a_rank_takes_only_its_own_gpu(two_gpus):
    assert [Hardware.choose(index=1).device] == two_gpus == [torch.device("cuda:1")]


def test_a_gpu_that_torch_has_no_kernels_for_is_named(two_gpus, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90", "compute_120"])
    with pytest.raises(InputError, match="no kernels for the Tesla V100"):
        Hardware.choose()


def test_faster_rcnn_takes_its_backbone_s_normalisation_unless_it_was_stored_without():
    network = FasterRCNN(1, "tf_efficientnetv2_s.in1k", pretrained=False)
    assert network.detector.transform.image_mean.tolist() == [0.5, 0.5, 0.5]
    network.load_state_dict({key: value for key, value in network.state_dict().items() if "transform" not in key})
    assert network.detector.transform.image_mean.tolist() == pytest.approx([0.485, 0.456, 0.406])


def test_a_backbone_may_be_a_folder_that_timm_saved():
    saved = timm.create_model("test_resnet")
    timm.models.save_for_hf(saved, "own", safe_serialization=True)
    assert torch.equal(timm_network("local-dir:own", True).fc.weight, saved.fc.weight)


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_names_the_pythons_that_it_needs_and_replaces_a_broken_environment():
    make = ["make", "-f", REPOSITORY / "Makefile", "environment"]
    refused = subprocess.run([*make, "PYTHON=false"], capture_output=True, text=True)
    assert refused.returncode and "Python 3.14" in refused.stderr and not Path(".venv").exists()
    write(Path(".venv/installed"), "")
    subprocess.run([*make, f"PYTHON={sys.executable}"], check=True, capture_output=True)
    assert Path(".venv/bin/pip").exists() and not Path(".venv/installed").exists()
