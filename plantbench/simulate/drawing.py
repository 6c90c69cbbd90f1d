"""Soil and leaves."""

import cv2
import numpy as np

_ALONG = np.linspace(0, 1, 14)


def blotches(generator: np.random.Generator, width: int, height: int, grain: float) -> np.ndarray:
    """(H, W) smooth noise of about unit spread, in patches `grain` pixels wide."""
    coarse = generator.standard_normal((int(height / grain) + 2, int(width / grain) + 2), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def soil(generator: np.random.Generator, width: int, height: int, grain: float) -> np.ndarray:
    """Brown and mottled, with stones, some of them mossy enough to pass for a seedling."""
    light = 1 + 0.1 * blotches(generator, width, height, 25 * grain) + 0.13 * blotches(generator, width, height, grain)
    tint = np.array([104, 88, 70]) * generator.uniform(0.8, 1.2) + generator.normal(0, 4, 3)
    pixels = cv2.merge([cv2.convertScaleAbs(light, alpha=float(channel)) for channel in tint])
    for _ in range(int(width * height / (14 * grain) ** 2)):
        color = np.array([1, 1.04, 0.72] if generator.random() < 0.15 else [1, 0.95, 0.85]) * generator.uniform(60, 175)
        centre = int(generator.integers(width)), int(generator.integers(height))
        axes = (grain * generator.uniform(0.5, 2, 2)).round().astype(int).tolist()
        cv2.ellipse(pixels, centre, axes, generator.uniform(0, 180), 0, 360, color.tolist(), -1, cv2.LINE_AA)
    return pixels


def leaf(
    base: np.ndarray, angle: float, length: float, width: float, widest: float = 0.5, lobes: int = 0, bend: float = 0
) -> np.ndarray:
    """(N, 2) outline. `width` is a share of the length, and `widest` says where along the leaf that is."""
    half = np.sin(np.pi * _ALONG ** (np.log(0.5) / np.log(widest))).clip(0) ** 0.8 * width / 2
    half = half * (1 - 0.5 * np.sin(np.pi * lobes * _ALONG) ** 2) + 0.012
    spine = _ALONG + 1j * bend * _ALONG**2
    outline = np.concatenate([spine + 1j * half, (spine - 1j * half)[::-1]]) * length * np.exp(1j * angle)
    return base + np.c_[outline.real, outline.imag]


def paint(canvas: np.ndarray, outline: np.ndarray, value: np.ndarray | float) -> None:
    smooth = cv2.LINE_AA if canvas.dtype == np.uint8 else cv2.LINE_8
    cv2.fillPoly(canvas, [(outline * 16).round().astype(np.int32)], np.atleast_1d(value).tolist(), smooth, shift=4)
