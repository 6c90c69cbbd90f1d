"""The row for a GPU. It needs no network and no real data."""

import sys
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

import plantbench
from benchmarks.bench import Bench, Line, timed


def _described(figures: dict[str, Any]) -> str:
    return (
        f"{figures['per_second']:,.0f} a second, {figures['busy']:.0f}% busy, {figures['megabytes']:,.0f} MB, "
        f"{figures['start_seconds']:.0f} s to start"
    )


def gpu(bench: Bench) -> Iterator[Line]:
    """The CUDA tests, and each task's training examples a second, device use and memory beside plain Lightning."""
    tests = timed(sys.executable, "-m", "pytest", "-q", "-n", 4, "tests/test_cuda.py")
    yield Line("CUDA tests", tests.output.splitlines()[-1])
    trays = bench.simulated("gpu-trays", plantbench.simulate_trays, species=8, images=6, scale=0.4, seed=1)
    lapse = bench.simulated("gpu-lapse", plantbench.simulate_timelapse, trays=2, grid=(5, 8), seed=1)
    for task, root in (("species", trays), ("detection", trays), ("stages", lapse)):
        figures = {}
        for side in ("plantbench", "graphs", "plain", "compiled"):
            with TemporaryDirectory(dir=bench.work) as out:
                figures[side] = bench.baseline("gpu_steps", side, task, root, f"{out}/run")
        for name, ours, theirs in (
            ("beside plain Lightning", figures["plantbench"], figures["plain"]),
            ("with CUDA graphs, beside plain Lightning with torch.compile", figures["graphs"], figures["compiled"]),
        ):
            yield Line(
                f"{task}, {name}", _described(ours), _described(theirs), ours["per_second"] / theirs["per_second"]
            )
