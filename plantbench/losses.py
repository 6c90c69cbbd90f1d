"""Losses for species and stages. Each takes (B, classes) logits and (B,) labels, and gives a value for each example."""

import torch
from numpy.typing import ArrayLike
from torch import nn
from torch.nn import functional as F


class _StockLoss(nn.Module):
    """What the losses below share.

    Args:
        smoothing: The fraction of each label's probability that is spread evenly over all classes.
        class_weights: A weight for each class, by which its examples count. As in torch, the mean of the returned
            values is then the batch's weighted mean.
    """

    class_weights: torch.Tensor | None

    def __init__(self, smoothing: float = 0.0, class_weights: ArrayLike | None = None) -> None:
        super().__init__()
        self.smoothing = smoothing
        weights = None if class_weights is None else torch.as_tensor(class_weights, dtype=torch.float32)
        self.register_buffer("class_weights", weights, persistent=False)

    def forward(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        losses = self.unweighted(logits, labels)
        if self.class_weights is None:
            return losses
        weights = self.class_weights[labels]
        return losses * weights / weights.mean()

    def unweighted(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def cumulative_truth(self, labels: torch.Tensor, classes: int) -> torch.Tensor:
        """(B, classes - 1): for each stage but the last, the true probability of not having passed it."""
        probabilities = F.one_hot(labels, classes) * (1 - self.smoothing) + self.smoothing / classes
        return probabilities.cumsum(dim=1)[:, :-1]


class CrossEntropy(_StockLoss):
    """The usual loss for classes that have no order."""

    def unweighted(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(logits, labels, reduction="none", label_smoothing=self.smoothing)


class Cumulative(_StockLoss):
    """An ordinal loss: the binary cross-entropy of "has it passed stage k?", summed over k."""

    def unweighted(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        truth = self.cumulative_truth(labels, logits.shape[1])
        log_probabilities = logits.log_softmax(dim=1)
        log_not_passed = log_probabilities.logcumsumexp(dim=1)[:, :-1]
        log_passed = log_probabilities.flip(1).logcumsumexp(dim=1).flip(1)[:, 1:]
        return -(truth * log_not_passed + (1 - truth) * log_passed).sum(dim=1)


class EarthMover(_StockLoss):
    """An ordinal loss: the squared distance between the true and the predicted cumulative distribution."""

    def unweighted(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        predicted = logits.softmax(dim=1).cumsum(dim=1)[:, :-1]
        return (predicted - self.cumulative_truth(labels, logits.shape[1])).square().sum(dim=1)


LOSSES = {"cross_entropy": CrossEntropy, "cumulative": Cumulative, "earth_mover": EarthMover}
