"""Losses for species and stages. Each takes (B, classes) logits and (B,) labels, and gives a value for each example."""

import torch
from torch import nn
from torch.nn import functional as F


class _SmoothedLoss(nn.Module):
    def __init__(self, smoothing: float = 0.0) -> None:
        """
        Args:
            smoothing: The fraction of each label's probability that is spread evenly over all classes.
        """
        super().__init__()
        self.smoothing = smoothing

    def cumulative_truth(self, labels: torch.Tensor, classes: int) -> torch.Tensor:
        """(B, classes - 1): for each stage but the last, the true probability of not having passed it."""
        probabilities = F.one_hot(labels, classes) * (1 - self.smoothing) + self.smoothing / classes
        return probabilities.cumsum(dim=1)[:, :-1]


class CrossEntropy(_SmoothedLoss):
    """The usual loss for classes that have no order."""

    def forward(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(logits, labels, reduction="none", label_smoothing=self.smoothing)


class Cumulative(_SmoothedLoss):
    """An ordinal loss: the binary cross-entropy of "has it passed stage k?", summed over k."""

    def forward(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        truth = self.cumulative_truth(labels, logits.shape[1])
        log_probabilities = logits.log_softmax(dim=1)
        log_not_passed = log_probabilities.logcumsumexp(dim=1)[:, :-1]
        log_passed = log_probabilities.flip(1).logcumsumexp(dim=1).flip(1)[:, 1:]
        return -(truth * log_not_passed + (1 - truth) * log_passed).sum(dim=1)


class EarthMover(_SmoothedLoss):
    """An ordinal loss: the squared distance between the true and the predicted cumulative distribution."""

    def forward(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        predicted = logits.softmax(dim=1).cumsum(dim=1)[:, :-1]
        return (predicted - self.cumulative_truth(labels, logits.shape[1])).square().sum(dim=1)


LOSSES = {"cross_entropy": CrossEntropy, "cumulative": Cumulative, "earth_mover": EarthMover}
