"""Pixels on their way into a network."""

from typing import Any

import torch


def as_input(planes: dict[str, Any], device: torch.device | None = None) -> torch.Tensor:
    """Batched planes → (B, C, H, W) float32, channels last in memory, with colour in 0 to 1."""
    pixels = torch.as_tensor(planes["image"], device=device).float().div_(255)
    if "mask" in planes:
        pixels = torch.cat([pixels, torch.as_tensor(planes["mask"], device=device)[..., None]], dim=3)
    return pixels.permute(0, 3, 1, 2)
