"""A network with its classes and preprocessing: pixels → the predictions table.

Validation, the test part and `plantbench predict` all use these, and none needs Lightning.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.distributed as dist
from torch import nn

from plantbench.datamodules.inputs import as_input
from plantbench.datamodules.sources import CutOuts, Item, PotCrops
from plantbench.errors import PlantbenchError
from plantbench.metrics.stages import pot_rows
from plantbench.phenotyping.decoding import advancing_path, paper_filter
from plantbench.tables.truth import Truth, probability_columns
from plantbench.tasks.hardware import Hardware


@dataclass
class Predictor:
    """`known` are the classes that the network was trained on, `classes` those that the table has columns for."""

    network: nn.Module
    source: Any
    classes: list[str]
    known: list[str]
    hardware: Hardware

    def outputs(self, items: Iterable[Any]) -> Iterator[np.ndarray]:
        """One array for each item."""
        raise NotImplementedError

    def table(self, samples: pd.DataFrame, outputs: list[np.ndarray]) -> pd.DataFrame:
        raise NotImplementedError

    def average(self, outputs: list[np.ndarray]) -> np.ndarray:
        """Several models' outputs for one item, as one."""
        return np.mean(outputs, axis=0)

    def settings(self) -> dict[str, Any]:
        """Any fields of a subclass, as JSON."""
        return {}

    @torch.no_grad()
    def call(self, inputs: Any) -> Any:
        with self.hardware.autocast():
            return self.network(inputs)


@dataclass
class Part:
    """Samples to predict: their truth, and their rows in `items`."""

    truth: Truth
    items: Any
    rows: np.ndarray

    def predict(self, predictor: Predictor) -> pd.DataFrame:
        """Each sample is predicted once, by one rank, and every rank gets the whole table."""
        rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        predictor.network.eval()
        shares: list[Any] = [None] * ranks
        shares[rank] = list(predictor.outputs(self.items[row] for row in np.array_split(self.rows, ranks)[rank]))
        if ranks > 1:
            dist.all_gather_object(shares, shares[rank])
        return predictor.table(self.truth.samples, [output for share in shares for output in share])


def in_batches(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


@dataclass
class SpeciesPredictor(Predictor):
    source: CutOuts | PotCrops

    def batches(self, items: Iterable[Item | np.ndarray]) -> Iterator[tuple[list[Any], torch.Tensor]]:
        """Items are pixels, or a frozen backbone's features."""
        device = self.hardware.device
        # On a CPU, a batch whose activations stay in the cache is the fastest.
        for batch in in_batches(items, max(1, 2 ** (19 if device.type == "cpu" else 23) // self.source.size**2)):
            if isinstance(batch[0], Item):
                planes = [self.source.unpack(item) for item in batch]
                yield batch, as_input({name: np.stack([each[name] for each in planes]) for name in planes[0]}, device)
            else:
                yield batch, torch.as_tensor(np.stack(batch), device=device)

    def probabilities(self, inputs: torch.Tensor) -> np.ndarray:
        logits = self.call(inputs).float()
        if not logits.isfinite().all():
            raise PlantbenchError("The network's output is not a number: training diverged. Lower optim.lr.")
        everyone = np.zeros((len(inputs), len(self.classes)), np.float32)
        everyone[:, [self.classes.index(name) for name in self.known]] = logits.softmax(dim=1).cpu().numpy()
        return everyone

    def outputs(self, items: Iterable[Any]) -> Iterator[np.ndarray]:
        for _, inputs in self.batches(items):
            yield from self.probabilities(inputs)

    def _columns(self, outputs: list[np.ndarray]) -> pd.DataFrame:
        # Rounded, so that the text of a submission is short and holds the very same numbers.
        rounded = np.array(outputs, float).reshape(len(outputs), -1)[:, : len(self.classes)].round(8)
        return pd.DataFrame(rounded, columns=probability_columns(self.classes))

    def table(self, samples: pd.DataFrame, outputs: list[np.ndarray]) -> pd.DataFrame:
        p = self._columns(outputs)
        table = samples[["id", "image"]].reset_index(drop=True)
        return table.assign(predicted=np.array(self.classes)[p.to_numpy().argmax(axis=1)]).join(p)


@dataclass
class StagePredictor(SpeciesPredictor):
    """`decoder` is `path` (never reversing), `paper` (its filter) or `raw`. Outputs end with usable, dark."""

    source: PotCrops
    decoder: str = "path"

    def settings(self) -> dict[str, Any]:
        return {"decoder": self.decoder}

    def outputs(self, items: Iterable[Any]) -> Iterator[np.ndarray]:
        for batch, inputs in self.batches(items):
            yield from np.c_[
                self.probabilities(inputs), [(self.source.usable(item), self.source.dark(item)) for item in batch]
            ]

    def table(self, samples: pd.DataFrame, outputs: list[np.ndarray]) -> pd.DataFrame:
        table, columns = samples[["id", "pot", "time"]].reset_index(drop=True), self._columns(outputs)
        p, times = columns.to_numpy(), table["time"].to_numpy()
        usable, dark = np.array(outputs)[:, -2:].T > 0.5
        raw = p.argmax(axis=1)
        stages = {"raw": raw, "paper": raw.copy(), "path": raw.copy()}
        for rows in pot_rows(table):
            stages["paper"][rows] = paper_filter(raw[rows])
            stages["path"][rows] = advancing_path(p[rows], times[rows], usable[rows])
        names = np.array(self.classes)
        table = table.assign(raw=names[raw], smoothed=names[stages["paper"]], predicted=names[stages[self.decoder]])
        return table.join(columns).assign(dark=dark)
