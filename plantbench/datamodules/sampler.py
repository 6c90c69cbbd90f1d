"""The order of training examples, as a function of the seed and the epoch, so that training can resume anywhere."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import DistributedSampler


class ExampleKey(NamedTuple):
    """What a training dataset is indexed with. The example's augmentation follows from these numbers."""

    seed: int
    epoch: int
    row: int
    draw: int = 0  # Tells the draws apart where a row can come up twice in an epoch.


class StepSampler(DistributedSampler[Any]):
    """Shuffles anew in each epoch, and deals each batch out among the devices.

    An epoch's last batch is filled up from its first. Being a `DistributedSampler` keeps Lightning from replacing it.

    Args:
        examples: The training dataset.
        batch_size: The examples in a batch over all devices. It need not be a multiple of their number.
        seed: The seed of the order and of the augmentation.
        rank: This device's number.
        ranks: The number of devices.
        start: The epoch, and the batch within it, at which training begins or resumes.
        weights: If given, examples are drawn with replacement, in proportion to these.
    """

    def __init__(
        self,
        examples: Any,
        batch_size: int,
        seed: int,
        rank: int = 0,
        ranks: int = 1,
        start: tuple[int, int] = (0, 0),
        weights: np.ndarray | None = None,
    ) -> None:
        super().__init__(examples, num_replicas=ranks, rank=rank, seed=seed)
        self.num_examples = len(examples)
        self.num_batches = math.ceil(self.num_examples / batch_size)
        self.batch_size = min(batch_size, max(self.num_examples, 2 * ranks))
        self.own_batch_size = len(range(rank, self.batch_size, ranks))
        self.start_epoch, self.start_batch = start
        self.epoch = self.start_epoch
        self.weights = weights

    @property
    def loss_weight(self) -> float:
        """DDP averages over devices. With this factor on each one's mean loss, all examples count the same."""
        return self.own_batch_size * self.num_replicas / self.batch_size

    def __len__(self) -> int:
        return self.num_batches * self.own_batch_size

    def __iter__(self) -> Iterator[ExampleKey]:
        generator, shape = np.random.default_rng([self.seed, self.epoch]), (self.num_batches, self.batch_size)
        if self.weights is None:
            rows, draws = np.resize(generator.permutation(self.num_examples), shape), np.zeros(shape, int)
        else:
            rows = generator.choice(self.num_examples, shape, p=self.weights / self.weights.sum())
            draws = np.arange(rows.size).reshape(shape)
        first_batch = self.start_batch if self.epoch == self.start_epoch else 0
        own = np.s_[first_batch:, self.rank :: self.num_replicas]
        for row, draw in zip(rows[own].ravel().tolist(), draws[own].ravel().tolist(), strict=True):
            yield ExampleKey(self.seed, self.epoch, row, draw)
