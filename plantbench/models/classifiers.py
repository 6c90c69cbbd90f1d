"""Classifiers: (B, C, H, W) images → (B, classes) logits."""

from typing import Any

import torch
from torch import nn

from plantbench.models.backbones import Normalise, freeze_layers, timm_network
from plantbench.models.weights_files import classifier_parameters


class TimmClassifier(nn.Module):
    """Any timm network. Further arguments go to `timm.create_model`.

    While training, images are shrunk by `train_scale`, though not below 64 px or for a network built for one size.
    """

    takes_windows = False
    static_method = "forward"  # See `CudaGraphs`.

    def __init__(
        self,
        num_classes: int,
        name: str,
        pretrained: bool | str = True,
        in_channels: int = 3,
        input_size: int | None = None,
        freeze_stride: int = 0,
        freeze_depthwise: bool = False,
        train_scale: float = 1.0,
        **arguments: Any,
    ) -> None:
        super().__init__()
        self.backbone = timm_network(
            name, pretrained, input_size, num_classes=num_classes, in_chans=in_channels, **arguments
        )
        self.normalise = Normalise(self.backbone, in_channels)
        self.train_scale = 1.0 if self.backbone.pretrained_cfg.get("fixed_input_size") else train_scale
        if pretrained:
            freeze_layers(self.backbone, freeze_stride, freeze_depthwise)

    def backbone_parameters(self) -> list[nn.Parameter]:
        """All but those of the classifier, which is new."""
        classifier = set(classifier_parameters(self.backbone))
        return [parameter for parameter in self.backbone.parameters() if parameter not in classifier]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        if self.training and (side := max(64, round(images.shape[2] * self.train_scale))) < images.shape[2]:
            images = nn.functional.interpolate(images, side, mode="bilinear")
        return self.backbone(self.normalise(images))


class FrozenBackbone(nn.Module):
    """A linear layer on a fixed backbone, whose features are computed once and serve every fold."""

    takes_windows = False

    def __init__(
        self,
        num_classes: int,
        name: str,
        pretrained: bool | str = True,
        in_channels: int = 3,
        input_size: int | None = None,
        **arguments: Any,
    ) -> None:
        super().__init__()
        with torch.random.fork_rng([]):  # without weights, all folds still get the same backbone
            torch.default_generator.manual_seed(0)
            backbone = timm_network(name, pretrained, input_size, num_classes=0, in_chans=in_channels, **arguments)
        self.frozen = nn.Sequential(Normalise(backbone, in_channels), backbone).requires_grad_(False).eval()
        width = getattr(backbone, "head_hidden_size", None) or backbone.num_features
        self.head = nn.Sequential(nn.BatchNorm1d(width, affine=False), nn.Linear(width, num_classes))

    def train(self, mode: bool = True) -> FrozenBackbone:
        self.training = mode
        self.head.train(mode)
        return self

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """From images, or from (B, width) features."""
        features = inputs if inputs.ndim == 2 else self.frozen(inputs)
        with torch.autocast(inputs.device.type, enabled=False):
            if torch.onnx.is_in_onnx_export():  # It cannot export a batch norm that has no weights.
                norm: Any = self.head[0]
                return self.head[1]((features - norm.running_mean) / (norm.running_var + norm.eps).sqrt())
            return self.head(features.float())


class GarbougeCNN(nn.Module):
    """The four-block network of Garbouge et al., which the RGB-D paper trains."""

    keeps_input_in_float32 = True
    takes_windows = False

    def __init__(self, num_classes: int, input_size: int = 64, padding: str = "same", in_channels: int = 3) -> None:
        super().__init__()
        size = input_size
        layers: list[nn.Module] = []
        for before, after in zip([in_channels, 32, 64, 128], [32, 64, 128, 128], strict=True):
            # Pooling before the ReLU gives the same values for a quarter of the work.
            layers += [
                nn.Conv2d(before, after, 3, padding={"same": 1, "valid": 0}[padding]),
                nn.MaxPool2d(2),
                nn.ReLU(),
            ]
            size = (size - 2 * (padding == "valid")) // 2
        self.first = layers[0]
        dense = [nn.Linear(128 * size**2, 256), nn.ReLU(), nn.Dropout(0.5), nn.Linear(256, num_classes)]
        self.rest = nn.Sequential(*layers[1:], nn.Flatten(), *dense)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        with torch.autocast(images.device.type, enabled=False):  # in bfloat16, raw depth has steps of 4 mm
            first = self.first(images)
        return self.rest(first)
