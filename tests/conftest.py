import os
import shutil

import pytest
from hypothesis import settings

import plantbench
from tests.tools import REPOSITORY, SMALL_DETECTOR, TINY

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["PLANTBENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["PLANTBENCH_THREADS"] = "1"  # two tests run side by side
    # Commands started by the tests import tests.own_models.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")]))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def trays(tmp_path_factory):
    return plantbench.simulate_trays(tmp_path_factory.mktemp("trays"), species=3, images=3, scale=0.1, plants=8)


@pytest.fixture(scope="session")
def timelapse(tmp_path_factory):
    return plantbench.simulate_timelapse(tmp_path_factory.mktemp("lapse"), grid=(1, 5), minutes=420, pot_px=32)


@pytest.fixture(scope="session")
def recipes(trays, timelapse):
    """The overrides of a short run of each task."""
    shared = ["cv.folds=3", "trainer.max_steps=12"]
    return {
        "species": ["experiment=species", f"data.root={trays}", *TINY, *shared],
        "detection": ["experiment=detection", f"data.root={trays}", *SMALL_DETECTOR, "data.plant_px=4", *shared],
        "stages": ["experiment=stages", f"data.root={timelapse}", *TINY, *shared],
    }


@pytest.fixture(scope="session")
def runs(recipes, tmp_path_factory):
    """A finished run of each task, made when first asked for."""

    class Runs(dict):
        def __missing__(self, task):
            self[task] = plantbench.run(*recipes[task], f"out={tmp_path_factory.mktemp(task)}")
            return self[task]

    return Runs()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=quiet) as opened:
        yield opened


@pytest.fixture(params=["species", "detection", "stages"])
def task(request):
    return request.param


@pytest.fixture
def stop_at(monkeypatch):
    """Send this process a signal at the end of one step."""

    def arrange(step, number):
        sent = []

        def signal_once(self, trainer, *arguments):
            if trainer.global_step == step and not sent:
                sent.append(os.kill(os.getpid(), number))

        monkeypatch.setattr("plantbench.callbacks.TimeLeft.on_train_batch_end", signal_once)

    return arrange
