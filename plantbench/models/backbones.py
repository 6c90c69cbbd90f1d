"""timm networks by name."""

from pathlib import Path
from typing import Any, cast

import timm
import torch
from huggingface_hub import try_to_load_from_cache
from torch import nn

from plantbench.errors import InputError, first_line
from plantbench.models.streamlining import streamlined
from plantbench.models.weights_files import from_weights_file


def timm_network(name: str, pretrained: bool | str, input_size: int | None = None, **arguments: Any) -> Any:
    """Create a timm network.

    Args:
        name: A name from `timm.list_models()`, or timm's `hf-hub:NAME` or `local-dir:FOLDER`.
        pretrained: Whether to load its published weights, or the path of a file of weights. The file may be timm's,
            or a model that plantbench stored, whose backbone is then taken.
        input_size: The side of the images, for networks that are built for one size.
        **arguments: Passed to `timm.create_model`.
    """
    is_listed = timm.is_model(name)
    if not is_listed and not name.startswith(("hf-hub:", "local-dir:")):
        raise InputError(f"model.name={name} is not a timm network. `timm.list_models()` lists them.")
    try:
        known = timm.get_pretrained_cfg(name) if is_listed else None
        if input_size and getattr(known, "fixed_input_size", False):
            arguments.setdefault("img_size", input_size)
        if isinstance(pretrained, str):
            return streamlined(from_weights_file(name, Path(pretrained), arguments))
        overlay = None
        if pretrained and (hub_id := getattr(known, "hf_hub_id", None)):
            downloaded = try_to_load_from_cache(hub_id, "model.safetensors")
            if isinstance(downloaded, str):  # Then the hub need not be asked.
                overlay = {"file": downloaded}
        return streamlined(timm.create_model(name, pretrained, pretrained_cfg_overlay=overlay, **arguments))
    except Exception as error:
        if not pretrained or isinstance(error, TypeError | InputError):
            raise
        if isinstance(pretrained, str):
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise InputError(f"model.pretrained={pretrained}: it has no weights that fit {name} ({cause}).") from error
        raise InputError(
            f"The weights of {name} could not be loaded ({first_line(error)}). Fetch them with "
            "`plantbench prepare` where there is a network, or set model.pretrained to a file or to false."
        ) from error


def backbone_parameters(network: nn.Module) -> list[nn.Parameter]:
    """Those that the network's own `backbone_parameters` method gives, or else those under `backbone.`."""
    if hasattr(network, "backbone_parameters"):
        return list(cast(Any, network).backbone_parameters())
    return [parameter for name, parameter in network.named_parameters() if name.startswith("backbone.")]


def trains_a_backbone(network: nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in backbone_parameters(network))


class Normalise(nn.Module):
    """Colour in 0 to 1 → what the backbone was trained on. Any further channel passes unchanged."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, backbone: Any, channels: int = 3) -> None:
        super().__init__()
        for name, neutral in (("mean", 0.0), ("std", 1.0)):
            values = [*backbone.pretrained_cfg[name], *[neutral] * (channels - 3)]
            self.register_buffer(name, torch.tensor(values).view(1, -1, 1, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        row = torch.zeros_like(images[:1, :, :1])  # whole rows vectorise, where three channels at a time do not
        return (images - (row + self.mean)).div_(row + self.std)


def freeze_layers(backbone: Any, stride: int, depthwise: bool) -> None:
    """Stop training the layers that work at strides up to `stride`, and the depthwise convolutions.

    On a CPU, the gradient of a depthwise kernel costs several times the rest of its layer.
    """
    stages = getattr(backbone.feature_info, "info", backbone.feature_info) if stride else []
    # A network cut down to its features has "stages_0" where the whole one has "stages.0".
    early = tuple(stage["module"].replace("_", ".") + "." for stage in stages if stage["reduction"] <= stride)
    inside = [name.replace("_", ".").startswith(early) for name, _ in backbone.named_parameters()]
    for position, parameter in enumerate(backbone.parameters()):
        parameter.requires_grad_(not any(inside[position:]))
    for layer in backbone.modules():
        if depthwise and is_depthwise(layer):
            layer.requires_grad_(False)


def is_depthwise(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels > 1
