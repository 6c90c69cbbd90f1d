"""`plantbench export`: a fold's network as ONNX, checked against torch before the file appears."""

import io
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from plantbench.errors import InputError, PlantbenchError
from plantbench.files import write_bytes
from plantbench.hardware import Hardware
from plantbench.inference.storage import load_model, model_record
from plantbench.models.dense import DenseDetector
from plantbench.runs.folder import Run
from plantbench.specs import SPECS

_TOLERANCE = 1e-3  # on probabilities, and on box sides as a share of 100 px


class _Probabilities(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return (self.network(images).softmax(dim=1),)


class _Detections(_Probabilities):
    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if isinstance(self.network, DenseDetector):
            boxes, logits, _ = self.network.cells(images)
            found = self.network.select(boxes[0], logits[0])
        else:
            found = self.network([images[0]])[0]
        return found["boxes"], found["scores"], found["labels"]


def export(run: Run | Path | str, out: Path | str, fold: int = 0) -> float:
    """Write the ONNX file, and return the largest difference from torch on inputs of another shape than traced."""
    try:
        import onnx
        import onnxruntime
    except ImportError as error:
        raise InputError("export needs the onnx extra: pip install '.[onnx]' in plantbench's folder.") from error
    path = Run(run).fold(fold).model
    record, predictor = model_record(path), load_model(path, Hardware.choose("cpu", "32")).predictor
    detects = SPECS[record["task"]].predicts_boxes
    graph = (_Detections if detects else _Probabilities)(predictor.network).eval()
    if detects:
        names, axes = ["boxes", "scores", "labels"], {2: "height", 3: "width"}
        traced, other = _scene(1, 3, 256, 320), _scene(1, 3, 384, 288)
    else:
        names, axes = ["probabilities"], {0: "batch"}
        shape = (predictor.source.channels, predictor.source.size, predictor.source.size)
        traced, other = _scene(2, *shape), _scene(3, *shape)
    dynamic = {"images": axes} | {name: {0: "plants" if detects else "batch"} for name in names}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        # The tracing exporter: the newer one cannot follow the detectors' data-dependent shapes in torch 2.9.
        torch.onnx.export(
            graph,
            (traced,),
            buffer := io.BytesIO(),  # type: ignore[arg-type]
            input_names=["images"],
            output_names=names,
            dynamic_axes=dynamic,
            opset_version=18,
            dynamo=False,
        )
        expected = [value.numpy() for value in graph(other)]

    model = onnx.load_from_string(buffer.getvalue())
    preprocessing = (
        record["preprocessing"] | record["predictor"] | {"input": "float32 NCHW, RGB in 0 to 1, then any depth"}
    )
    about = {"task": record["task"], "classes": record["known"], "preprocessing": preprocessing}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
    data = model.SerializeToString()
    got = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"]).run(None, {"images": other.numpy()})
    difference = _detections_differ(expected, got) if detects else float(np.abs(expected[0] - got[0]).max())
    if not difference <= _TOLERANCE:
        raise PlantbenchError(f"{path}: ONNX Runtime differs from torch by {difference:.2g}, so {out} was not written.")
    write_bytes(Path(out), data)
    return difference


def _scene(*shape: int) -> torch.Tensor:
    """Green blotches on brown, in which a detector finds something to compare."""
    blotches = torch.rand(shape[0], 1, shape[2] // 8, shape[3] // 8, generator=torch.Generator().manual_seed(shape[2]))
    green = (nn.functional.interpolate(blotches, shape[2:], mode="bicubic") - 0.75).mul(8).clamp(0, 1)
    brown, leaf = torch.tensor([[0.4, 0.33, 0.25, 0], [0.3, 0.55, 0.2, 1]])[:, : shape[1], None, None]
    return brown.lerp(leaf, green)


def _detections_differ(expected: list[Any], got: list[Any]) -> float:
    """Near-equal scores may swap places or sides of a threshold, so each of the best boxes meets its nearest."""
    ours, theirs = (np.c_[boxes / 100, scores, labels] for boxes, scores, labels in (expected, got))
    if not len(ours) or not len(theirs):
        return float(len(ours) != len(theirs))
    return float(np.quantile(np.abs(ours[:50, None] - theirs).max(axis=2).min(axis=1), 0.9))
