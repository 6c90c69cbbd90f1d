"""Building a configuration's network, and storing it with all that prediction needs."""

import importlib
import inspect
import json
import sys
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import nn

from plantbench.datamodules.sources import describe, source_from
from plantbench.errors import InputError
from plantbench.files import write_bytes
from plantbench.runs.folder import FORMAT_VERSION
from plantbench.tasks.detecting import DetectionPredictor
from plantbench.tasks.hardware import Hardware
from plantbench.tasks.predictors import Predictor, SpeciesPredictor, StagePredictor

PREDICTORS: dict[str, Any] = {"detection": DetectionPredictor, "species": SpeciesPredictor, "stages": StagePredictor}


def build_network(model: dict[str, Any], classes: int, source: Any) -> nn.Module:
    from hydra.utils import instantiate

    target = str(model.get("_target_"))
    if "" not in sys.path:
        sys.path.append("")  # a user's module in the working folder
    try:
        module, _, name = target.rpartition(".")
        accepted = inspect.signature(getattr(importlib.import_module(module), name)).parameters
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"model._target_={target} cannot be imported ({error}). Give it as module.Class.") from error
    channels = 4 if getattr(source, "depth", None) else 3
    given = {"num_classes": classes} | ({"in_channels": channels} if "in_channels" in accepted or channels > 3 else {})
    if "input_size" in accepted:
        given["input_size"] = getattr(source, "size", None)  # type: ignore[assignment]
    try:
        return instantiate(model, _convert_="all", _partial_=True)(**given)
    except (TypeError, ValueError, KeyError) as error:
        raise InputError(f"model._target_={target} could not be built: {error}. See docs/models.md.") from error


def on_device(network: nn.Module, hardware: Hardware) -> nn.Module:
    return network.to(hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def save_predictor(path: Path, task: str, model: dict[str, Any], predictor: Predictor) -> None:
    record = {
        "format_version": FORMAT_VERSION,
        "task": task,
        "model": model,
        "classes": predictor.classes,
        "known": predictor.known,
        "preprocessing": describe(predictor.source),
        "precision": predictor.hardware.precision,
        "predictor": predictor.settings(),
    }
    weights = {name: value.cpu().clone().contiguous() for name, value in predictor.network.state_dict().items()}
    write_bytes(path, safetensors.torch.save(weights, {"plantbench": json.dumps(record)}))


def model_record(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "pt") as file:
            return json.loads(file.metadata()["plantbench"])
    except FileNotFoundError as error:
        raise InputError(f"{path}: this fold has not finished training. Repeat its run, or choose another.") from error
    except SafetensorError as error:
        raise InputError(f"{path}: the file is damaged ({error}). Delete it and repeat the run.") from error


def load_predictor(path: Path, hardware: Hardware | None = None) -> Predictor:
    record = model_record(path)
    hardware = hardware or Hardware.choose()
    if record["precision"] == "32-true":
        hardware = Hardware(hardware.device, "32-true")
    source, model = source_from(record["preprocessing"]), record["model"]
    if "pretrained" in model and model["_target_"].startswith("plantbench."):
        model["pretrained"] = False  # the weights are all in the file
    network = build_network(model, len(record["known"]), source)
    network.load_state_dict(safetensors.torch.load_file(path))
    network = on_device(network, hardware).eval()
    return PREDICTORS[record["task"]](
        network, source, record["classes"], record["known"], hardware, **record["predictor"]
    )
