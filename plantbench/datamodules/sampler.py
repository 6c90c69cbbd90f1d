"""The order of training examples, as a function of the seed and the epoch, so that training can resume anywhere."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import DistributedSampler


class ExampleKey(NamedTuple):
    """What a training dataset is indexed with. The example's augmentation follows from these three numbers."""

    seed: int
    epoch: int
    row: int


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
    """

    def __init__(
        self, examples: Any, batch_size: int, seed: int, rank: int = 0, ranks: int = 1, start: tuple[int, int] = (0, 0)
    ) -> None:
        super().__init__(examples, num_replicas=ranks, rank=rank, seed=seed)
        self.num_examples = len(examples)
        self.num_batches = math.ceil(self.num_examples / batch_size)
        self.batch_size = min(batch_size, max(self.num_examples, 2 * ranks))
        self.own_batch_size = len(range(rank, self.batch_size, ranks))
        self.start_epoch, self.start_batch = start
        self.epoch = self.start_epoch

    @property
    def loss_weight(self) -> float:
        """DDP averages over devices. With this factor on each one's mean loss, all examples count the same."""
        return self.own_batch_size * self.num_replicas / self.batch_size

    def __len__(self) -> int:
        return self.num_batches * self.own_batch_size

    def __iter__(self) -> Iterator[ExampleKey]:
        order = np.random.default_rng([self.seed, self.epoch]).permutation(self.num_examples)
        batches = np.resize(order, (self.num_batches, self.batch_size))
        if self.epoch == self.start_epoch:
            batches = batches[self.start_batch :]
        for row in batches[:, self.rank :: self.num_replicas].ravel().tolist():
            yield ExampleKey(self.seed, self.epoch, row)
