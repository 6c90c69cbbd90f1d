"""Depth in millimetres from the camera, with 0 for a hole."""

import numpy as np

_SWEEPS = 28


def fill_holes(depth: np.ndarray) -> np.ndarray:
    """Diffuse measured depth into the holes of each of (N, H, W) images. One without any measurement stays 0.

    Diffusion alone needs a sweep for each pixel of a hole's area. Starting from the filled half-size image needs few.
    """
    filled = depth.astype(np.float32)
    count, height, width = filled.shape
    holes = np.flatnonzero(filled == 0)
    if not len(holes) or max(height, width) == 1:
        return filled
    even = np.pad(filled, ((0, 0), (0, height % 2), (0, width % 2)))
    quarters = [even[:, y::2, x::2] for y in (0, 1) for x in (0, 1)]
    measured = sum((quarter > 0).view(np.uint8) for quarter in quarters)
    coarse = fill_holes(np.asarray(sum(quarters)) / np.maximum(measured, 1))

    image, y, x = np.unravel_index(holes, (count, height, width))
    flat = filled.reshape(-1)
    flat[holes] = coarse[image, y // 2, x // 2]
    around = np.stack(
        [holes - width * (y > 0), holes + width * (y < height - 1), holes - (x > 0), holes + (x < width - 1)]
    )
    for _ in range(_SWEEPS):
        flat[holes] = flat[around].mean(axis=0)
    return filled


def height_above_soil(depth: np.ndarray) -> np.ndarray:
    """Millimetres above the soil of one (H, W) pot. Leaves only come nearer, so the far quarter of it is soil."""
    values = depth[::2, ::2].ravel()
    far = 3 * len(values) // 4
    return np.float32(np.partition(values, far)[far]) - depth
