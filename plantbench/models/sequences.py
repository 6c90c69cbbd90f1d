"""Models that see time: (B, T, C, H, W) windows of a pot's frames → (B, T, classes) logits."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from plantbench.models.backbones import Normalise, freeze_layers, timm_network


class _FrameEncoder(nn.Module):
    """A timm network that turns each frame into features. Further arguments go to `timm.create_model`."""

    takes_windows = True

    def __init__(
        self,
        name: str,
        pretrained: bool | str,
        in_channels: int,
        input_size: int | None,
        freeze_stride: int = 0,
        freeze_depthwise: bool = False,
        **arguments: Any,
    ) -> None:
        super().__init__()
        self.backbone = timm_network(name, pretrained, input_size, num_classes=0, in_chans=in_channels, **arguments)
        self.normalise = Normalise(self.backbone, in_channels)
        self.num_features = getattr(self.backbone, "head_hidden_size", None) or self.backbone.num_features
        if pretrained:
            freeze_layers(self.backbone, freeze_stride, freeze_depthwise)

    def features(self, windows: torch.Tensor) -> torch.Tensor:
        """(B, T, num_features)"""
        features = self.backbone(self.normalise(windows.flatten(0, 1)))
        return features.reshape(-1, windows.shape[1], self.num_features)


class BeforeAndAfter(_FrameEncoder):
    """Judges each frame by itself, by what has been seen in the pot so far, and by what is still to be seen.

    A neighbour's leaf is then no seedling, since nothing emerged before it, and a seedling that has died keeps its
    stage. The model is told neither times nor positions, and a maximum cannot count frames, so it has no clock.
    """

    static_method = "forward"  # See `CudaGraphs`.

    def __init__(
        self,
        num_classes: int,
        name: str,
        pretrained: bool | str = True,
        in_channels: int = 3,
        input_size: int | None = None,
        width: int = 128,
        layers: int = 2,
        **arguments: Any,
    ) -> None:
        super().__init__(name, pretrained, in_channels, input_size, **arguments)
        self.project = nn.Linear(self.num_features, width)
        self.context = nn.Sequential(*(_Context(width) for _ in range(layers)))
        self.classify = nn.Linear(width, num_classes)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        features = self.features(windows)
        with torch.autocast(windows.device.type, enabled=False):
            return self.classify(self.context(self.project(features.float())))


class _Context(nn.Module):
    """Adds to each frame's features what follows from the strongest ones up to it, and from it onwards."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.evidence = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        first, last = nn.Linear(3 * width, 2 * width), nn.Linear(2 * width, width)
        self.mix = nn.Sequential(first, nn.GELU(), last)
        nn.init.zeros_(last.weight)  # The model starts as a classifier of single frames.

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        evidence = self.evidence(features)
        before, after = _running_maximum(evidence), _running_maximum(evidence.flip(1)).flip(1)
        return features + self.mix(torch.cat([evidence, before, after], dim=2))


def _running_maximum(values: torch.Tensor) -> torch.Tensor:
    """Along the second axis. It is written as a pooling because ONNX has no `cummax`."""
    length = int(values.shape[1])
    padded = torch.cat([values[:, :1].expand(-1, length - 1, -1), values], dim=1)
    return F.max_pool1d(padded.transpose(1, 2), length, stride=1).transpose(1, 2)


class CnnLstm(_FrameEncoder):
    """An LSTM over the frames' features, the design that Samiei et al. (2020) used for seedling stages."""

    def __init__(
        self,
        num_classes: int,
        name: str,
        pretrained: bool | str = True,
        in_channels: int = 3,
        input_size: int | None = None,
        width: int = 128,
        bidirectional: bool = False,
        **arguments: Any,
    ) -> None:
        super().__init__(name, pretrained, in_channels, input_size, **arguments)
        self.lstm = nn.LSTM(self.num_features, width, batch_first=True, bidirectional=bidirectional)
        self.classify = nn.Linear(2 * width if bidirectional else width, num_classes)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        features = self.features(windows)
        with torch.autocast(windows.device.type, enabled=False):
            return self.classify(self.lstm(features.float())[0])
