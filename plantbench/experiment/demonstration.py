"""`plantbench demo`: all three tasks on simulated data, with small networks that need no download."""

from pathlib import Path

from plantbench.experiment.commands import run
from plantbench.files import console
from plantbench.outputs import OutputFile
from plantbench.reports.run_page import report
from plantbench.runs.creation import check_run_folder
from plantbench.runs.folder import Run
from plantbench.simulate import simulate_timelapse, simulate_trays
from plantbench.simulate.folder import check_folder

_SHARED = ["model.name=resnet10t", "model.pretrained=false", "cv.folds=3", "optim=adamw_cosine", "optim.lr=2e-3"]
_RUNS = {
    "species": ("trays", ["data.size=48", "trainer.max_epochs=8"]),
    "detection": ("trays", ["data.batch_size=8", "data.plant_px=10", "trainer.max_steps=200"]),
    "stages": ("timelapse", ["data.size=48", "trainer.max_epochs=4"]),
}


def demo(out: Path | str = "demo") -> list[Run]:
    """Simulate data in `out`, cross-validate a model for each task, and write `out/report.html`.

    `out/practice` gets frames with no labels, on which to follow docs/seed-lab.md.

    Args:
        out: The folder for the data, the runs and the report.
    """
    out = Path(out)
    OutputFile("report", out / "report.html")  # Nothing is written until every place is known to be free.
    for folder in ("trays", "timelapse", "practice"):
        check_folder(out / folder)
    for task in _RUNS:
        check_run_folder(out / task)
    console.print(f"Simulating trays and time-lapses in {out}")
    simulate_trays(out / "trays", species=6, images=5, scale=0.3, plants=16)
    simulate_timelapse(out / "timelapse", grid=(3, 5), minutes=180)
    simulate_timelapse(out / "practice", grid=(3, 5), pot_px=80, depth=False, seed=1, layout="frames")
    runs = []
    for task, (data, overrides) in _RUNS.items():
        console.print(f"Cross-validating {task}")
        runs.append(run(f"experiment={task}", f"data.root={out / data}", f"out={out / task}", *_SHARED, *overrides))
    report(runs, out / "report.html")
    return runs
