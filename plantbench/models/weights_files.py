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
    """timm passes over weights whose names it does not know, so compare the result with a random network."""
    if not file.is_file():
        raise InputError(f"model.pretrained={file}: there is no such file. Give a file, true or false.")
    with torch.random.fork_rng([]):
        random = timm.create_model(name, **arguments)
    if _is_stored_model(file):
        network = timm.create_model(name, **arguments)
        _copy_backbone(load_file(file), network)
    else:
        network = timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": str(file)}, **arguments)

    classifier = set(classifier_parameters(network))
    still_random = [
        key
        for (key, parameter), initial in zip(network.named_parameters(), random.parameters(), strict=True)
        if parameter not in classifier and parameter.ndim > 1 and initial.any() and parameter.equal(initial)
    ]
    if still_random:
        raise InputError(
            f"model.pretrained={file}: the file has no weights that fit {listed(still_random, 3)} of {name}. "
            "Set model.name to the network that it was saved from."
        )
    return network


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
def _copy_backbone(stored: dict[str, torch.Tensor], network: nn.Module) -> None:
    # A network cut down to its features has "stages_0" where the whole one has "stages.0".
    backbone = {
        key.removeprefix(prefix).replace("_", "."): value
        for key, value in stored.items()
        for prefix in _BACKBONE_PREFIXES
        if key.startswith(prefix)
    }
    classifier = set(classifier_parameters(network))  # Its rows may stand for other classes.
    for key, value in network.state_dict(keep_vars=True).items():
        source = backbone.get(key.replace("_", "."))
        if source is not None and source.shape == value.shape and value not in classifier:
            value.copy_(source)
