"""Ultralytics YOLO11n at 640 px, from scratch. It is AGPL, so it runs from an environment of its own."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import pandas as pd

from plantbench import read_dataset
from plantbench.scoring import score_part
from plantbench.specs import SPECS, Sampling
from plantbench.tables.dataset import BOX


def _model(source: object) -> Any:
    os.environ["YOLO_OFFLINE"] = "true"
    import torch
    from ultralytics import YOLO, settings
    from ultralytics.utils import torch_utils

    settings.update(sync=False, wandb=False)
    # Left alone, it would use one core fewer than there are.
    torch_utils.NUM_THREADS = len(os.sched_getaffinity(0))
    torch.set_num_threads(torch_utils.NUM_THREADS)
    return YOLO(str(source))


def train(root: Path, work: Path, seed: int) -> dict[str, Any]:
    truth = SPECS["detection"].truth(read_dataset(root), Sampling())
    for image, rows in truth.table.groupby("image"):
        link, labels = work / "images" / image, (work / "labels" / image).with_suffix(".txt")
        for path in (link, labels):
            path.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(root / image)
        boxes = rows[BOX].dropna().to_numpy() / 640
        labels.write_text("".join(f"0 {(a + c) / 2} {(b + d) / 2} {c - a} {d - b}\n" for a, b, c, d in boxes))
    (work / "data.yaml").write_text(
        json.dumps({"path": str(work), "train": "images/train", "val": "images/train", "names": ["plant"]})
    )
    # It trains on all of train/, with a small batch and no gradient accumulation, which suit so short a run.
    options = {"time": 10 / 60, "imgsz": 640, "batch": 8, "nbs": 8, "val": False, "plots": False, "cache": True}
    _model("yolo11n.yaml").train(data=work / "data.yaml", project=work, name="run", exist_ok=True, seed=seed, **options)
    test, model = truth.only(truth.samples["id"][truth.samples["given"] == "val"]), _model(work / "run/weights/last.pt")
    found = [
        (row.id, "plant", *box[:5], False)
        for row in test.samples.itertuples()
        for box in model.predict(root / row.image, conf=0.001, verbose=False)[0].boxes.data.tolist()
    ]
    return score_part(test, pd.DataFrame(found, columns=["id", "label", *BOX, "score", "counted"]))


def predict(folder: Path, work: Path) -> dict[str, float]:
    """Through OpenVINO, as its manual advises for a CPU."""
    exported = work / "run/weights/last_openvino_model"
    if not exported.exists():
        _model(work / "run/weights/last.pt").export(format="openvino")
    model = _model(exported)
    model.predict(next(folder.iterdir()), verbose=False)
    start = time.perf_counter()
    count = sum(1 for _ in model.predict(folder, stream=True, verbose=False))
    return {"per_second": count / (time.perf_counter() - start)}


if __name__ == "__main__":
    paths = Path(sys.argv[2]), Path(sys.argv[3])
    print("\n" + json.dumps(train(*paths, int(sys.argv[4])) if sys.argv[1] == "train" else predict(*paths)))
