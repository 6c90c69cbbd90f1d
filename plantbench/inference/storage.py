"""A fold's model.safetensors: the weights, with everything that prediction needs as metadata."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import nn

from plantbench.errors import InputError
from plantbench.files import write_bytes
from plantbench.hardware import Hardware
from plantbench.models.calling import channels_last
from plantbench.predictors import PREDICTORS, Predictor
from plantbench.preprocessing.sources import Source, describe, source_from
from plantbench.runs.folder import FORMAT_VERSION
from plantbench.targets import Target


@dataclass
class LoadedModel:
    """A predictor on its device, and the precision in which it is to run."""

    predictor: Predictor
    hardware: Hardware

    def predict_batch(self, batch: Any) -> list[Any]:
        with torch.no_grad(), self.hardware.autocast():
            return self.predictor.predict_batch(batch)


def build_network(model: dict[str, Any], num_classes: int, source: Source) -> nn.Module:
    """The network of the `model.*` settings."""
    target = Target("model", model).offer(in_channels=source.channels, input_size=source.size)
    required = {"num_classes": num_classes}
    if source.channels != 3:
        required["in_channels"] = source.channels
    network = target(**required)
    if not isinstance(network, nn.Module):
        raise InputError(f"{target.setting} must give a torch.nn.Module, not {type(network).__name__}.")
    return network


def save_model(path: Path, predictor: Predictor, model: dict[str, Any], precision: str) -> None:
    """`model` is the settings that `build_network` was given."""
    record = {
        "format_version": FORMAT_VERSION,
        "task": predictor.task,
        "model": model,
        "classes": predictor.classes,
        "known": predictor.known,
        "preprocessing": describe(predictor.source),
        "precision": precision,
        "predictor": predictor.settings(),
    }
    weights = {name: value.cpu().clone().contiguous() for name, value in predictor.network.state_dict().items()}
    write_bytes(path, safetensors.torch.save(weights, {"plantbench": json.dumps(record)}))


def model_record(path: Path) -> dict[str, Any]:
    """The metadata that `save_model` wrote."""
    try:
        with safe_open(path, "pt") as file:
            return json.loads(file.metadata()["plantbench"])
    except FileNotFoundError as error:
        raise InputError(f"{path}: this fold has not finished training. Resume its run, or choose another.") from error
    except SafetensorError as error:
        raise InputError(f"{path}: the file is damaged ({error}). Delete it and resume the run.") from error


def without_download(model: dict[str, Any]) -> dict[str, Any]:
    """The settings of the same network, for when its weights are about to be replaced."""
    if "pretrained" in model and model["_target_"].startswith("plantbench."):
        return model | {"pretrained": False}
    return model


def load_model(path: Path, hardware: Hardware) -> LoadedModel:
    record = model_record(path)
    if record["precision"] == "32-true":
        hardware = hardware.in_float32()
    source = source_from(record["preprocessing"])
    network = build_network(without_download(record["model"]), len(record["known"]), source)
    try:
        network.load_state_dict(safetensors.torch.load_file(path))
    except RuntimeError as error:
        raise InputError(
            f"{path}: the weights no longer fit {record['model']['_target_']}. Restore the code that it was trained "
            f"with. {error}"
        ) from error
    channels_last(network).to(hardware.device).eval()
    predictor = PREDICTORS[record["task"]](network, source, record["classes"], record["known"], **record["predictor"])
    return LoadedModel(predictor, hardware)
