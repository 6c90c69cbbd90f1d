"""The Muon optimiser (Jordan et al., 2024)."""

from collections import defaultdict
from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the coefficients of Jordan et al.


class Muon(torch.optim.AdamW):
    """Moves weight matrices along their orthogonalised momentum, as far as AdamW would. The rest follows AdamW.

    torch's and timm's versions always work in bfloat16, which is very slow on a CPU that lacks it. They also take one
    matrix at a time, which leaves a GPU idle.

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
            # Vectors, tokens, depthwise kernels and layers that read colour are too narrow for Muon.
            weights = [weight for weight in group["params"] if weight.grad is not None and weight.ndim > 1]
            if matrices := [weight for weight in weights if min(weight.shape[:2]) > 4]:
                self._update_matrices(matrices, group)
        super().step()
        return loss

    @torch.no_grad()
    def _update_matrices(self, weights: list[Any], group: dict[str, Any]) -> None:
        learning_rate, momentum = group["lr"], group["betas"][0]
        for weight in weights:
            if not self.state[weight]:  # AdamW cannot load a state with no step.
                self.state[weight].update(step=torch.zeros(()), mean=torch.zeros_like(weight))
        gradients, means = [weight.grad for weight in weights], [self.state[weight]["mean"] for weight in weights]
        torch._foreach_lerp_(means, gradients, 1 - momentum)
        torch._foreach_lerp_(gradients, means, momentum)  # Nesterov's momentum
        self._orthogonalise(gradients)
        torch._foreach_mul_(weights, 1 - learning_rate * group["weight_decay"])
        torch._foreach_sub_(weights, gradients, alpha=learning_rate)
        for weight in weights:
            weight.grad = None  # AdamW then skips it.

    def _orthogonalise(self, gradients: list[torch.Tensor]) -> None:
        """In place, with all of one shape at once."""
        by_shape = defaultdict(list)
        for gradient in gradients:
            by_shape[gradient.shape].append(gradient)
        for shape, alike in by_shape.items():
            directions = zeropower_via_newtonschulz(
                torch.stack(alike).flatten(2), 5, [_NEWTON_SCHULZ], dtype=self.dtype
            )
            directions = directions.float() * (0.2 * max(directions.shape[1:]) ** 0.5)
            torch._foreach_copy_(alike, directions.reshape(-1, *shape).unbind())
