"""Rows that need no model: scoring at OPPD's size, start-up, and depth."""

import json
import shutil
import time
import zipfile
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd

import plantbench
from benchmarks.bench import Bench, Line, command, seconds_of
from plantbench.challenge.benchmark import Benchmark, identity_of, write_benchmark
from plantbench.files import write_bytes
from plantbench.formats.images import encode, read_depth
from plantbench.phenotyping.depth import fill_holes
from plantbench.preprocessing.cache import Cache, Pixels
from plantbench.preprocessing.sources import PotCrops
from plantbench.runs.creation import open_or_create
from plantbench.runs.folder import fingerprint_of
from plantbench.scoring import score_part
from plantbench.splits import Scheme, make_folds
from plantbench.tables.dataset import BOX
from plantbench.tables.truth import Truth
from plantbench.tables.writing import exact_csv, write_parquet


def _oppd_sized(out: Path, counts: Path) -> None:
    """Random boxes in the real numbers for each image, as a benchmark and two runs of 750,000 detections."""
    generator, boxes = np.random.default_rng(0), pd.read_csv(counts).groupby("filename")["boxes"].sum()
    ids = boxes.index.repeat(boxes.clip(lower=1))
    corners = generator.uniform(20, 2500, (len(ids), 2))
    table = pd.DataFrame(
        np.c_[corners, corners + generator.lognormal(4.4, 0.7, (len(ids), 1)) + 12].round(), columns=BOX
    )
    table = table.assign(id=ids, image=ids, group=ids.str[:10], label="plant", crowd=False, width=4096, height=3000)
    truth = Truth("detection", table, ["plant"])
    folds = make_folds(truth, Scheme(val_fraction=0))
    identity = identity_of(truth, folds)
    write_benchmark(
        out / "benchmark", {"identity": identity, "name": "large", "side": "open", "simulated": True}, truth, folds
    )
    for name, error in (("a", 5), ("b", 5.1)):
        found = pd.concat([table, table.sample(750_000 - len(table), replace=True, random_state=generator)])[
            ["id", "image", "label", *BOX]
        ]
        found[BOX] = (found[BOX] + generator.normal(0, error, (len(found), 4)).clip(-5.9, 5.9)).round(2)
        found = found.assign(score=generator.random(len(found)).round(6), counted=lambda rows: rows["score"] > 0.6)
        record = {
            "settings": {},
            "own_files": {},
            "fingerprint": fingerprint_of(truth, folds),
            "root": str(out),
            "folds": 10,
            "simulated": True,
            "benchmark": identity,
        }
        run = open_or_create(out / name, record, {}, truth, folds)
        for fold, rows in folds[folds["part"] == "test"][["fold", "id"]].merge(found).groupby("fold"):
            write_parquet(run.fold(fold).predictions, rows)
        run.derive()
    plantbench.submit(out / "a", out / "benchmark", "a", out / "a.zip")


def scoring(bench: Bench) -> Iterator[Line]:
    """Detection at OPPD's size, beside pycocotools."""
    large = bench.simulated("oppd-sized", _oppd_sized, counts=bench.data / "oppd/box_counts.csv")
    run = plantbench.Run(large / "a")
    predictions = pd.read_parquet(run.fold(0).predictions)
    truth = run.truth.only(predictions["id"])
    ours = seconds_of(lambda: score_part(truth, predictions), 3)
    theirs = bench.baseline("coco_scoring", run.path)["seconds"]
    yield Line("scoring one OPPD-sized fold", f"{ours:.2f} s", f"{theirs:.1f} s", theirs / ours)
    yield Line("`score`, 750,000 detections", str(command("score", large / "a.zip", "--against", large / "benchmark")))
    yield Line("`compare`, two such runs", str(command("compare", large / "a", large / "b")))
    with zipfile.ZipFile(bomb := large / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        about = {"format_version": 1, "benchmark": Benchmark(large / "benchmark").identity, "name": "a"}
        archive.writestr("submission.json", json.dumps(about))
        with archive.open("predictions.csv", "w", force_zip64=True) as member:
            for _ in range(300):
                member.write(bytes(10**7))
    yield Line(
        "refusing a zip that expands to 3 GB", str(command("score", bomb, "--against", large / "benchmark", status=2))
    )


def _many_classes(out: Path, images: int) -> None:
    """Random boxes of 47 classes, as a benchmark and three entries with two boxes for each plant."""
    generator, classes = np.random.default_rng(0), [f"class{number:02d}" for number in range(47)]
    numbers = np.repeat(np.arange(images), 40)
    corners = generator.uniform(20, 2500, (len(numbers), 2))
    table = pd.DataFrame(np.c_[corners, corners + generator.uniform(30, 200, corners.shape)].round(), columns=BOX)
    ids, groups = [f"image{n:05d}" for n in numbers], [f"tray{n // 10:04d}" for n in numbers]
    table = table.assign(id=ids, image=ids, group=groups, crowd=False, width=4096, height=3000)
    truth = Truth("detection", table.assign(label=generator.choice(classes, len(table))), classes)
    folds = make_folds(truth, Scheme(val_fraction=0))
    record = {"identity": identity_of(truth, folds), "name": "classes", "side": "open", "simulated": True}
    write_benchmark(out / "benchmark", record, truth, folds)
    for error in (3, 4, 5):
        found = pd.concat([truth.table] * 2)[["id", "label", *BOX]]
        found[BOX] = (found[BOX] + generator.normal(0, error, (len(found), 4)).clip(-14, 14)).round(2)
        write_bytes(out / "entries" / f"{error}.csv", exact_csv(found.assign(score=generator.random(len(found)))))


def leaderboard(bench: Bench) -> Iterator[Line]:
    """A detection leaderboard with 47 classes and ten folds, for each entry."""
    for images in (75, 750):
        folder = bench.simulated(f"classes-{images}", _many_classes, images=images)
        against = ["--against", folder / "benchmark"]
        scored = command("score", folder / "entries/3.csv", *against)
        ranked = command("leaderboard", folder / "entries", *against, "--out", bench.work / f"site-{images}")
        yield Line(f"{40 * images:,} plants", f"{ranked.seconds / 3:.1f} s", f"`score`: {scored.seconds:.1f} s")


def start_up(bench: Bench) -> Iterator[Line]:
    """Whole commands on small input, the fastest of three."""
    small = bench.work / "small-benchmark"
    if not small.exists():
        plantbench.freeze(
            "experiment=detection", f"data.root={bench.data / 'weeds-yolo'}", "cv.folds=3", f"out={small}"
        )
    for arguments in (
        ["--help"],
        ["inspect", bench.data / "weeds-yolo"],
        ["score", small / "sample_submission.csv", "--against", small],
        ["kinetics", bench.data / "kinetics/chickweed.csv", "--out", bench.work / "kinetics"],
    ):
        yield Line(
            f"`{arguments[0]}`", str(min((command(*arguments) for _ in range(3)), key=lambda took: took.seconds))
        )


def _many_plants(out: Path, counts: Path) -> None:
    """OPPD's real names and numbers of boxes, on small noise images. A plant is seen five times."""
    generator = np.random.default_rng(0)
    for number, (name, rows) in enumerate(pd.read_csv(counts).groupby("filename")):
        codes = rows["eppo"].repeat(rows["boxes"]).tolist()
        plants = [
            {
                "plant_id": f"{name[:10]}{code}{n}-{number // 5}",
                "eppo": code,
                "bndbox": dict(zip(BOX, [x, y, x + 8, y + 8], strict=True)),
            }
            for n, code in enumerate(codes)
            for x, y in [(n % 40 * 3, n // 40 * 3)]
        ]
        record = {"trial_id": name[:3], "box_id": name[4:10], "date": name[11:21], "plants": plants}
        write_bytes(out / name, encode(generator.integers(255, size=(128, 128, 3), dtype=np.uint8), ".jpg"), False)
        write_bytes((out / name).with_suffix(".json"), json.dumps(record).encode(), False)


def first_step(bench: Bench) -> Iterator[Line]:
    """A whole command that takes one training step, with OPPD's number of rows in a warm cache."""
    root = bench.simulated("many-plants", _many_plants, counts=bench.data / "oppd/box_counts.csv")
    short = [
        "experiment=species",
        f"data.root={root}",
        "cv.only=0",
        "test=false",
        "trainer.max_steps=1",
        "trainer.limit_val_batches=1",
    ]
    with TemporaryDirectory(dir=bench.work) as scratch:
        command("prepare", *short, f"cache.dir={scratch}")
        started = time.time()
        took = command("run", *short, f"cache.dir={scratch}", f"out={scratch}/run")
        seconds = (plantbench.Run(f"{scratch}/run").fold(0).path / "history.csv").stat().st_mtime - started
    yield Line("a cached run's first step, 315,000 boxes", f"{seconds:.1f} s, {took.megabytes:,.0f} MB")


def depth(bench: Bench) -> Iterator[Line]:
    """The error of filled depth, and the cost of cropping, filling and caching 84 pots."""
    errors = []
    frames = [read_depth(path.parent, path.name) for path in sorted((bench.data / "realsense/depth").iterdir())]
    for frame in frames:  # its own holes, mirrored onto measured pixels, have realistic shapes
        hidden = (frame[::-1, ::-1] == 0) & (frame > 0)
        errors.append(np.abs(fill_holes(np.where(hidden, 0, frame)[None])[0] - frame)[hidden])
    error = np.concatenate(errors)
    yield Line(
        f"RealSense depth, error on {len(error):,} hidden pixels",
        f"median {np.median(error):.1f} mm, mean {error.mean():.1f} mm",
    )

    def full_hd(root: Path) -> None:
        plantbench.simulate_timelapse(root, trays=1, grid=(7, 12), days=6.25, minutes=700, pot_px=144)
        for path in root.rglob("*.png"):
            pixels = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
            cv2.imwrite(str(path), cv2.copyMakeBorder(pixels, 0, 0, 0, 1920 - pixels.shape[1], cv2.BORDER_REFLECT))

    root = bench.simulated("full-hd", full_hd)
    samples, files = plantbench.read_dataset(root).images, list(root.rglob("*.png"))
    cv2.setNumThreads(1)
    with TemporaryDirectory(dir=bench.work) as cache:
        decoding = _cpu_seconds(lambda: [cv2.imread(str(path), cv2.IMREAD_UNCHANGED).shape for path in files])
        caching = _cpu_seconds(lambda: Pixels(PotCrops(64, "height"), root, samples, Cache(cache)))
    cv2.setNumThreads(-1)
    ours, theirs = (f"{2000 * seconds / len(files):.0f} ms" for seconds in (caching, decoding))
    yield Line(
        "84 pots from a simulated 1920×1080 pair, CPU time with decoding",
        ours,
        f"{theirs} to decode",
        decoding / caching,
    )

    for times in (1, 10):
        with TemporaryDirectory(dir=bench.work) as scratch:
            shutil.copytree(root, longer := Path(scratch) / "data", ignore=shutil.ignore_patterns("*.png"))
            for path, year in product(files, range(2022, 2022 + times)):
                (longer / str(path.relative_to(root)).replace("_2022-", f"_{year}-")).symlink_to(path)
            overrides = [
                f"data.root={longer}",
                f"cache.dir={scratch}/cache",
                "data.group=pot",
                "model.pretrained=false",
            ]
            yield Line(
                f"`prepare` on {times * len(files) // 2} such pairs",
                str(command("prepare", "experiment=stages", *overrides)),
            )


def _cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start
