"""A small one-stage detector: every 8×8 cell of a timm backbone's merged features proposes one box."""

import math
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F
from torchvision.ops import nms

from plantbench.models.backbones import Normalise, freeze_layers, timm_network
from plantbench.models.dense_loss import STRIDE, dense_losses, overlaps


def _block(before: int, after: int, kernel: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(before, after, kernel, padding=kernel // 2, bias=False), nn.BatchNorm2d(after), nn.ReLU()
    )


class DenseDetector(nn.Module):
    """
    Args:
        num_classes: The number of species.
        name: The timm backbone.
        pretrained: Whether it starts from its published weights, or the path of a file of weights.
        width: The channels of the layers after the backbone.
        freeze_stride: The backbone's layers up to this stride are not trained.
        freeze_depthwise: Whether its depthwise convolutions are not trained.
        min_score: Boxes that are less sure to be a plant are dropped.
        max_overlap: Of two boxes with a larger IoU, only the better is kept.
        max_stride: Where the backbone is cut, 16 or 32.
        class_scores: Whether a plant's score is shared among the classes by their probabilities. Otherwise all of it
            goes to the likeliest.
        vote: Whether a box is averaged with those that the cells around it propose for the same plant.
    """

    static_method = "cells"  # See `CudaGraphs`.

    def __init__(
        self,
        num_classes: int,
        name: str,
        pretrained: bool | str = True,
        width: int = 64,
        freeze_stride: int = 0,
        freeze_depthwise: bool = False,
        min_score: float = 0.03,
        max_overlap: float = 0.55,
        max_stride: int = 32,
        class_scores: bool = False,
        vote: bool = False,
    ) -> None:
        super().__init__()
        self.min_score, self.max_overlap, self.max_stride = min_score, max_overlap, max_stride
        self.class_scores, self.vote = class_scores, vote
        if max_stride not in (16, 32):
            raise ValueError("max_stride is 16 or 32")
        stages = (-3, -2, -1)[: 2 + (max_stride == 32)]
        self.backbone = timm_network(name, pretrained, features_only=True, out_indices=stages)
        if self.backbone.feature_info.reduction() != [8, 16, 32][: len(stages)]:
            raise ValueError(f"the last three stages of {name} do not have strides 8, 16 and 32")
        if pretrained:
            freeze_layers(self.backbone, freeze_stride, freeze_depthwise)
        self.normalise = Normalise(self.backbone)
        self.lateral = nn.ModuleList(_block(channels, width, 1) for channels in self.backbone.feature_info.channels())
        self.middle = _block(width, width, 3)
        self.tower = nn.Sequential(_block(width, width, 3), _block(width, width, 3))
        # Four sides, how well they fit a plant, and only then which: a rare species is found as well as a common one.
        kinds = num_classes if num_classes > 1 else 0
        self.out = nn.Linear(width, 5 + kinds)
        nn.init.normal_(self.out.weight, std=0.01)
        self.out.bias.data = torch.tensor([math.log(2.0)] * 4 + [math.log(0.01)] + [0.0] * kinds)

    def cells(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """(B, cells, 4) boxes, (B, cells, 1 + classes) logits and the (cells, 2) centres, all float32."""
        fine, middle, *coarse = (
            lateral(level) for lateral, level in zip(self.lateral, self.backbone(self.normalise(images)), strict=True)
        )
        middle = self.middle(middle + F.interpolate(coarse[0], scale_factor=2.0) if coarse else middle)
        merged = self.tower(fine + F.interpolate(middle, scale_factor=2.0))
        with torch.autocast(images.device.type, enabled=False):
            raw = self.out(merged.permute(0, 2, 3, 1).flatten(1, 2).float())
        ys, xs = (torch.arange(side, device=images.device) for side in merged.shape[2:])
        points = (torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=2).flatten(0, 1) + 0.5) * STRIDE
        # Distances to the four sides may be slightly negative: a seedling can lie between the cells' centres.
        reach = raw[..., :4].clamp(max=5).exp() * STRIDE - STRIDE / 2
        return torch.cat([points - reach[..., :2], points + reach[..., 2:]], dim=2), raw[..., 4:], points

    def forward(self, images: list[torch.Tensor], targets: list[dict[str, torch.Tensor]] | None = None) -> Any:
        step = self.max_stride
        height, width = (step * math.ceil(max(image.shape[axis] for image in images) / step) for axis in (1, 2))
        pixels = [image.permute(1, 2, 0) for image in images]  # The channels are last in memory.
        if any(image.shape[:2] != (height, width) for image in pixels):
            pixels = [F.pad(image, (0, 0, 0, width - image.shape[1], 0, height - image.shape[0])) for image in pixels]
        boxes, logits, points = self.cells(torch.stack(pixels).permute(0, 3, 1, 2))
        with torch.autocast(boxes.device.type, enabled=False):
            if targets is not None:
                return dense_losses(boxes, logits, points, targets)
            return [self.select(*image, width // STRIDE) for image in zip(boxes, logits, strict=True)]

    def detect_one(self, image: torch.Tensor) -> dict[str, torch.Tensor]:
        """What `forward` finds in one (1, 3, H, W) image, in a form that can be traced for any size."""
        step = self.max_stride
        below, right = ((step - side % step) % step for side in image.shape[2:])
        boxes, logits, _ = self.cells(F.pad(image, (0, right, 0, below)))
        return self.select(boxes[0], logits[0], (image.shape[3] + right) // STRIDE)

    def keep_every_box(self) -> None:
        self.min_score = 0

    def select(self, boxes: torch.Tensor, logits: torch.Tensor, columns: int) -> dict[str, torch.Tensor]:
        """One image's plants, from its cells, which lie in rows of `columns`. A plant gets one box."""
        scores = logits[:, 0].sigmoid()
        kept = torch.nonzero(scores > self.min_score)[:, 0]
        kept = kept[nms(boxes[kept], scores[kept], self.max_overlap)]
        found = {"boxes": _voted(boxes, scores, kept, columns) if self.vote else boxes[kept], "scores": scores[kept]}
        if logits.shape[1] == 1:
            return found | {"labels": torch.zeros_like(kept)}
        found["labels"] = logits[kept, 1:].argmax(dim=1)
        if self.class_scores:
            found["class_scores"] = scores[kept, None] * logits[kept, 1:].softmax(dim=1)
            found["scores"] = found["class_scores"].amax(dim=1)
        return found


def _voted(boxes: torch.Tensor, scores: torch.Tensor, kept: torch.Tensor, columns: int) -> torch.Tensor:
    """Each kept cell's box, as the mean over the 5×5 cells around it, weighted by their scores and their agreement."""
    steps = torch.arange(-2, 3, device=kept.device)
    around = (kept[:, None] + (steps[:, None] * columns + steps).flatten()).clamp(min=0, max=scores.shape[0] - 1)
    agreement, _ = overlaps(boxes[kept, None], boxes[around])
    weights = (scores[around] ** 2 * (agreement - 0.5).clamp(min=0))[..., None]
    total = weights.sum(dim=1)
    return boxes[kept] + (weights * (boxes[around] - boxes[kept, None])).sum(dim=1) / total.clamp(min=1e-12)
