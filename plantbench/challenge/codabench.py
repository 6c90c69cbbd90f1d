"""A competition bundle for Codabench, whose scoring program is this very version of plantbench."""

import io
import sys
import zipfile
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import yaml

import plantbench
from plantbench.challenge.benchmark import Benchmark
from plantbench.formats.images import encode
from plantbench.metrics.names import explanations, is_fraction, usual_name
from plantbench.reports.text import SIMULATED, TextTable

# What `score` imports. Neither torch nor Hydra is among them.
_LIBRARIES = [
    *("filelock", "hotcoco", "numpy", "opencv-python-headless", "pandas", "pillow", "pyarrow", "pycocotools"),
    *("python-calamine", "python-dateutil", "pyyaml", "rich", "scipy", "xxhash"),
]
_TERMS = "The organisers have not set any terms yet. They can do so in the competition's editor.\n"


def bundle(benchmark: Benchmark) -> bytes:
    """The zip to upload. It holds the test labels."""
    package = Path(plantbench.__file__).parent
    program = {
        f"plantbench/{path.relative_to(package).as_posix()}": path.read_bytes() for path in package.rglob("*.py")
    }
    program |= {
        "score.py": (package / "challenge" / "codabench_program.py").read_bytes(),
        "requirements.txt": "".join(f"{name}=={version(name)}\n" for name in _LIBRARIES).encode(),
        # The worker splits the command at spaces and runs it without a shell.
        "metadata.yaml": b"command: python3 /app/program/score.py /app/input /app/output\n",
    }
    truth = {name: (benchmark.path / name).read_bytes() for name in ("benchmark.json", "truth.parquet", "folds.csv")}
    return _zipped(
        {
            "competition.yaml": yaml.safe_dump(_competition(benchmark), sort_keys=False).encode(),
            "logo.png": encode(np.full((128, 128, 3), (47, 125, 79), np.uint8), ".png"),
            "overview.md": _overview(benchmark).encode(),
            "terms.md": _TERMS.encode(),
            "scoring_program.zip": _zipped(program),
            "reference_data.zip": _zipped(truth),
        }
    )


def _competition(benchmark: Benchmark) -> dict[str, Any]:
    metrics = benchmark.spec.main_metrics  # The first ranks. None of them needs probabilities, so every entry has all.
    columns = [
        {
            "title": usual_name(name),
            "key": name,
            "index": index,
            "sorting": "desc" if is_fraction(name) else "asc",
            "precision": 4,
        }
        for index, name in enumerate(metrics)
    ]
    about = f"A plantbench {benchmark.spec.name} benchmark, version {benchmark.identity}."
    task = {"index": 0, "name": benchmark.spec.name, "description": about}
    return {
        "version": 2,
        "title": benchmark.name,
        "description": f"{about} {SIMULATED}" if benchmark.record["simulated"] else about,
        "image": "logo.png",
        "terms": "terms.md",
        "docker_image": f"python:{sys.version_info.major}.{sys.version_info.minor}-slim",
        "pages": [{"title": "Overview", "file": "overview.md"}],
        "tasks": [task | {"scoring_program": "scoring_program.zip", "reference_data": "reference_data.zip"}],
        "phases": [{"index": 0, "name": "Test", "description": about, "start": date.today().isoformat(), "tasks": [0]}],
        "leaderboards": [
            {"index": 0, "title": "Results", "key": "results", "submission_rule": "Force_Last", "columns": columns}
        ],
    }


def _overview(benchmark: Benchmark) -> str:
    steps = [
        "Upload the zip that `plantbench submit` writes, or a zip of one predictions CSV like sample_submission.csv."
    ]
    meanings = [list(pair) for pair in explanations(list(benchmark.spec.main_metrics))]
    notes = [SIMULATED] if benchmark.record["simulated"] else []
    return "\n\n".join([*steps, TextTable("Scores", ["Metric", "Meaning"], meanings, notes, names=2).markdown()])


def _zipped(files: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in sorted(files.items()):
            archive.writestr(name, data)
    return buffer.getvalue()
