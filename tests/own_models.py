"""Networks from outside the package, written from docs/models.md alone."""

import torch
from torch import nn


class Tiny(nn.Module):
    def __init__(self, num_classes, in_channels=3, width=8, nan_after=None):
        super().__init__()
        self.nan_after, self.calls = nan_after, 0
        self.layers = nn.Sequential(
            nn.Conv2d(in_channels, width, 3, 2),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, 2 * width, 3, 2),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Dropout(0.1),
            nn.Linear(2 * width, num_classes),
        )

    def forward(self, images):
        self.calls += 1
        return self.layers(images) * (torch.nan if self.nan_after and self.calls > self.nan_after else 1)


class Linear(nn.Sequential):
    """With no batch norm and no dropout, so that its gradient does not depend on how examples are batched."""

    def __init__(self, num_classes, input_size):
        super().__init__(nn.Flatten(), nn.Linear(3 * input_size**2, num_classes))


class GreenBlobs(nn.Module):
    """Finds every green patch. It has one weight, and learns nothing."""

    def __init__(self, num_classes):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(1))

    def forward(self, images, targets=None):
        import cv2

        if targets is not None:
            return {"idle": self.weight.square().sum()}
        found = []
        for image in images:
            green = (image[1] - torch.maximum(image[0], image[2]) > 0.2).cpu().numpy().astype("uint8")
            x, y, width, height, area = torch.from_numpy(cv2.connectedComponentsWithStats(green)[2][1:]).float().T
            boxes = torch.stack([x, y, x + width, y + height], dim=1)
            found.append({"boxes": boxes, "scores": 0.9 - 0.1 / area, "labels": torch.zeros(len(boxes), dtype=int)})
        return found


class Clock(nn.Module):
    """For windows. It sees no image: a frame's stage is the number of whole days since the window's first."""

    def __init__(self, num_classes, in_channels):
        super().__init__()
        self.stages = num_classes
        self.unused = nn.Conv3d(in_channels, 1, 1)

    def forward(self, windows, hours):
        days = (hours / 24).floor().clamp(max=self.stages - 1)
        return -(days[..., None] - torch.arange(self.stages)).abs() + 0 * self.unused(windows.transpose(1, 2)).mean()
