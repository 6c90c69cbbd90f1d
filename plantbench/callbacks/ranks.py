"""Making all devices decide alike."""

import torch
import torch.distributed as dist
from lightning import Trainer


def highest_on_any_rank(trainer: Trainer, *values: float) -> list[float]:
    """The maximum of each value over all processes. Every process must call this at the same point."""
    if trainer.world_size == 1:
        return list(values)
    shared = torch.tensor(values, dtype=torch.float64, device=trainer.strategy.root_device)
    dist.all_reduce(shared, dist.ReduceOp.MAX)
    return shared.tolist()
