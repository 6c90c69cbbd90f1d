"""The Muon optimiser (Jordan et al., 2024)."""

from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the coefficients of Jordan et al.


class Muon(torch.optim.AdamW):
    """Moves weight matrices along their orthogonalised momentum, as far as AdamW would. The rest follows AdamW.

    torch's and timm's versions always work in bfloat16, which is very slow on a CPU that lacks it.

    Args:
        params: The parameters, or groups of them.
        dtype: The precision in which the momentum is orthogonalised.
        **settings: AdamW's. The first of `betas` is also Muon's momentum.
    """

    def __init__(self, params: Any, dtype: torch.dtype = torch.float32, **settings: Any) -> None:
        super().__init__(params, **settings)
        self.dtype = dtype

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            for weight in group["params"]:
                # Vectors, tokens, depthwise kernels and layers that read colour are too narrow for Muon.
                if weight.grad is not None and weight.ndim > 1 and min(weight.shape[:2]) > 4:
                    self._update_matrix(weight, weight.grad, group)
                    weight.grad = None  # AdamW then skips it.
        super().step()
        return loss

    @torch.no_grad()
    def _update_matrix(self, weight: torch.Tensor, gradient: torch.Tensor, group: dict[str, Any]) -> None:
        state, learning_rate, momentum = self.state[weight], group["lr"], group["betas"][0]
        if not state:
            state.update(step=torch.zeros(()), mean=torch.zeros_like(weight))  # AdamW cannot load a state with no step.
        nesterov = gradient.lerp_(state["mean"].lerp_(gradient, 1 - momentum), momentum).flatten(1)
        direction = zeropower_via_newtonschulz(nesterov, 5, [_NEWTON_SCHULZ], dtype=self.dtype)
        weight.mul_(1 - learning_rate * group["weight_decay"])
        weight.sub_(direction.reshape(weight.shape), alpha=learning_rate * 0.2 * max(nesterov.shape) ** 0.5)
