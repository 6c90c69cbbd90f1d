"""pycocotools with its stock settings, on the first fold of a run."""

import json
import sys
import time

import pandas as pd
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from plantbench import Run
from plantbench.tables.dataset import BOX

run = Run(sys.argv[1])
predictions = pd.read_parquet(run.fold(0).predictions)
truth = run.truth.only(predictions["id"])
number = {name: n for n, name in enumerate(truth.samples["id"], 1)}


def records(table: pd.DataFrame) -> list[dict]:
    rows = enumerate(table[["id", *BOX, "score"]].itertuples(index=False), 1)
    return [
        {
            "id": n,
            "image_id": number[name],
            "category_id": 1,
            "bbox": [a, b, c - a, d - b],
            "area": (c - a) * (d - b),
            "iscrowd": 0,
            "score": score,
        }
        for n, (name, a, b, c, d, score) in rows
    ]


plants, results = COCO(), records(predictions)
plants.dataset = {
    "info": {},
    "images": [{"id": n} for n in number.values()],
    "categories": [{"id": 1}],
    "annotations": records(truth.table.assign(score=1)),
}
start = time.perf_counter()
plants.createIndex()
evaluation = COCOeval(plants, plants.loadRes(results), "bbox")
evaluation.evaluate()
evaluation.accumulate()
print(json.dumps({"seconds": time.perf_counter() - start}))
