"""Starting a new network from a stored model, with the classes matched by name."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import nn

from plantbench.errors import InputError, listed
from plantbench.files import console
from plantbench.inference.storage import build_network, model_record, without_download
from plantbench.preprocessing.sources import Source


@torch.no_grad()
def network_from_stored(path: Path, model: dict[str, Any], classes: list[str], source: Source) -> nn.Module:
    """The network of the `model` settings for `classes`, with all the weights of the model at `path`.

    A class that the stored model knows keeps its outputs, wherever it now stands. A new class gets random ones.
    """
    stored, old_classes = load_file(path), model_record(path)["known"]
    network = build_network(_with_backbone_from(path, model), len(classes), source)
    weights = network.state_dict()
    layouts = {} if old_classes == classes else _class_layouts(model, source)
    shapes = [{name: value.shape for name, value in each.items() if name not in layouts} for each in (stored, weights)]
    misfits = [name for name in stored | weights if shapes[0].get(name) != shapes[1].get(name)]
    misfits += [name for name in layouts if name not in stored]
    if misfits:
        raise InputError(
            f"{path}: its weights do not fit this model, at {listed(misfits, 3)}. With init, leave the model and "
            "data.depth as that run had them."
        )
    left_random = []
    for name, value in weights.items():
        if name not in layouts:
            value.copy_(stored[name])
        elif layouts[name].rows_per_class == 1 or getattr(network, "class_rows_are_contiguous", False):
            layouts[name].copy(stored[name], old_classes, value, classes)
        else:
            left_random.append(name)
    if left_random:
        console.print(
            f"The classes differ, and the order of rows in {listed(left_random)} is unknown. They start anew."
        )
    return network


def _with_backbone_from(path: Path, model: dict[str, Any]) -> dict[str, Any]:
    """A stock network freezes layers only if it is pretrained, so tell it that it is, by this very file."""
    if model["_target_"].startswith("plantbench.") and model.get("name"):
        return model | {"pretrained": str(path)}
    return without_download(model)


class _Layout(NamedTuple):
    """A tensor whose first rows serve all classes, as a box's sides do, and whose further rows serve one class each."""

    shared_rows: int
    rows_per_class: int

    def copy(self, old: torch.Tensor, old_classes: list[str], new: torch.Tensor, new_classes: list[str]) -> None:
        new[: self.shared_rows] = old[: self.shared_rows]
        old_rows = dict(zip(old_classes, old[self.shared_rows :].split(self.rows_per_class), strict=False))
        for name, rows in zip(new_classes, new[self.shared_rows :].split(self.rows_per_class), strict=False):
            if name in old_rows and old_rows[name].shape == rows.shape:  # A one-class detector has no such rows.
                rows.copy_(old_rows[name])


def _class_layouts(model: dict[str, Any], source: Source) -> dict[str, _Layout]:
    """Find the tensors that depend on the classes, by building the network for two classes and for three."""
    with torch.random.fork_rng([]):
        two, three = (build_network(without_download(model), count, source).state_dict() for count in (2, 3))
    layouts = {}
    for name, value in two.items():
        if name in three and value.shape != three[name].shape:
            rows_per_class = len(three[name]) - len(value)  # 0 if the classes lie along another axis
            layouts[name] = _Layout(len(value) - 2 * rows_per_class, rows_per_class)
    return layouts
