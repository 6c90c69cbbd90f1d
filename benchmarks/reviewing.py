"""Rows for `plantbench review`."""

import shutil
import time
from collections.abc import Iterator
from statistics import median
from tempfile import TemporaryDirectory

import pandas as pd

import plantbench
from benchmarks.bench import Bench, Line, command, percent
from benchmarks.stages import hard_trays
from plantbench.simulate.timelapse import SOWN

_HOUR = pd.Timedelta(hours=1)
# It resolves once the key has been handled, the pictures are decoded and the page is painted.
_TIME_A_KEY = """async (key) => {
    const start = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    await Promise.all([...document.images].map((image) => image.decode()));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""


def suggestions(bench: Bench) -> Iterator[Line]:
    """The share of pots whose suggested emergence, with no model, is within 4 h on hard simulated trays."""
    for name, depth in (("with depth", True), ("colour only", False)):
        shares = []
        for seed in range(bench.seeds):
            root = hard_trays(bench, seed + 11, 6)
            with TemporaryDirectory(dir=bench.work) as out:
                suggested = plantbench.review(root, out, depth=depth).suggested.set_index("pot").iloc[:, 0]
            frames = plantbench.read_dataset(root).images
            true = pd.read_csv(root / "true_onsets.csv").set_index("pot")["cotyledons_appear"]
            hours = (frames["time"] - SOWN) / _HOUR
            lit = hours[frames["time"].dt.hour.between(6, 21)].groupby(frames["pot"])
            by = (suggested - SOWN) / _HOUR
            right, same_frame = [], []
            for pot, own in lit:
                after, seen = own[own < by[pot]].max(), own[own >= true[pot]].min()
                same_frame.append(by[pot] == seen or (pd.isna(by[pot]) and pd.isna(seen)))
                is_bound = pd.isna(after)  # already up, or never
                right.append(same_frame[-1] if is_bound else abs((after + by[pot]) / 2 - true[pot]) <= 4)
            shares.append((sum(right) / len(right), sum(same_frame) / len(right)))
        within, exact = map(list, zip(*shares, strict=True))
        yield Line(f"simulated suggestions, {name}", f"{percent(within)} within 4 h, {percent(exact)} on the frame")


def review_page(bench: Bench) -> Iterator[Line]:
    """Writing the page for 252 simulated pots of 96 and of 960 frames, opening it, and answering a key."""
    from playwright.sync_api import sync_playwright

    for minutes in (150, 15):
        settings = {"trays": 3, "grid": (7, 12), "days": 10, "minutes": minutes, "labelled": 1, "depth": False}
        root = bench.simulated(f"review-{minutes}", plantbench.simulate_timelapse, **settings)
        with TemporaryDirectory(dir=bench.work) as out, sync_playwright() as playwright:
            written = command("review", root, "--out", out)
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            start = time.perf_counter()
            page.goto(f"file://{out}/index.html")
            page.evaluate(_TIME_A_KEY, "ArrowDown")
            opened = time.perf_counter() - start
            keys = [page.evaluate(_TIME_A_KEY, key) for key in ["ArrowRight", "Enter"] * 100]
        yield Line(
            f"`review`, a frame every {minutes} minutes",
            f"{written}; usable in {opened:.2f} s; a key takes {median(keys):.0f} ms, at most {max(keys):.0f}",
        )
