"""How any network, stock or the user's, is laid out in memory and called."""

import inspect

import torch
from torch import nn

from plantbench.errors import InputError


def channels_last(network: nn.Module) -> nn.Module:
    """That layout is faster for images. torch refuses it for a network with 3-D convolutions."""
    if any(value.ndim == 5 for value in [*network.parameters(), *network.buffers()]):
        return network
    return network.to(memory_format=torch.channels_last)


def takes_hours(network: nn.Module) -> bool:
    return "hours" in inspect.signature(network.forward).parameters


def logits_of(network: nn.Module, inputs: torch.Tensor, hours: torch.Tensor | None, classes: int) -> torch.Tensor:
    """(examples, classes) in float32. Windows come with `hours`, and each of their frames is an example."""
    if hours is not None and takes_hours(network):
        logits = network(inputs, hours=hours.to(inputs.device))
    else:
        logits = network(inputs)
    wanted = (len(inputs), classes) if hours is None else (*hours.shape, classes)
    got = tuple(logits.shape) if isinstance(logits, torch.Tensor) else type(logits).__name__
    if got != wanted:
        raise InputError(f"The model must return logits of shape {wanted}, but gave {got}. See docs/models.md.")
    return logits.float().reshape(-1, classes)


def check_window(network: nn.Module, window: int) -> None:
    """A network may say with `takes_windows` what it is built for, as the stock ones do."""
    takes_windows, name = getattr(network, "takes_windows", None), type(network).__name__
    if takes_windows is True and window == 1:
        raise InputError(f"{name} takes windows of a pot's frames. It needs the stages task, with data.window above 1.")
    if takes_windows is False and window > 1:
        raise InputError(f"{name} takes single frames, not data.window={window}. Remove that, or use model=cnn_lstm.")
