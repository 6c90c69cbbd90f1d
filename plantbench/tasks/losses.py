"""Losses for species and stages. Each gives one value for each example."""

import torch
from torch.nn import functional as F

from plantbench.errors import InputError


def classification_loss(name: str, smoothing: float, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """The ordinal losses grow with the number of stages between truth and belief."""
    if name == "cross_entropy":
        return F.cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)
    count = logits.shape[1]
    truth = (F.one_hot(labels, count) * (1 - smoothing) + smoothing / count).cumsum(dim=1)[:, :-1]
    logs = logits.log_softmax(dim=1)
    if name == "cumulative":  # cross-entropy of "has it passed stage k?", for every k
        upto, past = logs.logcumsumexp(dim=1)[:, :-1], logs.flip(1).logcumsumexp(dim=1).flip(1)[:, 1:]
        return -(truth * upto + (1 - truth) * past).sum(dim=1)
    if name == "earth_mover":
        return (logs.exp().cumsum(dim=1)[:, :-1] - truth).square().sum(dim=1)
    raise InputError(f"loss.name={name} is not one of cross_entropy, cumulative, earth_mover.")
