"""Rows that train: what accuracy a given time buys."""

from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import plantbench
from benchmarks.bench import Bench, Line, command, percent
from plantbench.scoring import score_part


def given(
    bench: Bench, task: str, dataset: str, minutes: float, seed: int = 0, species: bool = False
) -> plantbench.Run:
    overrides = [f"experiment={task}", f"data.root={bench.data / dataset}", "cv=given"]
    if bench.steps_per_minute and task == "detection":
        overrides.append(f"trainer.max_steps={round(minutes * bench.steps_per_minute)}")
    else:
        overrides.append(f"minutes={minutes}")
    if species:
        return bench.run(f"{dataset}-species-{minutes}-{seed}", *overrides, "data.classes=all", f"seed={seed}")
    return bench.run(f"{dataset}-{minutes}-{seed}", *overrides, f"seed={seed}")


def _means(runs: list[plantbench.Run], metric: str) -> list[float]:
    return [run.scores["metrics"][metric]["mean"] for run in runs]


def seedlings(bench: Bench) -> Iterator[Line]:
    """Species accuracy after 60 s and 120 s, beside an expert's timm loop after 150 s and 300 s."""
    seeds, root = range(bench.seeds), bench.data / "seedlings"
    for minutes, seconds, size in ((1, 150, 128), (2, 300, 160)):
        ours = _means([given(bench, "species", "seedlings", minutes, seed) for seed in seeds], "accuracy")
        theirs = [
            bench.baseline("timm_loop", "train", root, seed, seconds, size, kept_as=f"timm-{seconds}-{seed}")[
                "accuracy"
            ]
            for seed in seeds
        ]
        yield Line(f"seedlings, accuracy after {60 * minutes} s", percent(ours), f"{percent(theirs)} after {seconds} s")


def frozen(bench: Bench) -> Iterator[Line]:
    """Ten folds of the frozen-backbone recipe, from an empty cache."""
    overrides = [
        f"data.root={bench.data / 'seedlings'}",
        f"cache.dir={bench.work / 'frozen-cache'}",
        f"out={bench.work / 'frozen'}",
    ]
    if (bench.work / "frozen").exists():
        raise SystemExit(f"Remove {bench.work}/frozen and frozen-cache first, or nothing is measured.")
    took = command("run", "experiment=species_frozen", *overrides)
    accuracy = plantbench.Run(bench.work / "frozen").scores["metrics"]["accuracy"]
    yield Line("seedlings, ten frozen folds", f"{100 * accuracy['mean']:.1f} ± {100 * accuracy['std']:.1f} in {took}")


def fine_tuning(bench: Bench) -> Iterator[Line]:
    """Ten images of each of four new species, starting from a run on the other eight, and from ImageNet."""
    seedlings = bench.data / "seedlings"
    species = sorted(path.name for path in (seedlings / "train").iterdir())
    new = species[::3]
    for name, kept, count in (("eight", [each for each in species if each not in new], None), ("four", new, 10)):
        for folder in (Path(split, each) for split in ("train", "valid") for each in kept):
            images = sorted((seedlings / folder).iterdir())[: count if folder.parts[0] == "train" else None]
            bench.copies(f"{name}-species/{folder}", images, len(images))
    first = bench.run(
        "eight", "experiment=species", f"data.root={bench.work / 'eight-species'}", "cv=given", "trainer.max_steps=400"
    )
    four = ["experiment=species", f"data.root={bench.work / 'four-species'}", "cv=given", "cv.val_fraction=0"]
    tuned, plain = (
        _means(
            [bench.run(f"four-{name}-{seed}", *four, *start, f"seed={seed}") for seed in range(bench.seeds)], "accuracy"
        )
        for name, start in (("init", [f"init={first.path}"]), ("imagenet", []))
    )
    work = f"ten images each of {', '.join(new)} (ratio of errors)"
    yield Line(work, percent(tuned), f"{percent(plain)} without init", (1 - mean(plain)) / (1 - mean(tuned)))


def trained_yolo(bench: Bench, seed: int) -> tuple[Path, float]:
    """Its folder and its AP."""
    folder = bench.work / f"yolo-{seed}"
    scores = bench.baseline("yolo", "train", bench.data / "soy", folder, seed, in_peers=True, kept_as=folder.name)
    return folder, scores["ap"]


def _soy_beside(bench: Bench, minutes: int, name: str, theirs: list[float]) -> Line:
    ours = _means([given(bench, "detection", "soy", minutes, seed) for seed in range(bench.seeds)], "ap")
    baseline = f"{percent(theirs)}: {name} after 10 minutes"
    return Line(f"soy, AP after {minutes} minutes", percent(ours), baseline, mean(ours) / mean(theirs))


def soy(bench: Bench) -> Iterator[Line]:
    """One-class AP after 1 and 10 minutes, beside YOLO11n from scratch after 10."""
    theirs = [trained_yolo(bench, seed)[1] for seed in range(bench.seeds)]
    for minutes in (1, 10):
        yield _soy_beside(bench, minutes, "YOLO11n", theirs)


def _by_species(bench: Bench, dataset: str, minutes: float) -> Iterator[Line]:
    runs = [given(bench, "detection", dataset, minutes, seed, species=True) for seed in range(bench.seeds)]
    yield Line(f"{dataset}, all classes, AP after {minutes} minutes", percent(_means(runs, "ap")))
    for name in runs[0].truth.classes:
        errors = []
        for run in runs:
            true = (run.truth.only(run.predictions["id"]).table["label"] == name).sum()
            errors.append((run.predictions["label"][run.predictions["counted"]] == name).sum() / true - 1)
        yield Line(name, f"AP {percent(_means(runs, f'ap/{name}'))}, count off by {percent(errors)}%")


def potato(bench: Bench) -> Iterator[Line]:
    """AP and counts of five species after 30 s and 5 minutes."""
    for minutes in (0.5, 5):
        yield from _by_species(bench, "potato", minutes)


def soy_species(bench: Bench) -> Iterator[Line]:
    """AP and counts of soy and its two weeds after 10 minutes."""
    yield from _by_species(bench, "soy", 10)


def soy_faster_rcnn(bench: Bench) -> Iterator[Line]:
    """The same beside torchvision's Faster R-CNN."""
    theirs = [
        bench.baseline("faster_rcnn", bench.data / "soy", seed, kept_as=f"faster-rcnn-{seed}")["ap"]
        for seed in range(bench.seeds)
    ]
    yield _soy_beside(bench, 10, "Faster R-CNN", theirs)


def tray_detector(bench: Bench) -> plantbench.Run:
    trays = bench.simulated("trays", plantbench.simulate_trays, species=8, images=6, seed=1)
    return bench.run(
        "trays-detection",
        "experiment=detection",
        f"data.root={trays}",
        "cv.folds=4",
        "cv.only=0",
        "trainer.max_steps=1000",
    )


def plant_sizes(bench: Bench) -> Iterator[Line]:
    """Recall by plant size on simulated 4096×3000 trays."""
    run = tray_detector(bench)
    predictions = run.predictions
    truth = run.truth.only(predictions["id"])
    for name, rows in (("all detections", predictions), ("counted detections", predictions[predictions["counted"]])):
        scores = score_part(truth, rows)
        recalls = ", ".join(
            f"{size} {100 * (scores[f'recall50/{size}'] or 0):.1f}" for size in ("small", "middling", "huge")
        )
        yield Line(f"simulated trays, recall at IoU 0.5 of {name}", recalls)


def paper_steps(bench: Bench) -> Iterator[Line]:
    """A training step of each paper's experiment on full-size simulated data, beside plain Lightning."""
    trays = bench.simulated("trays", plantbench.simulate_trays, species=8, images=6, seed=1)
    lapse = bench.simulated("lapse-84", plantbench.simulate_timelapse, trays=1, grid=(7, 12), minutes=240, pot_px=144)
    for experiment, root, weights in (
        ("oppd_species", trays, []),
        ("oppd_detection", trays, ["model.name=resnet50.tv_in1k"]),
        ("rgbd_stages", lapse, ["optim.schedule=constant"]),
    ):
        short = ["cv=all", "cv.val_fraction=0", "trainer.max_steps=6", "trainer.log_every_n_steps=1", *weights]
        run = bench.run(experiment, f"experiment=paper/{experiment}", f"data.root={root}", *short)
        # Both sides leave out their first step, which warms up.
        ours, theirs = (
            run.fold(0).history["seconds"].diff().mean(),
            bench.baseline("plain_lightning", run.path, 6)["seconds"],
        )
        yield Line(f"`paper/{experiment}`, a step", f"{ours:.2f} s", f"{theirs:.2f} s", theirs / ours)
