"""A run's own network through SAHI, at the same scale and precision, beside plantbench's tiling."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sahi.models.base import DetectionModel
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction

from plantbench import Run
from plantbench.batches import network_input
from plantbench.inference.ensemble import Ensemble
from plantbench.scoring import score_part
from plantbench.tables.dataset import BOX

SLICE = 640
run = Run(sys.argv[1])
root, ensemble = Path(run.record["root"]), Ensemble(run, 0)
truth = run.truth.only(run.ids(0, "test")[::3])
predictor, scale = ensemble.predictor, ensemble.predictor.source.scale


class Wrapped(DetectionModel):
    def load_model(self) -> None:
        self.model = predictor.network

    def perform_inference(self, image: np.ndarray) -> None:
        self.shrink = max(1, max(image.shape) / SLICE)  # SAHI's extra pass over the whole image, for large objects
        small = Image.fromarray(image).resize([round(side / self.shrink) for side in image.shape[1::-1]])
        with torch.no_grad(), ensemble.models[0].hardware.autocast():
            self._original_predictions = self.model(list(network_input(torch.from_numpy(np.array(small)[None]))))

    def _create_object_prediction_list_from_original_predictions(
        self, shift_amount_list: Any, full_shape_list: Any
    ) -> None:
        found = self._original_predictions[0]
        shift, shape = (
            value[0] if isinstance(value[0], list) else value
            for value in (shift_amount_list, full_shape_list or [None])
        )
        boxes = (found["boxes"] * self.shrink).clamp(min=0).tolist()
        self._object_prediction_list_per_image = [
            [
                ObjectPrediction(
                    box, 0, "plant", score=score, shift_amount=shift, full_shape=shape if full_shape_list else None
                )
                for box, score in zip(boxes, found["scores"].tolist(), strict=True)
                if box[2] > box[0] and box[3] > box[1]
            ]
        ]


def through_sahi() -> pd.DataFrame:
    model, rows = Wrapped(confidence_threshold=0.03, device="cpu"), []
    for sample in truth.samples.itertuples():
        image = Image.open(root / sample.image).resize((round(sample.width * scale), round(sample.height * scale)))
        result = get_sliced_prediction(
            image, model, SLICE, SLICE, postprocess_type="NMS", postprocess_match_metric="IOU", verbose=0
        )
        rows += [
            (sample.id, "plant", *np.array(each.bbox.to_xyxy()) / scale, each.score.value, False)
            for each in result.object_prediction_list
        ]
    return pd.DataFrame(rows, columns=["id", "label", *BOX, "score", "counted"])


sides = {"sahi": through_sahi, "ours": lambda: ensemble.predict(root, truth.samples, [])}
rounds = []
for name, predict in [*sides.items()] * 3:
    start = time.perf_counter()
    predictions = predict()
    seconds = (time.perf_counter() - start) / len(truth.samples)
    rounds.append({"side": name, "seconds": seconds, "ap": score_part(truth, predictions)["ap"]})
print(json.dumps(pd.DataFrame(rounds).groupby("side").median().to_dict("index")))
