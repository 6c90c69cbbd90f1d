"""Arithmetic on (N, 4) arrays of xmin, ymin, xmax, ymax."""

import numpy as np


def sides(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:4] - boxes[..., :2]


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:4] + boxes[..., :2]) / 2


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, M) intersection over union."""
    return paired_iou(first[:, None], second)


def paired_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each box with its counterpart, after broadcasting."""
    overlap = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    shared = overlap.clip(0).prod(axis=-1)
    return shared / np.maximum(sides(first).prod(axis=-1) + sides(second).prod(axis=-1) - shared, 1e-9)
