"""The dense detector's loss. A whole batch is handled at once, with no step that makes a GPU wait for a result."""

from typing import NamedTuple

import torch
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

STRIDE = 8
_CELLS_PER_PLANT = 6
_BOX_WEIGHT = 2


class _Padded(NamedTuple):
    """A batch's targets, padded to the fullest image with boxes that lie far outside."""

    boxes: torch.Tensor  # (B, plants, 4)
    labels: torch.Tensor  # (B, plants)
    ignore: torch.Tensor  # (B, ignored, 4)

    @classmethod
    def of(cls, targets: list[dict[str, torch.Tensor]]) -> _Padded:
        none = targets[0]["boxes"][:0]
        return cls(
            _stacked([target["boxes"] for target in targets], -1000),
            _stacked([target["labels"] for target in targets], 0),
            _stacked([target.get("ignore", none) for target in targets], -1000),
        )


def _stacked(tensors: list[torch.Tensor], padding: float) -> torch.Tensor:
    """Each gets at least one row, so that a batch without plants needs no case of its own."""
    one_row = tensors[0].new_zeros(1, *tensors[0].shape[1:])
    return pad_sequence([*tensors, one_row], batch_first=True, padding_value=padding)[:-1]


def overlaps(first: torch.Tensor, second: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The IoU and the area of the union of (..., 4) boxes, after broadcasting."""
    a, b = first.unbind(-1), second.unbind(-1)
    width = (torch.minimum(a[2], b[2]) - torch.maximum(a[0], b[0])).clamp(min=0)
    height = (torch.minimum(a[3], b[3]) - torch.maximum(a[1], b[1])).clamp(min=0)
    areas = [(box[2] - box[0]).clamp(min=0) * (box[3] - box[1]).clamp(min=0) for box in (a, b)]
    union = areas[0] + areas[1] - width * height
    return width * height / union.clamp(min=1e-7), union


def _generalized_iou(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """torchvision's selects by a mask, for which a GPU has to wait."""
    iou, union = overlaps(first, second)
    sides = torch.maximum(first[..., 2:], second[..., 2:]) - torch.minimum(first[..., :2], second[..., :2])
    hull = (sides[..., 0] * sides[..., 1]).clamp(min=1e-7)
    return iou - (hull - union) / hull


def _inside(points: torch.Tensor, boxes: torch.Tensor, margin: float = 0) -> torch.Tensor:
    """(B, boxes, points)."""
    (x, y), (left, top, right, bottom) = points.unbind(1), boxes[:, :, None].unbind(3)
    return (x > left - margin) & (x < right + margin) & (y > top - margin) & (y < bottom + margin)


@torch.no_grad()
def _assign(
    boxes: torch.Tensor, logits: torch.Tensor, points: torch.Tensor, plants: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """For each of the (B, cells), its plant and the score that it should give. That is 0 for the background.

    A plant takes the central cells that already describe it best, so score and overlap come to agree.
    """
    centre, size = (plants[..., 2:] + plants[..., :2]) / 2, (plants[..., 2:] - plants[..., :2]).clamp(min=2 * STRIDE)
    across, down = ((points[:, axis] - centre[..., axis, None]) / size[..., axis, None] for axis in (0, 1))
    central = torch.exp(-4 * (across.square() + down.square()).clamp(max=10))
    overlap = overlaps(plants[:, :, None], boxes[:, None])[0].clamp(min=1e-3)
    fit = logits[:, None].sigmoid().sqrt() * overlap**3 * central * _inside(points, plants, STRIDE / 2 - 1)
    best = fit.topk(min(_CELLS_PER_PLANT, len(points)), dim=2)
    fit = torch.zeros_like(fit).scatter_(2, best.indices, best.values)
    claims = overlap * (fit > 0)
    wanted = fit * claims.amax(dim=2, keepdim=True) / best.values[..., :1].clamp(min=1e-30)
    plant = claims.max(dim=1).indices
    return plant, wanted.gather(1, plant[:, None])[:, 0]


def dense_losses(
    boxes: torch.Tensor, logits: torch.Tensor, points: torch.Tensor, targets: list[dict[str, torch.Tensor]]
) -> dict[str, torch.Tensor]:
    """The arguments are what `DenseDetector.cells` returns, and the batch's targets."""
    padded = _Padded.of(targets)
    plant_logits, class_logits = logits[..., 0], logits[..., 1:]
    plant, quality = _assign(boxes, plant_logits, points, padded.boxes)
    counts = (quality > 0) | ~_inside(points, padded.ignore).any(dim=1)
    focus = (plant_logits.sigmoid() - quality).square() * counts
    goals = padded.boxes.gather(1, plant[..., None].expand_as(boxes))
    losses = {
        "score": F.binary_cross_entropy_with_logits(plant_logits, quality, reduction="none") * focus,
        "box": _BOX_WEIGHT * (1 - _generalized_iou(boxes, goals)) * quality,
    }
    if class_logits.shape[2]:
        labels = padded.labels.gather(1, plant)
        losses["class"] = F.cross_entropy(class_logits.transpose(1, 2), labels, reduction="none") * quality
    return {name: values.sum() / quality.sum().clamp(min=1) for name, values in losses.items()}
