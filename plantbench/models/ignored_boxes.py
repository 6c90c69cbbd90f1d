"""Keeping torchvision's Faster R-CNN from learning that a crowd of plants is background."""

from typing import Any

import torch
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import RegionProposalNetwork
from torchvision.ops import box_area

_BACKGROUND, _NOT_SAMPLED = 0, -1


def respect_ignored_boxes(detector: Any) -> None:
    """Leave anchors and proposals out of the loss if they lie mostly inside one of a target's `ignore` boxes."""
    detector.rpn.__class__ = _ProposalNetwork
    detector.roi_heads.__class__ = _RoIHeads


def _mark_ignored(labels: list[torch.Tensor], candidates: list[torch.Tensor], targets: list[Any]) -> None:
    for own_labels, boxes, target in zip(labels, candidates, targets, strict=True):
        for ignored in target.get("ignore", ()):
            shared_sides = torch.minimum(boxes[:, 2:], ignored[2:]) - torch.maximum(boxes[:, :2], ignored[:2])
            mostly_inside = shared_sides.clamp(min=0).prod(dim=1) > box_area(boxes) / 2
            own_labels.masked_fill_(mostly_inside & (own_labels == _BACKGROUND), _NOT_SAMPLED)


class _ProposalNetwork(RegionProposalNetwork):
    def assign_targets_to_anchors(self, anchors: list[torch.Tensor], targets: list[Any]) -> Any:
        labels, matched_boxes = super().assign_targets_to_anchors(anchors, targets)
        _mark_ignored(labels, anchors, targets)
        return labels, matched_boxes


class _RoIHeads(RoIHeads):
    def select_training_samples(self, proposals: list[torch.Tensor], targets: list[Any]) -> Any:
        self._targets = targets  # torchvision does not hand them on to the method below.
        return super().select_training_samples(proposals, targets)

    def assign_targets_to_proposals(self, proposals: list[torch.Tensor], gt_boxes: Any, gt_labels: Any) -> Any:
        matches, labels = super().assign_targets_to_proposals(proposals, gt_boxes, gt_labels)
        _mark_ignored(labels, proposals, self._targets)
        return matches, labels
