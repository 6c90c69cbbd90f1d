"""Small datasets and short runs."""

import contextlib
import io
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from safetensors.numpy import load_file

from plantbench.cli import main
from plantbench.tables.truth import Truth

REPOSITORY = Path(__file__).parent.parent
REAL = REPOSITORY.parent / "shared" / "data"
needs_real_data = pytest.mark.skipif(not REAL.is_dir(), reason="the real data is not here")
COMMAND = [sys.executable, "-m", "plantbench"]
TINY = ["model._target_=tests.own_models.Tiny", "data.size=24", "threads=1"]
SMALL_DETECTOR = [
    "model.name=test_resnet",
    "model.pretrained=false",
    "model.width=16",
    "data.size=96",
    "data.batch_size=8",
    "threads=1",
]
KOMATSUNA_STAGES = ["cotyledons", "one_leaf", "two_leaves", "three_leaves", "four_or_more"]


@dataclass
class Said:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def command(*arguments, status=0):
    """Run `plantbench ...` in this process, and check its exit status."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), pytest.raises(SystemExit) as left:
        main([str(argument) for argument in arguments])
    assert (left.value.code or 0) == status, out.getvalue() + err.getvalue()
    return Said(status, out.getvalue(), err.getvalue())


def in_a_process(*arguments, **environment):
    done = subprocess.run(
        [*COMMAND, *arguments], capture_output=True, text=True, env=os.environ | environment, timeout=400
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def without(overrides, *keys):
    return [override for override in overrides if override.partition("=")[0] not in keys]


def same_weights(one, other):
    """Whether two runs stored the same model for fold 0."""
    first, second = (load_file(run.fold(0).model) for run in (one, other))
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


def green_discs(root, count=30):
    """A YOLO dataset that any detector should learn."""
    generator = np.random.default_rng(0)
    for number in range(count):
        image, lines = Image.open(path := picture(root / f"{number}.png", (128, 128))), []
        for cell in generator.permutation(9)[: number % 5]:
            x, y, radius = 24 + 40 * (cell % 3), 24 + 40 * (cell // 3), generator.integers(7, 19)
            ImageDraw.Draw(image).ellipse((x - radius, y - radius, x + radius - 1, y + radius - 1), (60, 170, 60))
            lines.append(f"0 {x / 128} {y / 128} {radius / 64} {radius / 64}")
        image.save(path)
        write(path.with_suffix(".txt"), "\n".join(lines))
    return root


def picture(path, size=(40, 30), color=None, **options):
    """A noisy image, different for every path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(list(str(path)[-40:].encode())).integers(0, 80, (size[1], size[0], 3))
    Image.fromarray((noise + (color or (60, 50, 40))).astype(np.uint8)).save(path, **options)
    return path


def class_folders(root, classes=("red", "green", "blue"), each=12):
    for number, name in enumerate(classes):
        for n in range(each):
            picture(root / name / f"{number}_{n}.png", color=tuple(np.roll([170, 20, 20], number)))
    return root


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def truth_of(task, classes=None, **columns):
    table = pd.DataFrame(columns)
    table = table.assign(**{name: table["id"] for name in ("group", "image") if name not in table})
    classes = classes or sorted(table["label"].dropna().unique())
    return Truth(task, table.sort_values("id", kind="stable", ignore_index=True), list(classes))
