"""python -m benchmarks [ROW...] --data DIR"""

import argparse
from pathlib import Path

from benchmarks import accuracy, commands, gpu, prediction, reviewing, stages, tables, trials
from benchmarks.bench import Bench

ROWS = {
    row.__name__: row
    for row in (
        *(accuracy.seedlings, accuracy.frozen, accuracy.soy, accuracy.soy_species, accuracy.potato),
        *(accuracy.soy_faster_rcnn, accuracy.plant_sizes, prediction.stretched),
        *(
            stages.stages,
            stages.stage_timing,
            stages.komatsuna,
            stages.archive,
            accuracy.fine_tuning,
            accuracy.paper_steps,
        ),
        *(prediction.predict_species, prediction.predict_boxes, prediction.predict_tray, prediction.tray_memory),
        *(tables.scoring, tables.leaderboard, tables.start_up, tables.first_step, tables.depth, commands.every_command),
        *(trials.census_intervals, trials.tray_effects, reviewing.suggestions, reviewing.review_page, gpu.gpu),
    )
}

parser = argparse.ArgumentParser(
    "python -m benchmarks",
    description="Run each row beside its baseline, on an otherwise idle machine.",
    epilog="\n".join(f"{name:16} {row.__doc__}" for name, row in ROWS.items()),
    formatter_class=argparse.RawDescriptionHelpFormatter,
)
parser.add_argument("rows", nargs="*", metavar="ROW", help="all by default, which takes hours")
parser.add_argument("--data", type=Path, default=Path("data"), help="the folder of real datasets (docs/performance.md)")
parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"), help="finished runs here are reused")
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--peers", type=Path, help="the Python of an environment with ultralytics and sahi")
parser.add_argument("--steps-per-minute", type=int, help="train detectors for a number of steps, not by the clock")
arguments = parser.parse_args()
if unknown := set(arguments.rows) - set(ROWS):
    parser.error(f"there is no row {', '.join(unknown)}")
arguments.work.mkdir(parents=True, exist_ok=True)
bench = Bench(
    arguments.data.resolve(), arguments.work.resolve(), arguments.seeds, arguments.peers, arguments.steps_per_minute
)

print("| Work | plantbench | Baseline | Ratio |\n|---|---|---|---|")
for name in arguments.rows or ROWS:
    for line in ROWS[name](bench):
        print(
            f"| {line.work} | {line.ours} | {line.baseline} | {f'{line.ratio:.2f}×' if line.ratio else '–'} |",
            flush=True,
        )
