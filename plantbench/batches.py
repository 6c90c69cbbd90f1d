"""The batches that datamodules hand to tasks.

Colour stays in bytes until a batch is on its device, which is four times less to move. `inputs()` then gives what
the network takes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from plantbench.preprocessing.sources import Crop, Item
from plantbench.preprocessing.windows import Window

#: The label of a sample that no loss should be computed for.
UNLABELLED = -1


class CropExample(NamedTuple):
    """One cut-out or pot, with its class and its row in its split."""

    crop: Crop
    label: int = UNLABELLED
    row: int = 0


class CropBatch(NamedTuple):
    """Cut-outs, or pots in single frames."""

    color: torch.Tensor  # (B, S, S, 3) uint8
    depth: torch.Tensor | None  # (B, S, S) float32
    labels: torch.Tensor  # (B,) positions in the datamodule's `known_classes`, or UNLABELLED
    rows: np.ndarray  # (B,) positions in the split
    dark: np.ndarray  # (B,) bool
    usable: np.ndarray  # (B,) bool: whether the plant can be seen

    @classmethod
    def collate(cls, examples: Sequence[CropExample]) -> CropBatch:
        crops = [example.crop for example in examples]
        depths = [crop.depth for crop in crops if crop.depth is not None]
        return cls(
            color=torch.from_numpy(np.stack([crop.color for crop in crops])),
            depth=torch.from_numpy(np.stack(depths)) if depths else None,
            labels=torch.tensor([example.label for example in examples]),
            rows=np.array([example.row for example in examples]),
            dark=np.array([crop.dark for crop in crops]),
            usable=np.array([crop.usable for crop in crops]),
        )

    def inputs(self, device: torch.device | None = None) -> torch.Tensor:
        """(B, 3 or 4, S, S) float32: RGB from 0 to 1, then any depth."""
        return network_input(self.color, self.depth, device)


class WindowExample(NamedTuple):
    frames: list[CropExample]
    window: Window


class WindowBatch(NamedTuple):
    """B windows of T frames. Each shows one pot."""

    frames: CropBatch  # all B × T, window after window
    hours: torch.Tensor  # (B, T) since the window's first frame
    answers: np.ndarray  # (B × T,) bool: the frames that this batch predicts, or is trained on

    @classmethod
    def collate(cls, examples: Sequence[WindowExample]) -> WindowBatch:
        frames = CropBatch.collate([frame for example in examples for frame in example.frames])
        answers = np.concatenate([example.window.answers for example in examples])
        frames.labels[~answers] = UNLABELLED
        return cls(frames, torch.from_numpy(np.stack([example.window.hours for example in examples])), answers)

    @property
    def labels(self) -> torch.Tensor:
        """(B, T)"""
        return self.frames.labels.view(self.hours.shape)

    @property
    def rows(self) -> np.ndarray:
        """The positions in the split of the frames that this batch predicts."""
        return self.frames.rows[self.answers]

    def inputs(self, device: torch.device | None = None) -> torch.Tensor:
        """(B, T, 3 or 4, S, S) float32"""
        return self.frames.inputs(device).unflatten(0, self.hours.shape)


class FeatureBatch(NamedTuple):
    """What a frozen backbone computed for cut-outs."""

    features: torch.Tensor  # (B, width) float32
    labels: torch.Tensor  # (B,)
    rows: np.ndarray  # (B,)

    def inputs(self, device: torch.device | None = None) -> torch.Tensor:
        return self.features.to(device)


ClassificationBatch = CropBatch | WindowBatch | FeatureBatch


def hours_of(batch: ClassificationBatch) -> torch.Tensor | None:
    return batch.hours if isinstance(batch, WindowBatch) else None


#: `boxes` (N, 4) as xmin, ymin, xmax, ymax; their `labels` (N,) from 0; and `ignore` (M, 4), the boxes that are
#: neither plants to find nor background. It is a plain dict because torchvision's detectors take one.
Target = dict[str, torch.Tensor]


class DetectionExample(NamedTuple):
    color: torch.Tensor  # (H, W, 3) uint8
    target: Target


class DetectionBatch(NamedTuple):
    """Images to train a detector on. They may differ in size.

    Each tensor costs a transfer from the loader process and another to the device, so the images' are joined.
    """

    color: list[torch.Tensor]  # one (B, H, W, 3) uint8, or if the sizes differ, a (1, H, W, 3) for each image
    joined: Target  # the targets of all images, one after another
    lengths: dict[str, list[int]]  # each image's rows in each of those

    @classmethod
    def collate(cls, examples: Sequence[DetectionExample]) -> DetectionBatch:
        color = [example.color[None] for example in examples]
        if len({image.shape for image in color}) == 1:
            color = [torch.cat(color)]
        columns = {name: [example.target[name] for example in examples] for name in examples[0].target}
        lengths = {name: [len(rows) for rows in column] for name, column in columns.items()}
        return cls(color, {name: torch.cat(column) for name, column in columns.items()}, lengths)

    @property
    def targets(self) -> list[Target]:
        """One for each image."""
        columns = [values.split(self.lengths[name]) for name, values in self.joined.items()]
        return [dict(zip(self.joined, own, strict=True)) for own in zip(*columns, strict=True)]

    def inputs(self, device: torch.device | None = None) -> list[torch.Tensor]:
        """Each image as (3, H, W) float32 from 0 to 1."""
        return [image for images in self.color for image in network_input(images, device=device)]


class SceneExample(NamedTuple):
    scene: Item
    row: int = 0


class SceneBatch(NamedTuple):
    """Whole images to run a detector on. They stay on the CPU, where they are cut into tiles."""

    scenes: list[Item]
    rows: np.ndarray  # (B,) positions in the split

    @classmethod
    def collate(cls, examples: Sequence[SceneExample]) -> SceneBatch:
        return cls([example.scene for example in examples], np.array([example.row for example in examples]))


def network_input(
    color: torch.Tensor, depth: torch.Tensor | None = None, device: torch.device | None = None
) -> torch.Tensor:
    """From (B, H, W, 3) bytes and any (B, H, W) depth to (B, C, H, W) float32, with the channels last in memory."""
    pixels = color.to(device).float().div_(255)
    if depth is not None:
        pixels = torch.cat([pixels, depth.to(device)[..., None]], dim=3)
    return pixels.permute(0, 3, 1, 2)
