"""Replaying a network's forward and backward passes as CUDA graphs."""

from collections.abc import Callable
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.utilities import move_data_to_device
from torch import nn

from plantbench.datamodules.sampler import ExampleKey


class CudaGraphs(Callback):
    """A small network keeps a GPU waiting for Python to launch each kernel. A graph launches them all at once.

    A graph repeats what it recorded, whatever Python would do. It is therefore used only for a network whose own class
    names a method that always does the same, as `static_method`. It also needs one device and one batch to a step.
    Hooks, and layers that are frozen or unfrozen during training, would have no effect.
    """

    def __init__(self) -> None:
        self._replaced: str | None = None

    def on_fit_start(self, trainer: Trainer, task: Any) -> None:
        # No loader is running yet. Its thread that pins memory would spoil the recording.
        name = vars(type(task.network)).get("static_method")
        is_simple = trainer.world_size == 1 and trainer.accumulate_grad_batches == 1 and not task.is_compiled
        if name and task.device.type == "cuda" and is_simple:
            buffers = [buffer.clone() for buffer in task.network.buffers()]
            dtype = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}.get(str(trainer.precision))
            with torch.autocast("cuda", dtype, enabled=dtype is not None, cache_enabled=False):
                replay = _replaying(task.network, name, _usual_input(task, name))
            for buffer, before in zip(task.network.buffers(), buffers, strict=True):
                buffer.copy_(before)  # Recording is no training, so batch norm must not learn from it.
            setattr(task.network, name, replay)
            self._replaced = name

    def teardown(self, trainer: Trainer, task: Any, stage: str) -> None:
        if self._replaced:
            delattr(task.network, self._replaced)
            self._replaced = None


@torch.no_grad()
def _usual_input(task: Any, name: str) -> torch.Tensor:
    """What the network's method is called with for a training batch."""
    examples, method, seen = task.data.train_dataset(), getattr(task.network, name), []
    rows = range(min(task.data.batch_size, len(examples)))
    batch = examples.collate([examples[ExampleKey(0, 0, row)] for row in rows])

    def watched(images: torch.Tensor) -> Any:
        seen.append(images)
        return method(images)

    setattr(task.network, name, watched)
    try:
        task.training_values(move_data_to_device(batch, task.device))
    finally:
        delattr(task.network, name)
    return seen[0]


def _replaying(network: nn.Module, name: str, usual: torch.Tensor) -> Callable[[torch.Tensor], Any]:
    """The network's method, which replays graphs whenever it trains on an input of the usual shape."""
    method = getattr(network, name)
    graphed: Any = torch.cuda.make_graphed_callables(_Method(network, method), (usual,), allow_unused_input=True)
    return lambda images: graphed(images) if network.training and images.shape == usual.shape else method(images)


class _Method(nn.Module):
    def __init__(self, network: nn.Module, method: Callable[[torch.Tensor], Any]) -> None:
        super().__init__()
        self.network, self.method = network, method

    def forward(self, images: torch.Tensor) -> Any:
        return self.method(images)
