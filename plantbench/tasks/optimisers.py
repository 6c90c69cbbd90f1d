"""The optimiser that `optim.name` stands for."""

from typing import Any

import torch
from timm.optim import RMSpropTF
from timm.optim.muon import zeropower_via_newtonschulz
from torch import nn

from plantbench.errors import InputError
from plantbench.tasks.hardware import Hardware
from plantbench.tasks.schedule import Optim

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # from Jordan et al. (2024), who proposed Muon


def optimiser(network: nn.Module, optim: Optim, hardware: Hardware) -> torch.optim.Optimizer:
    """Each group's `share` is its part of the scheduled rate."""
    groups: dict[tuple[float, float], list[torch.Tensor]] = {}
    for name, parameter in network.named_parameters():
        share = optim.backbone_lr_share if name.startswith("backbone.") else 1.0
        decay = 0.0 if optim.name in ("adamw", "muon") and parameter.ndim < 2 else optim.weight_decay
        if parameter.requires_grad:
            groups.setdefault((share, decay), []).append(parameter)
    listed = [{"params": own, "share": share, "weight_decay": decay} for (share, decay), own in groups.items()]
    fused = hardware.device.type in ("cpu", "cuda") and hardware.precision != "16-mixed"
    if optim.name in ("adam", "adamw"):
        return (torch.optim.Adam if optim.name == "adam" else torch.optim.AdamW)(listed, eps=optim.eps, fused=fused)
    if optim.name == "muon":
        dtype = torch.bfloat16 if hardware.precision == "bf16-mixed" else torch.float32
        return Muon(listed, dtype, betas=(optim.momentum, 0.95), eps=optim.eps, fused=fused)
    if optim.name == "sgd":
        return torch.optim.SGD(listed, momentum=optim.momentum, foreach=True)
    if optim.name == "rmsprop_tf":
        return RMSpropTF(listed, alpha=0.9, eps=optim.eps, momentum=optim.momentum)
    raise InputError(f"optim.name={optim.name} is not one of adam, adamw, muon, sgd, rmsprop_tf.")


class Muon(torch.optim.AdamW):
    """Weight matrices move along their orthogonalised momentum, as far as AdamW would. The rest follows AdamW.

    torch's and timm's own always work in bfloat16, which is very slow on a CPU that lacks it.
    """

    def __init__(self, groups: Any, dtype: torch.dtype, **settings: Any) -> None:
        super().__init__(groups, **settings)
        self.dtype = dtype

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            for weight in group["params"]:
                # Not vectors, tokens, depthwise kernels or layers that read colour.
                if weight.grad is not None and weight.ndim > 1 and min(weight.shape[:2]) > 4:
                    self._move(weight, weight.grad, group)
                    weight.grad = None  # so that AdamW passes it by
        super().step()
        return loss

    @torch.no_grad()
    def _move(self, weight: torch.Tensor, gradient: torch.Tensor, group: dict[str, Any]) -> None:
        state, rate, momentum = self.state[weight], group["lr"], group["betas"][0]
        if not state:
            state.update(step=torch.zeros(()), mean=torch.zeros_like(weight))  # AdamW loads no state without a step
        ahead = gradient.lerp_(state["mean"].lerp_(gradient, 1 - momentum), momentum).flatten(1)
        direction = zeropower_via_newtonschulz(ahead, 5, [_NEWTON_SCHULZ], dtype=self.dtype)
        weight.mul_(1 - rate * group["weight_decay"])
        weight.sub_(direction.reshape(weight.shape), alpha=rate * 0.2 * max(ahead.shape) ** 0.5)
