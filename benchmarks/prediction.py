"""Rows that apply a trained model."""

from collections.abc import Iterator
from statistics import median
from tempfile import TemporaryDirectory

from PIL import Image

import plantbench
from benchmarks.accuracy import given, trained_yolo, tray_detector
from benchmarks.bench import Bench, Line, command, seconds_of


def _rate(run: plantbench.Run, folder: object, bench: Bench, count: int, repeats: int) -> float:
    """Images a second through the Python call, which includes loading the model but not the imports."""
    out = bench.work / "predicted"
    return count / seconds_of(lambda: plantbench.predict(run, str(folder), out, overlays=False), repeats)


def predict_species(bench: Bench) -> Iterator[Line]:
    """Files to table, and memory at ten times the images."""
    run, images = given(bench, "species", "seedlings", 2), sorted((bench.data / "seedlings").rglob("*.jpg"))
    few, many = (bench.copies(f"cut-outs-{count}", images, count) for count in (500, 5000))
    ours = _rate(run, many, bench, 5000, 2)
    for size in (128, 160):
        theirs = max(bench.baseline("timm_loop", "predict", many, size)["per_second"] for _ in range(2))
        yield Line("classifier, images a second", f"{ours:.0f} at 160 px", f"{theirs:.0f} at {size} px", ours / theirs)
    for folder in (few, many):
        yield Line(
            f"`predict` with overlays, {folder.name}",
            str(command("predict", run.path, folder, "--out", bench.work / "predicted")),
        )


def predict_boxes(bench: Bench) -> Iterator[Line]:
    """Files to boxes at 640 px, beside YOLO11n exported to OpenVINO."""
    run, (yolo, _) = given(bench, "detection", "soy", 10), trained_yolo(bench, 0)
    folder = bench.copies("soy-300", sorted((bench.data / "soy").rglob("*.jpg")), 300)
    rounds = [  # in turns, because a shared machine's speed drifts by a tenth
        (
            _rate(run, folder, bench, 300, 1),
            bench.baseline("yolo", "predict", folder, yolo, in_peers=True)["per_second"],
        )
        for _ in range(3)
    ]
    ours, theirs = map(median, zip(*rounds, strict=True))
    yield Line("detector at 640 px, images a second", f"{ours:.1f}", f"{theirs:.1f}", ours / theirs)


def stretched(bench: Bench) -> Iterator[Line]:
    """How the count of soy's test frames changes when they come at other sizes."""
    run, frames = given(bench, "detection", "soy", 10), bench.data / "soy" / "valid"
    plain = plantbench.predict(run, frames, bench.work / "predicted", overlays=False).counts.total()
    for size in ((1920, 1080), (4000, 3000)):
        with TemporaryDirectory(dir=bench.work) as folder:
            for path in frames.glob("*.jpg"):
                Image.open(path).resize(size).save(f"{folder}/{path.name}", quality=90)
            count = plantbench.predict(run, folder, bench.work / "predicted", overlays=False).counts.total()
        yield Line(
            f"soy at {size[0]}×{size[1]}, plants counted", f"{count} ({count / plain - 1:+.1%})", f"{plain} at 640 px"
        )


def predict_tray(bench: Bench) -> Iterator[Line]:
    """A simulated 4096×3000 tray, beside the same network through SAHI."""
    run = tray_detector(bench)
    figures = bench.baseline("sliced", run.path, in_peers=True)
    ours, theirs = (
        f"{figures[side]['seconds']:.2f} s, AP {100 * figures[side]['ap']:.1f}" for side in ("ours", "sahi")
    )
    yield Line("one simulated tray", ours, theirs, figures["sahi"]["seconds"] / figures["ours"]["seconds"])


def tray_memory(bench: Bench) -> Iterator[Line]:
    """Peak memory of training and testing a detector on full-size trays, at ten times the images."""
    for images in (2, 20):
        trays = bench.simulated(f"trays-{images}", plantbench.simulate_trays, species=3, images=images, seed=2)
        overrides = [
            f"data.root={trays}",
            "cv=holdout",
            "trainer.max_steps=60",
            "trainer.val_check_interval=60",
            "data.plant_px=99",
        ]
        with TemporaryDirectory(dir=bench.work) as scratch:
            took = command("run", "experiment=detection", *overrides, f"out={scratch}/run", f"cache.dir={scratch}")
        yield Line(f"detection on {9 * images} simulated trays", str(took))
