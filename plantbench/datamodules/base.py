"""What the datamodules of all tasks have in common: reading, splitting and the loaders."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import albumentations as A
import numpy as np
import torch
from lightning import LightningDataModule
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, Subset

from plantbench.datamodules import loader_workers
from plantbench.datamodules.examples import Examples
from plantbench.datamodules.sampler import StepSampler
from plantbench.errors import InputError
from plantbench.hardware import Hardware
from plantbench.preprocessing.cache import Cache, Pixels
from plantbench.specs import Sampling, TaskSpec
from plantbench.split_dataset import SplitDataset
from plantbench.splits import Scheme, species_list
from plantbench.tables.truth import Truth


class PlantDataModule(LightningDataModule, ABC):
    """One fold of a dataset. The dataset is read and split at once; its images are decoded when first needed.

    Args:
        root: The dataset's folder, in any format of docs/data.md.
        fold: Which fold's training, validation and test splits are served.
        size: The side of a network's input in pixels.
        batch_size: The examples in a training batch, over all devices.
        augment: albumentations transforms for the training split. The default is quarter turns and flips.
        cv: How to split: `kfold`, `holdout`, `leave_one_out`, `given` or `all`, or a `plantbench.Scheme`.
        train_species: Train and validate on these species only, and test on all.
        train_fraction: Train on this fraction of the training groups. Validation and test stay the same.
        seed: The seed of the order of examples and of their augmentation. It does not change the splits.
        workers: The number of loader processes. By default it follows the hardware.
        cache_dir: The folder for decoded pixels. The default is `PLANTBENCH_CACHE`, or else the user's cache folder.
        dataset: Another datamodule's `dataset`, so that it is not read again. It already has its folds.
        **reading: Any of the `data.*` settings that say how files are read, such as `group` or `skip_faulty`.
    """

    spec: ClassVar[TaskSpec]

    def __init__(
        self,
        root: Path | str,
        fold: int,
        size: int | None,
        batch_size: int,
        *,
        augment: Sequence[Any] | None = None,
        cv: Scheme | str = "kfold",
        train_species: str | list[str] | None = None,
        train_fraction: float = 1.0,
        seed: int = 0,
        workers: int | None = None,
        cache_dir: Path | str | None = None,
        dataset: SplitDataset | None = None,
        **reading: Any,
    ) -> None:
        super().__init__()
        sampling = Sampling(**reading)
        if dataset is None:
            scheme = Scheme.named(cv) if isinstance(cv, str) else cv
            cache = Cache(str(cache_dir) if cache_dir else None)
            species = species_list(train_species)
            dataset = SplitDataset.read(self.spec, root, sampling, scheme, cache, species, train_fraction)
        dataset.check_fold(fold)
        self.dataset, self.fold, self.size, self.batch_size, self.workers = dataset, fold, size, batch_size, workers
        self.augment = [A.D4()] if augment is None else list(augment)
        self.seed = int(np.random.SeedSequence([seed, fold]).generate_state(1)[0])
        #: The truth of `train`, `val` and `test`.
        self.splits: dict[str, Truth] = {name: dataset.split(fold, name) for name in ("train", "val", "test")}
        self.loss_weight = 1.0
        #: Slurm and Ctrl-C signal every process of a job. A run sets this, so that it can still save its work then.
        self.workers_ignore_signals = False
        self._resume_at: tuple[int, int] | None = None

    @property
    def classes(self) -> list[str]:
        """All classes of the dataset."""
        return self.dataset.truth.classes

    @cached_property
    def known_classes(self) -> list[str]:
        """The classes that a network has outputs for: those of the training split, so test labels change nothing."""
        present = set(self.splits["train"].table["label"].dropna().unique())
        return [name for name in self.classes if name in present]

    @property
    def num_classes(self) -> int:
        """The number of outputs that a network needs."""
        return len(self.known_classes)

    @property
    def in_channels(self) -> int:
        """3, or 4 with depth."""
        return self.source.channels

    @property
    @abstractmethod
    def source(self) -> Any:
        """How image files become the network's input. Only the training split may influence it."""

    @property
    def predictor_settings(self) -> dict[str, Any]:
        """What prediction must know about the training examples, besides `source`."""
        return {}

    @property
    def pixels(self) -> Pixels:
        return self.dataset.pixels(self.source)

    @abstractmethod
    def describe_examples(self) -> str:
        """What a training batch is made of, in a few words."""

    def needs_float32(self, network: nn.Module) -> bool:
        """Whether mixed precision would destroy information in this network's input."""
        return False

    def fill_cache(self, network: nn.Module, hardware: Hardware) -> Path:
        """Do the preprocessing now rather than when a loader is first asked for. Returns the file of pixels."""
        return self.pixels.path

    @abstractmethod
    def train_dataset(self) -> Examples:
        """The augmented examples of the training split."""

    def sampling_weights(self) -> np.ndarray | None:
        """How likely each training example is to be drawn. With None, an epoch shows each example once."""
        return None

    @abstractmethod
    def evaluation_dataset(self, split: str) -> Examples:
        """The samples of `train`, `val` or `test`, as they are predicted."""

    @abstractmethod
    def evaluation_batch_size(self) -> int:
        """How many samples are fastest to predict at once."""

    def train_dataloader(self) -> DataLoader[Any]:
        examples = self.train_dataset()
        rank, ranks = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        self.check_devices(ranks)
        start = self._resume_at or (self.trainer.current_epoch if self.trainer else 0, 0)
        sampler = StepSampler(examples, self.batch_size, self.seed, rank, ranks, start, self.sampling_weights())
        self.loss_weight = sampler.loss_weight
        if self.trainer and self.trainer.overfit_batches:  # type: ignore[attr-defined]
            # Lightning would turn shuffling off, and the first batches would then hold a single class.
            same_every_epoch: list[Any] = list(sampler)
            return self._loader(examples, same_every_epoch, sampler.own_batch_size, None)
        return self._loader(examples, None, sampler.own_batch_size, sampler)

    def val_dataloader(self) -> DataLoader[Any] | list[Any]:
        if self.splits["val"].table.empty:
            return []
        return self._evaluation_loader("val", self.trainer.limit_val_batches if self.trainer else 1.0)

    def test_dataloader(self) -> DataLoader[Any]:
        if self.splits["test"].table.empty:
            raise InputError(f"{self.dataset.root}: with cv=all there is no test split. Choose another cv.")
        return self._evaluation_loader("test", self.trainer.limit_test_batches if self.trainer else 1.0)

    def predict_dataloader(self) -> DataLoader[Any]:
        """The test split. To predict new files, use `plantbench.predict`."""
        return self.test_dataloader()

    def check_devices(self, devices: int) -> None:
        if self.batch_size < devices:
            raise InputError(
                f"data.batch_size={self.batch_size} is the total over all devices, so it cannot feed {devices}. "
                "Raise it, or use fewer devices."
            )

    @property
    def hardware(self) -> Hardware:
        if self.trainer is None:
            return Hardware(torch.device("cpu"), "32-true")
        return Hardware(self.trainer.strategy.root_device, str(self.trainer.precision))

    def num_workers(self, examples: Examples) -> int:
        wanted = self.workers
        if wanted is None:
            wanted = self.hardware.workers(self.trainer.num_devices) if self.trainer else 0
        return wanted if wanted and examples.worth_workers and loader_workers.can_start() else 0

    def mixed_order(self, split: str) -> list[int]:
        """An order of the examples in which every class appears at the start, and then in its usual proportion."""
        labels = self.splits[split].samples["label"].fillna("").sample(frac=1, random_state=0)
        by_class = labels.groupby(labels)
        return (by_class.cumcount() / by_class.transform("size")).sort_values(kind="stable").index.tolist()

    def _evaluation_loader(self, split: str, limit_batches: int | float) -> DataLoader[Any]:
        examples = self.evaluation_dataset(split)
        order, batch_size = None, self.evaluation_batch_size()
        if isinstance(limit_batches, int) or limit_batches < 1:
            order, batch_size = self.mixed_order(split), self.batch_size
        sampler: DistributedSampler[Any] | None = None
        if self.trainer and self.trainer.world_size > 1:
            # This pads the shares, so that no device is left without a batch. The task counts each sample once.
            sampler = DistributedSampler(examples, self.trainer.world_size, self.trainer.global_rank, shuffle=False)
        return self._loader(examples, order, batch_size, sampler)

    def _loader(
        self, examples: Examples, keys: list[Any] | None, batch_size: int, sampler: DistributedSampler[Any] | None
    ) -> DataLoader[Any]:
        workers = self.num_workers(examples)
        return DataLoader(
            examples if keys is None else Subset(examples, keys),
            batch_size=batch_size,
            sampler=sampler,
            collate_fn=examples.collate,
            num_workers=workers,
            worker_init_fn=partial(loader_workers.start_worker, self.workers_ignore_signals),
            persistent_workers=workers > 0,
            multiprocessing_context=loader_workers.START_METHOD if workers else None,
            pin_memory=self.hardware.device.type == "cuda",
            generator=torch.Generator(),  # The loader then draws nothing from the network's random numbers.
        )

    def state_dict(self) -> dict[str, Any]:
        """Where the training loader is, so that `ckpt_path` resumes with the batch that comes next."""
        if self.trainer is None or not 0 < self.trainer.num_training_batches < float("inf"):
            return {}
        batches_done = self.trainer.fit_loop.epoch_loop.batch_progress.total.processed  # type: ignore[attr-defined]
        epoch, batch = divmod(batches_done, int(self.trainer.num_training_batches))
        return {"epoch": epoch, "batch": batch}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._resume_at = state_dict["epoch"], state_dict["batch"]

    def teardown(self, stage: str) -> None:
        self._resume_at = None

    def on_exception(self, exception: BaseException) -> None:
        # Lightning stops only the workers of the loop that failed. Any that ignore SIGTERM would block the exit.
        if self.trainer:
            self.trainer.fit_loop.teardown()
        self._resume_at = None
