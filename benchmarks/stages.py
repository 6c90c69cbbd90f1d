"""Rows for growth stages. Simulated ones train on one simulation, and are tested on others."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import plantbench
from benchmarks.bench import Bench, Line, command, percent
from plantbench.phenotyping.kinetics import Lot
from plantbench.simulate.timelapse import SOWN

KOMATSUNA = "data.stages=[cotyledons,one_leaf,two_leaves,three_leaves,four_or_more]"
_ALL_POTS = ["cv=all", "cv.val_fraction=0"]
_PAPER = ["experiment=paper/rgbd_stages", "optim.lr=5e-4"]  # Its 3e-5 and batch of 2048 are for 760,000 frames.
_METHODS = {
    "stages": ["experiment=stages", *_ALL_POTS],
    "single-frames": ["experiment=stages", "model=timm", "optim=adamw_cosine", "optim.lr=5e-4", *_ALL_POTS],
    "cnn-lstm": ["experiment=stages", "model=cnn_lstm", *_ALL_POTS],
    "paper": [*_PAPER, "data.batch_size=64", "data.size=48", "cv=all", "cv.val_fraction=0.1"],
}
_SHIFTS: dict[str, dict[str, float]] = {
    "30% slower": {"slowness": 1.3},
    "30% faster": {"slowness": 0.7},
    "24 h later": {"delay_hours": 24},
    "half the frame rate": {"minutes": 240},
}


def hard_trays(bench: Bench, seed: int, trays: int, **settings: float) -> Path:
    name = "-".join(map(str, ["hard", seed, *settings.values()]))
    return bench.simulated(
        name, plantbench.simulate_timelapse, trays=trays, grid=(5, 8), days=8, hard=True, seed=seed, **settings
    )


def trained(bench: Bench, method: str, seed: int) -> plantbench.Run:
    return bench.run(
        f"hard-{method}-{seed}", *_METHODS[method], f"data.root={hard_trays(bench, seed + 1, 3)}", f"seed={seed}"
    )


def tested(bench: Bench, method: str, seed: int) -> dict[str, Any]:
    if not (kept := bench.work / f"hard-{method}-{seed}.json").exists():
        kept.write_text(
            command("evaluate", trained(bench, method, seed).path, hard_trays(bench, seed + 11, 6), "--json").output
        )
    return {name: metric["mean"] for name, metric in json.loads(kept.read_text())["metrics"].items()}


def stages(bench: Bench) -> Iterator[Line]:
    """Onset error on hard simulated trays, beside single frames, a CNN-LSTM and the paper's method."""
    texts, errors = {}, {}
    for method in _METHODS:
        scores = pd.DataFrame([tested(bench, method, seed) for seed in range(bench.seeds)])
        errors[method] = scores["onset_mae_hours"].mean()
        shares = {name: percent(scores[f"{name}_emergence_rate"].tolist()) for name in ("false", "missed")}
        texts[method] = (
            f"{errors[method]:.2f} h ({', '.join(f'{value:.2f}' for value in scores['onset_mae_hours'])}), "
            f"accuracy {percent(scores['accuracy'].tolist())}, false {shares['false']}, missed {shares['missed']}"
        )
    for method in list(_METHODS)[1:]:
        yield Line(
            f"simulated stages, beside {method}", texts["stages"], texts[method], errors[method] / errors["stages"]
        )


def t50_errors(bench: Bench, shift: str, seed: int) -> list[float]:
    """For each stage, the t50 of the predicted onsets less the median of the true ones."""
    root = hard_trays(bench, seed + 21, 3, **_SHIFTS[shift])
    if not (out := bench.work / f"{root.name}-predicted").exists():
        command("predict", trained(bench, "stages", seed).path, root, "--out", out, "--no-overlays")
    onsets, true = pd.read_csv(out / "predicted_onsets.csv"), pd.read_csv(root / "true_onsets.csv")
    start, end = ((pd.to_datetime(onsets[name]) - SOWN) / pd.Timedelta(hours=1) for name in ("after", "by"))
    counts = pd.DataFrame({"start": start.fillna(0), "end": end.fillna(np.inf), "count": 1})
    return [
        Lot(own, at_midpoints=True).indices()["t50_emerged"] - true[stage][true[stage] <= start.max()].median()
        for stage, own in counts.groupby(onsets["stage"], sort=False)
    ]


def stage_timing(bench: Bench) -> Iterator[Line]:
    """The error of each stage's t50, on simulated trays whose timing is unlike that of training."""
    for shift in _SHIFTS:
        errors = [t50_errors(bench, shift, seed) for seed in range(bench.seeds)]
        by_stage = "; ".join(", ".join(f"{error:+.1f}" for error in stage) for stage in zip(*errors, strict=True))
        yield Line(f"simulated t50 error in hours, {shift}", by_stage)


def komatsuna(bench: Bench) -> Iterator[Line]:
    """Stage accuracy on five real plants, leaving one out, beside the paper's method."""
    data = [f"data.root={bench.data / 'komatsuna'}", KOMATSUNA, "cv=leave_one_out", "cv.by=pot"]
    runs = (
        bench.run("komatsuna", "experiment=stages", *data),
        bench.run("komatsuna-paper", *_PAPER, "data.batch_size=16", *data),
    )
    ours, paper = (run.scores["metrics"]["accuracy"]["folds"] for run in runs)
    yield Line(
        "komatsuna, five plants (ratio of errors)", percent(ours), percent(paper), (1 - mean(paper)) / (1 - mean(ours))
    )


def archive(bench: Bench) -> Iterator[Line]:
    """`prepare` on simulated zips in the RGB-D archive's shape, at two sizes, and projected to its size."""
    for what, pot_px, size, lengths in (("1800×1080", 144, 64, (10, 50)), ("small", 16, 16, (100, 1000))):
        counts, costs = [], []
        for frames in lengths:
            settings = {"trays": 1, "grid": (7, 12), "pot_px": pot_px, "minutes": 7 * 24 * 60 / frames}
            root = bench.simulated(
                f"archive-{pot_px}-{frames}", plantbench.simulate_timelapse, layout="archive", **settings
            )
            with TemporaryDirectory(dir=bench.work) as cache:
                overrides = [f"data.root={root}", f"data.size={size}", f"cache.dir={cache}", "model.pretrained=false"]
                costs.append(command("prepare", "experiment=stages", *overrides))
            counts.append(len(plantbench.read_dataset(root, plantbench.Reading(follow_trays=False)).images))
            yield Line(f"`prepare` on {counts[-1]:,} simulated pot frames in {what} images", str(costs[-1]))
        seconds, megabytes = np.polyval(np.polyfit(counts, [[c.seconds, c.megabytes] for c in costs], 1), 762_000)
        yield Line("projected to 762,000", f"{seconds:,.0f} s, {megabytes:,.0f} MB")
