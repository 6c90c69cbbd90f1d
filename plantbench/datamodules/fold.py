"""One fold's training batches, addressed by step so that training can go on from any of them."""

import math
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader

from plantbench.datamodules.examples import Examples, Key


@dataclass
class Batches:
    """`size` is the total over all devices. An epoch's last batch is filled up from its first."""

    examples: Examples
    size: int
    seed: int
    workers: int

    @property
    def per_epoch(self) -> int:
        return math.ceil(len(self.examples) / self.size)

    def keys(self, steps: range, rank: int, ranks: int) -> Iterator[list[Key]]:
        size = ranks * max(1, min(self.size, max(len(self.examples), 2 * ranks)) // ranks)
        shuffled, order = -1, np.arange(0)
        for step in steps:
            epoch, position = divmod(step, self.per_epoch)
            if epoch != shuffled:
                shuffled, order = epoch, np.random.default_rng([self.seed, epoch]).permutation(len(self.examples))
            batch = order.take(range(position * size, (position + 1) * size), mode="wrap")
            yield [(self.seed, epoch, index) for index in batch[rank::ranks].tolist()]

    def loader(self, steps: range, rank: int, ranks: int, device: torch.device) -> DataLoader[Any]:
        return DataLoader(
            self.examples,
            batch_sampler=_Sampler(self, steps, rank, ranks),
            collate_fn=self.examples.collate,
            num_workers=self.workers,
            worker_init_fn=_start_worker,
            pin_memory=device.type == "cuda",
            generator=torch.Generator(),  # leaves the network's random stream alone
        )


@dataclass
class _Sampler:
    batches: Batches
    steps: range
    rank: int
    ranks: int

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[list[Key]]:
        return self.batches.keys(self.steps, self.rank, self.ranks)


def _start_worker(number: int) -> None:
    cv2.setNumThreads(0)
    # Slurm signals every process of a job. A worker that died of it would bring training down before it saved.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
