"""What every row needs: folders, simulated data, and whole commands timed from outside."""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

import plantbench


@dataclass
class Line:
    work: str
    ours: str
    baseline: str = "–"
    ratio: float | None = None  # above 1 where plantbench is ahead


@dataclass
class Timed:
    seconds: float
    megabytes: float
    output: str

    @property
    def figures(self) -> Any:
        return json.loads(self.output.splitlines()[-1])

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def timed(*arguments: object, status: int = 0) -> Timed:
    # A child's peak memory starts from its parent's, so a small process in between does the measuring.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter()\n"
        "status = subprocess.call(sys.argv[2:])\n"
        "peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss\n"
        "open(sys.argv[1], 'w').write(f'{time.perf_counter() - start} {peak / 1024}'); sys.exit(status)"
    )
    with tempfile.NamedTemporaryFile("r") as report:
        done = subprocess.run(
            [sys.executable, "-c", measure, report.name, *map(str, arguments)], capture_output=True, text=True
        )
        if done.returncode != status:
            raise RuntimeError(f"{arguments} ended with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        seconds, megabytes = map(float, report.read().split())
    return Timed(seconds, megabytes, done.stdout)


def command(*arguments: object, status: int = 0) -> Timed:
    return timed(sys.executable, "-m", "plantbench", *arguments, status=status)


def seconds_of(work: Any, repeats: int = 1) -> float:
    """The fastest of several calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def percent(values: list[float]) -> str:
    each = f" ({', '.join(f'{100 * value:.1f}' for value in values)})" if len(values) > 1 else ""
    return f"{100 * mean(values):.1f}{each}"


@dataclass
class Bench:
    data: Path
    work: Path
    seeds: int
    peers: Path | None
    steps_per_minute: int | None = None

    def run(self, name: str, *overrides: str) -> plantbench.Run:
        """Finished runs are kept in `work`, so rows can share a model."""
        command("run", *overrides, f"out={self.work / name}")
        return plantbench.Run(self.work / name)

    def baseline(self, script: str, *arguments: object, in_peers: bool = False, kept_as: str | None = None) -> Any:
        kept = self.work / f"{kept_as}.json"
        if kept_as and kept.exists():
            return json.loads(kept.read_text())
        if in_peers and not self.peers:
            raise SystemExit(
                f"{script} needs --peers: the Python of an environment with plantbench, ultralytics and sahi."
            )
        figures = timed(
            self.peers if in_peers else sys.executable, "-m", f"benchmarks.baselines.{script}", *arguments
        ).figures
        if kept_as:
            kept.write_text(json.dumps(figures))
        return figures

    def simulated(self, name: str, simulate: Any, **settings: Any) -> Path:
        if not (done := self.work / f".{name}.done").exists():
            simulate(self.work / name, **settings)
            done.touch()
        return self.work / name

    def copies(self, name: str, images: list[Path], count: int) -> Path:
        """A folder of `count` links to `images`."""
        (folder := self.work / name).mkdir(parents=True, exist_ok=True)
        for number in range(len(list(folder.iterdir())), count):
            (folder / f"{number:05d}.jpg").symlink_to(images[number % len(images)].resolve())
        return folder
