"""The optimiser that `optim.name` stands for."""

from typing import Any

import torch
from timm.optim import RMSpropTF

from plantbench.hardware import Hardware
from plantbench.optim.muon import Muon

ParameterGroups = list[dict[str, Any]]


def stock_optimizer(
    groups: ParameterGroups, name: str, hardware: Hardware, momentum: float, eps: float, **arguments: Any
) -> torch.optim.Optimizer:
    """`adam`, `adamw`, `muon`, `sgd` or `rmsprop_tf`, in its fastest form. `arguments` go to its class."""
    # With float16, fused optimisers unscale the gradients themselves, which is too late for clipping.
    fused = hardware.device.type in ("cpu", "cuda") and hardware.precision != "16-mixed"
    adam: dict[str, Any] = {"eps": eps, "fused": fused or None}
    if name == "adam":
        return torch.optim.Adam(groups, **adam | arguments)
    if name == "adamw":
        return torch.optim.AdamW(_decaying_matrices_only(groups), **adam | arguments)
    if name == "muon":
        dtype = torch.bfloat16 if hardware.precision == "bf16-mixed" else torch.float32
        return Muon(_decaying_matrices_only(groups), dtype, **adam | {"betas": (momentum, 0.95)} | arguments)
    if name == "sgd":
        return torch.optim.SGD(groups, momentum=momentum, **{"foreach": True} | arguments)
    return RMSpropTF(groups, eps=eps, momentum=momentum, **arguments)


def _decaying_matrices_only(groups: ParameterGroups) -> ParameterGroups:
    """Biases and the scales of normalisation layers get no weight decay."""
    divided: ParameterGroups = []
    for group in groups:
        matrices = [parameter for parameter in group["params"] if parameter.ndim > 1]
        vectors = [parameter for parameter in group["params"] if parameter.ndim <= 1]
        divided.append(group | {"params": matrices})
        divided.append(group | {"params": vectors, "weight_decay": 0.0})
        if "name" in group:
            divided[-1]["name"] += "_no_decay"  # LearningRateMonitor needs different names.
    return [group for group in divided if group["params"]]
