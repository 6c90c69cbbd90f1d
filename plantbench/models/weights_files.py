"""Starting a timm network from a file of weights, and making sure that the file really fitted it."""

from pathlib import Path
from typing import Any

import timm
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import nn

from plantbench.errors import InputError, listed

# Where plantbench's own models keep their timm network.
_BACKBONE_PREFIXES = ("backbone.", "frozen.1.", "detector.backbone.part.body.")


def from_weights_file(name: str, file: Path, arguments: dict[str, Any]) -> nn.Module:
    if not file.is_file():
        raise InputError(f"model.pretrained={file}: there is no such file. Give a file, true or false.")
    with file.open("rb") as opened:
        start = opened.read(200).lstrip().lower()
    if not start or start.startswith((b"<!doctype", b"<html", b"<?xml", b"version https://git-lfs")):
        raise InputError(
            f"model.pretrained={file}: this is not a file of weights, but a failed download. Fetch it again."
        )
    network, still_random = (_from_stored_model if _is_stored_model(file) else _from_timm_file)(name, file, arguments)
    classifier = set(classifier_parameters(network))
    missing = [
        key for key, parameter in network.named_parameters() if key in still_random and parameter not in classifier
    ]
    if missing:
        raise InputError(
            f"{file} has no weights that fit {listed(missing, 3)} of {name}. "
            "Set model.name to the network that it was saved from, with the same input channels."
        )
    return network


def _from_timm_file(name: str, file: Path, arguments: dict[str, Any]) -> tuple[nn.Module, set[str]]:
    """timm passes over weights whose names it does not know, so compare the result with the network without them."""
    with torch.random.fork_rng([]):
        initial = timm.create_model(name, **arguments).state_dict()
    network = timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": str(file)}, **arguments)
    unchanged = {key for key, value in network.named_parameters() if value.ndim > 1 and value.equal(initial[key])}
    return network, {key for key in unchanged if initial[key].any()}


def classifier_parameters(network: Any) -> list[nn.Parameter]:
    """Those of a timm network's last layer. A network that is cut down to its features has none."""
    if not hasattr(network, "get_classifier"):
        return []
    layers = network.get_classifier()
    return list(nn.ModuleList(layers if isinstance(layers, tuple) else [layers]).parameters())


def _is_stored_model(file: Path) -> bool:
    if file.suffix != ".safetensors":
        return False
    with safe_open(file, "pt") as opened:
        return "plantbench" in (opened.metadata() or {})


@torch.no_grad()
def _from_stored_model(name: str, file: Path, arguments: dict[str, Any]) -> tuple[nn.Module, set[str]]:
    # A network cut down to its features has "stages_0" where the whole one has "stages.0".
    backbone = {
        key.removeprefix(prefix).replace("_", "."): value
        for key, value in load_file(file).items()
        for prefix in _BACKBONE_PREFIXES
        if key.startswith(prefix)
    }
    network, still_random = timm.create_model(name, **arguments), set()
    classifier = set(classifier_parameters(network))  # Its rows may stand for other classes.
    for key, value in network.state_dict(keep_vars=True).items():
        source = backbone.get(key.replace("_", "."))
        if source is not None and source.shape == value.shape and value not in classifier:
            value.copy_(source)
        else:
            still_random.add(key)
    return network, still_random
