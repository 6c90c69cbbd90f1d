"""A small one-stage detector: every 8×8 cell of a timm backbone's merged features proposes one box."""

import math
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F
from torchvision.ops import box_iou, generalized_box_iou_loss, nms

from plantbench.models.backbones import Normalise, freeze_layers, timm_network

STRIDE = 8
_CELLS_PER_PLANT = 6


def _block(before: int, after: int, kernel: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(before, after, kernel, padding=kernel // 2, bias=False), nn.BatchNorm2d(after), nn.ReLU()
    )


class DenseDetector(nn.Module):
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
    ) -> None:
        super().__init__()
        self.min_score, self.max_overlap, self.max_stride = min_score, max_overlap, max_stride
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
        batch = images[0].new_zeros(len(images), height, width, 3).permute(0, 3, 1, 2)
        for slot, image in zip(batch, images, strict=True):
            slot[:, : image.shape[1], : image.shape[2]] = image
        boxes, logits, points = self.cells(batch)
        with torch.autocast(batch.device.type, enabled=False):
            if targets is not None:
                return _losses(boxes, logits, points, targets)
            return [self.select(*image) for image in zip(boxes, logits, strict=True)]

    def detect_one(self, image: torch.Tensor) -> dict[str, torch.Tensor]:
        """What `forward` finds in one (1, 3, H, W) image, in a form that can be traced for any size."""
        step = self.max_stride
        below, right = ((step - side % step) % step for side in image.shape[2:])
        boxes, logits, _ = self.cells(F.pad(image, (0, right, 0, below)))
        return self.select(boxes[0], logits[0])

    def keep_every_box(self) -> None:
        self.min_score = 0

    def select(self, boxes: torch.Tensor, logits: torch.Tensor) -> dict[str, torch.Tensor]:
        """One image's cells → its plants. A plant gets one box, of its likeliest class."""
        scores = logits[:, 0].sigmoid()
        labels = logits[:, 1:].argmax(dim=1) if logits.shape[1] > 1 else torch.zeros_like(scores, dtype=torch.long)
        kept = torch.nonzero(scores > self.min_score)[:, 0]
        kept = kept[nms(boxes[kept], scores[kept], self.max_overlap)]
        return {"boxes": boxes[kept], "scores": scores[kept], "labels": labels[kept]}


def _inside(points: torch.Tensor, boxes: torch.Tensor, margin: float = 0) -> torch.Tensor:
    """(boxes, points)."""
    return ((points > boxes[:, None, :2] - margin) & (points < boxes[:, None, 2:] + margin)).all(dim=2)


@torch.no_grad()
def _assign(
    boxes: torch.Tensor, logits: torch.Tensor, points: torch.Tensor, target: dict[str, torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The cells that answer for a plant, their plants, and the score each should give.

    A plant takes the central cells that already describe it best, so score and overlap come to agree.
    """
    plants = target["boxes"]
    centre, size = (plants[:, None, 2:] + plants[:, None, :2]) / 2, plants[:, None, 2:] - plants[:, None, :2]
    central = torch.exp(-4 * ((points - centre) / size.clamp(min=2 * STRIDE)).square().sum(dim=2))
    overlap = box_iou(plants, boxes).nan_to_num(0).clamp(min=1e-3)
    fit = logits.sigmoid().sqrt() * overlap**3 * central * _inside(points, plants, STRIDE / 2 - 1)
    best = fit.topk(min(_CELLS_PER_PLANT, len(points)), dim=1)
    fit = torch.zeros_like(fit).scatter_(1, best.indices, best.values)
    claim, owner = (overlap * (fit > 0)).max(dim=0)
    cells = torch.nonzero(claim)[:, 0]
    plant = owner[cells]
    ceiling = (overlap * (fit > 0)).amax(dim=1) / best.values[:, 0].clamp(min=1e-30)
    return cells, plant, fit[plant, cells] * ceiling[plant]


def _losses(
    boxes: torch.Tensor, logits: torch.Tensor, points: torch.Tensor, targets: list[dict[str, torch.Tensor]]
) -> dict[str, torch.Tensor]:
    plant_logits, kind_logits = logits[..., 0], logits[..., 1:]
    quality, counts = torch.zeros_like(plant_logits), torch.ones_like(plant_logits)
    goals, kinds = boxes.detach().clone(), torch.zeros_like(plant_logits, dtype=torch.long)
    for image, target in enumerate(targets):
        if len(target.get("ignore", ())):
            counts[image, _inside(points, target["ignore"]).any(dim=0)] = 0
        if len(target["boxes"]):
            cells, plant, wanted = _assign(boxes[image], plant_logits[image], points, target)
            quality[image, cells], counts[image, cells] = wanted, 1
            goals[image, cells], kinds[image, cells] = target["boxes"][plant], target["labels"][plant]
    answering, total = quality > 0, quality.sum().clamp(min=1)
    focus = (plant_logits.sigmoid() - quality).square() * counts
    losses = {
        "score": F.binary_cross_entropy_with_logits(plant_logits, quality, reduction="none") * focus,
        "box": 2 * generalized_box_iou_loss(boxes[answering], goals[answering]) * quality[answering],
    }
    if kind_logits.shape[2]:
        losses["class"] = (
            F.cross_entropy(kind_logits[answering], kinds[answering], reduction="none") * quality[answering]
        )
    return {name: values.sum() / total for name, values in losses.items()}
