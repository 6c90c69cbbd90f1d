"""`plantbench export`: a fold's network as ONNX, checked against torch before the file appears."""

import io
import json
import warnings
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from plantbench.errors import InputError, PlantbenchError
from plantbench.hardware import Hardware
from plantbench.inference.storage import load_model
from plantbench.models.calling import takes_hours
from plantbench.outputs import OutputFile
from plantbench.predictors import Predictor
from plantbench.preprocessing.sources import describe
from plantbench.runs.folder import Run
from plantbench.specs import SPECS

_TOLERANCE = 1e-3  # on probabilities, and on box sides as a fraction of 100 px


class _Probabilities(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: torch.Tensor, hours: torch.Tensor | None = None) -> tuple[torch.Tensor, ...]:
        logits = self.network(images) if hours is None else self.network(images, hours=hours)
        return (logits.softmax(dim=-1),)


class _Detections(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        network: Any = self.network
        found = network.detect_one(images) if hasattr(network, "detect_one") else network([images[0]])[0]
        return found["boxes"], found["scores"], found["labels"]


def export(run: Run | Path | str, out: Path | str, fold: int = 0) -> float:
    """Write a fold's network as ONNX, with its classes and preprocessing as metadata.

    Args:
        run: A trained run, or its folder.
        out: The .onnx file.
        fold: Whose model is exported.

    Returns:
        The largest difference between ONNX Runtime and torch, on inputs of another shape than was traced.
    """
    try:
        import onnx
        import onnxruntime  # noqa: F401
    except ImportError as error:
        raise InputError("export needs the onnx extra: pip install '.[onnx]' in plantbench's folder.") from error
    path, file = Run(run).fold(fold).model, OutputFile("export", out)
    predictor = load_model(path, Hardware.choose("cpu", "32")).predictor
    exporter = _export_detector if SPECS[predictor.task].predicts_boxes else _export_classifier
    try:
        graph, difference = exporter(predictor)
    except RuntimeError as error:
        raise PlantbenchError(f"{path} cannot be exported to ONNX: {str(error).splitlines()[0]}") from error
    if not difference <= _TOLERANCE:
        raise PlantbenchError(f"{path}: ONNX Runtime differs from torch by {difference:.2g}, so {out} was not written.")

    model = onnx.load_from_string(graph)
    preprocessing = describe(predictor.source) | predictor.settings() | predictor.recipe()
    layout = "NCHW" if preprocessing.get("window", 1) == 1 else "NTCHW"
    preprocessing["input"] = f"float32 {layout}, RGB in 0 to 1, then any depth"
    about = {"task": predictor.task, "classes": predictor.known, "preprocessing": preprocessing}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
    file.write(model.SerializeToString())
    return difference


def _export_classifier(predictor: Predictor) -> tuple[bytes, float]:
    module, traced = _Probabilities(predictor.network), _classifier_inputs(predictor, 2)
    graph = _traced(module, traced, {name: {0: "batch"} for name in [*traced, "probabilities"]})
    (expected,), (got,) = _both_results(module, graph, _classifier_inputs(predictor, 3))
    return graph, float(np.abs(expected - got).max())


def _classifier_inputs(predictor: Predictor, batch: int) -> dict[str, torch.Tensor]:
    source, window = predictor.source, predictor.settings().get("window", 1)
    images = _scene(batch * window, source.channels, source.size, source.size)
    if window == 1:
        return {"images": images}
    inputs = {"images": images.unflatten(0, (batch, window))}
    if takes_hours(predictor.network):
        inputs["hours"] = torch.arange(window).repeat(batch, 1) / batch
    return inputs


def _export_detector(predictor: Predictor) -> tuple[bytes, float]:
    module = _Detections(predictor.network)
    axes = {"images": {2: "height", 3: "width"}} | {name: {0: "plants"} for name in ("boxes", "scores", "labels")}
    traced = {"images": _scene(1, 3, 256, 320)}
    graph = _traced(module, traced, axes)
    checked = _scene(1, 3, 377, 290) if hasattr(predictor.network, "keep_every_box") else _scene(1, 3, 384, 288)
    expected, got = _both_results(module, graph, {"images": checked})
    if not len(expected[0]) and not len(got[0]) and hasattr(predictor.network, "keep_every_box"):
        # Finding nothing on both sides proves nothing. Check the same network without its lowest score.
        cast(Any, predictor.network).keep_every_box()
        expected, got = _both_results(module, _traced(module, traced, axes), {"images": checked})
    if not len(expected[0]) and not len(got[0]):
        raise RuntimeError("it finds nothing in the image that the file is checked on. Lower its lowest score.")
    return graph, _detections_differ(expected, got)


def _traced(module: nn.Module, inputs: dict[str, torch.Tensor], axes: dict[str, dict[int, str]]) -> bytes:
    """`axes` names the inputs and then the outputs, each with its axes of any length."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        # The tracing exporter is used because the newer one cannot follow a detector's data-dependent shapes.
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=[name for name in axes if name not in inputs],
            dynamic_axes=axes,
            opset_version=18,
            dynamo=False,
        )
    return buffer.getvalue()


@torch.no_grad()
def _both_results(
    module: nn.Module, graph: bytes, inputs: dict[str, torch.Tensor]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    import onnxruntime

    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    fed = {each.name: inputs[each.name].numpy() for each in session.get_inputs()}  # An unused input is dropped.
    return [value.numpy() for value in module(**inputs)], session.run(None, fed)


def _scene(*shape: int) -> torch.Tensor:
    """Green blotches on brown, in which a detector finds something to compare."""
    blotches = torch.rand(shape[0], 1, shape[2] // 8, shape[3] // 8, generator=torch.Generator().manual_seed(shape[2]))
    green = (nn.functional.interpolate(blotches, shape[2:], mode="bicubic") - 0.75).mul(8).clamp(0, 1)
    brown, leaf = torch.tensor([[0.4, 0.33, 0.25, 0], [0.3, 0.55, 0.2, 1]])[:, : shape[1], None, None]
    # Flat colour would give many equal scores, among which the two sides could choose differently.
    grain = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    return brown.lerp(leaf, green).lerp(grain, 0.1)


def _detections_differ(expected: list[Any], got: list[Any]) -> float:
    """Nearly equal scores may swap places or sides of a threshold, so each of the best boxes meets its nearest."""
    ours, theirs = (np.c_[boxes / 100, scores, labels] for boxes, scores, labels in (expected, got))
    if not len(ours) or not len(theirs):
        return np.inf
    return float(np.quantile(np.abs(ours[:50, None] - theirs).max(axis=2).min(axis=1), 0.9))
