"""Every command and its Python function, on simulated data of a usual size and of ten times that."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

import plantbench
from benchmarks.bench import Bench, Line, command, seconds_of

# A name, the function, its arguments, and those that the command takes as options.
Call = tuple[str, str, list[Any], dict[str, Any]]
_SPLIT = ["cv=holdout", "cv.repeats=1", "cv.test_fraction=0.33"]


def _calls(bench: Bench, times: int, out: Path) -> Iterator[Call]:
    """In an order in which each finds what it needs in `out`. Training is cut short: its cost follows the steps."""
    size = {"species": 2, "trays": 3 * times, "images": 4, "scale": 0.25, "seed": 7}
    trays = bench.simulated(f"any-trays-{times}", plantbench.simulate_trays, **size)
    lapse = bench.simulated(f"any-lapse-{times}", plantbench.simulate_timelapse, trays=times, minutes=240, seed=7)
    yield "`inspect`, trays", "inspect", [trays], {"out": out / "trays.html"}
    yield "`inspect`, time-lapse", "inspect", [lapse], {"out": out / "lapse.html"}
    yield "`track`", "track", [trays], {"out": out / "tracks.csv"}
    camera = min(lapse.rglob("color")).parent.relative_to(lapse).as_posix()
    yield "`pots`", "pots", [lapse], {"grid": "4x6", "corners": "9,9 280,9 280,190 9,190", "camera": camera, "out": out}

    for task, root in (("detection", trays), ("species", trays), ("stages", lapse)):
        data = [f"experiment={task}", f"data.root={root}", *_SPLIT, f"cache.dir={out / 'cache'}"]
        data += ["data.group=pot"] * (task == "stages")
        short = ["trainer.max_steps=40", "trainer.val_check_interval=40"]
        yield f"`prepare`, {task}", "prepare", data, {}
        yield f"`run` of 40 steps, {task}", "run", [*data, *short, f"out={out / task}"], {}
        yield f"`predict`, {task}", "predict", [out / task, root], {"out": out / f"{task}-predicted"}
        yield f"`evaluate`, {task}", "evaluate", [out / task, root], {}
    stages = out / "stages-predicted/predictions.csv"
    yield "`kinetics`", "kinetics", [stages], {"samples": lapse / "samples.xlsx", "out": out / "kinetics"}
    yield "`review`", "review", [lapse], {"predictions": stages, "out": out / "review"}
    counted, sheet = out / "detection-predicted", out / "trial.csv"
    images = pd.read_csv(counted / "photographs.csv")[["image"]]
    images.assign(treatment=images.index % 4, plot=images.index // 4 % 3, area=0.1).to_csv(sheet, index=False)
    yield "`census`", "census", [counted], {"samples": sheet, "out": out / "census"}
    yield "`export`", "export", [out / "detection"], {"out": out / "detection.onnx"}

    runs, benchmark = [out / "detection", out / "twin"], {"against": out / "benchmark"}
    shutil.copytree(runs[0], runs[1])
    yield "`report`", "report", [runs[:1]], {"out": out / "report.html"}
    yield "`compare`", "compare", [runs], {}
    frozen = ["experiment=detection", f"data.root={trays}", *_SPLIT, f"out={out / 'benchmark'}"]
    yield "`freeze`", "freeze", [*frozen, f"cache.dir={out / 'cache'}"], {}
    yield "`submit`", "submit", runs[:1], benchmark | {"name": "a", "out": out / "entries/0.zip"}
    yield "`score`", "score", [out / "entries/0.zip"], benchmark
    for number in range(1, 5):
        shutil.copy(out / "entries/0.zip", out / f"entries/{number}.zip")
    yield "`leaderboard` of five", "leaderboard", [out / "entries"], benchmark | {"out": out / "site"}


def _as_command(function: str, arguments: list[Any], options: dict[str, Any]) -> tuple[float, float]:
    words = [word for argument in arguments for word in (argument if isinstance(argument, list) else [argument])]
    took = command(function, *words, *(f"--{name}={value}" for name, value in options.items()))
    return took.seconds, took.megabytes


def _as_function(function: str, arguments: list[Any], options: dict[str, Any]) -> tuple[float]:
    called = getattr(plantbench, function)
    return (seconds_of(lambda: called(*arguments, **options)),)


def every_command(bench: Bench) -> Iterator[Line]:
    """Seconds and peak memory of each command, and seconds of its function, at 1× → 10× the input."""
    figures: dict[str, list[float]] = {}
    ways: list[Callable[..., tuple[float, ...]]] = [_as_command, _as_function]
    for times in (1, 10):
        for way in ways:
            with TemporaryDirectory(dir=bench.work) as out:
                for name, *call in _calls(bench, times, Path(out)):
                    figures.setdefault(name, []).extend(way(*call))
    for name, values in figures.items():
        yield Line(name, "{0:.1f} → {3:.1f} s, {1:,.0f} → {4:,.0f} MB; function {2:.2f} → {5:.2f} s".format(*values))
