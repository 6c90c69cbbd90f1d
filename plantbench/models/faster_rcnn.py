"""torchvision's Faster R-CNN, with its convolutions in mixed precision and its geometry in float32."""

from collections import OrderedDict
from functools import partial
from pickle import UnpicklingError
from typing import Any, cast

import torch
from timm.layers import freeze_batch_norm_2d
from torch import nn
from torch.utils._pytree import tree_map
from torchvision.models import detection, resnet50
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.ops import FeaturePyramidNetwork, FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from plantbench.errors import InputError, first_line
from plantbench.models.backbones import freeze_layers, timm_network
from plantbench.models.ignored_boxes import respect_ignored_boxes
from plantbench.models.roi_align import GatheredRoIAlign
from plantbench.models.streamlining import streamlined


class FasterRCNN(nn.Module):
    """With no `name`, ResNet50 and COCO weights; with one, that timm backbone and its ImageNet weights.

    `pretrained` may be the path of a file that holds those weights.
    """

    class_rows_are_contiguous = True  # The four rows of a class's box lie together, so `init` can move them.
    least_pixels = 2**20  # Its proposals take about 300 MB, so however small an image is, it counts as this large.

    def __init__(
        self,
        num_classes: int,
        name: str | None = None,
        pretrained: bool | str = True,
        **arguments: Any,
    ) -> None:
        super().__init__()
        backbone = _TimmPyramid(name, pretrained) if name else _resnet50_pyramid()
        options: dict[str, Any] = {
            "box_detections_per_img": 1500,
            "rpn_pre_nms_top_n_test": 1500,
            "rpn_post_nms_top_n_test": 1500,
        }
        self.detector = detection.FasterRCNN(backbone, 91, **options | arguments)
        self.detector.transform.resize = _unresized  # images arrive at the size that `data.sides` asks for
        if name:
            self._normalise_as(cast(Any, backbone).body.pretrained_cfg)
        if pretrained and not name:
            _load_coco_weights(self.detector, pretrained)
        heads = self.detector.roi_heads
        heads.box_predictor = FastRCNNPredictor(heads.box_predictor.cls_score.in_features, num_classes + 1)
        self.detector.backbone = _Mixed(streamlined(backbone))
        self.detector.rpn.head.conv = _Mixed(self.detector.rpn.head.conv)
        heads.box_roi_pool = GatheredRoIAlign(["0", "1", "2", "3"], output_size=7, sampling_ratio=2)
        heads.box_head = _Mixed(heads.box_head)
        respect_ignored_boxes(self.detector)

    def _normalise_as(self, trained_with: dict[str, Any]) -> None:
        """Use a backbone's own mean and deviation. Stored models that do not have them were trained with ImageNet's."""
        transform = self.detector.transform
        imagenet = torch.tensor([transform.image_mean, transform.image_std])
        own = torch.tensor([trained_with["mean"], trained_with["std"]])
        if not torch.equal(own, imagenet):
            del transform.image_mean, transform.image_std
            for key, values, default in zip(("image_mean", "image_std"), own, imagenet, strict=True):
                transform.register_buffer(key, values.clone())
                transform.register_load_state_dict_pre_hook(partial(_default_to, key, default))

    def backbone_parameters(self) -> list[nn.Parameter]:
        """Those of the network beneath the feature pyramid."""
        return list(self.detector.backbone.part.body.parameters())

    def keep_every_box(self) -> None:
        self.detector.roi_heads.score_thresh = 0

    def forward(self, images: list[torch.Tensor], targets: list[dict[str, torch.Tensor]] | None = None) -> Any:
        kind = images[0].device.type
        for part in self.detector.modules():
            if isinstance(part, _Mixed):
                part.dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None
        # Under autocast, anchors and boxes would be bfloat16 too: steps of 16 px above 2048.
        with torch.autocast(kind, enabled=False):
            if targets is not None:
                return self.detector(images, [target | {"labels": target["labels"] + 1} for target in targets])
            return [found | {"labels": found["labels"] - 1} for found in self.detector(images)]


def _default_to(
    key: str, value: torch.Tensor, module: nn.Module, state: dict[str, Any], prefix: str, *rest: Any
) -> None:
    state.setdefault(prefix + key, value)


def _unresized(image: torch.Tensor, target: Any = None) -> tuple[torch.Tensor, Any]:
    return image, target


def _resnet50_pyramid() -> nn.Module:
    body = resnet50(norm_layer=lambda channels: FrozenBatchNorm2d(channels, eps=1e-10))
    for name, parameter in body.named_parameters():  # as torchvision trains it
        parameter.requires_grad_(not name.startswith(("conv1", "layer1")))
    return BackboneWithFPN(body, {f"layer{n + 1}": str(n) for n in range(4)}, [256, 512, 1024, 2048], 256)


def _load_coco_weights(detector: nn.Module, pretrained: bool | str) -> None:
    try:
        if isinstance(pretrained, str):
            weights = torch.load(pretrained, map_location="cpu", weights_only=True)
        else:
            weights = detection.FasterRCNN_ResNet50_FPN_Weights.COCO_V1.get_state_dict(check_hash=True)
        detector.load_state_dict(weights)
    except (OSError, RuntimeError, UnpicklingError, EOFError) as error:
        raise InputError(
            f"The COCO weights could not be loaded ({first_line(error)}). Set model.pretrained to a copy of "
            "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth, or use ImageNet weights with model.name=resnet50.tv_in1k."
        ) from error


class _TimmPyramid(nn.Module):
    out_channels = 256

    def __init__(self, name: str, pretrained: bool | str) -> None:
        super().__init__()
        body = timm_network(name, pretrained, features_only=True, out_indices=(-4, -3, -2, -1))
        if pretrained:
            freeze_layers(body, 4, depthwise=False)  # as torchvision trains it
        self.body = freeze_batch_norm_2d(body)  # a batch of one image gives no usable statistics
        self.fpn = FeaturePyramidNetwork(body.feature_info.channels(), self.out_channels, LastLevelMaxPool())

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        return self.fpn(OrderedDict((str(n), level) for n, level in enumerate(self.body(images))))


class _Mixed(nn.Module):
    """Runs a part under autocast, and hands back float32."""

    def __init__(self, part: nn.Module) -> None:
        super().__init__()
        self.part = part
        self.dtype: torch.dtype | None = None

    def forward(self, inputs: torch.Tensor) -> Any:
        with torch.autocast(inputs.device.type, self.dtype, enabled=self.dtype is not None):
            outputs = self.part(inputs.contiguous(memory_format=torch.channels_last))
        return tree_map(torch.Tensor.float, outputs)
