"""A few plain measures of how a photograph looks, to tell when it is unlike all that a model was trained on."""

import math
from typing import NamedTuple

import cv2
import numpy as np


class _Measure(NamedTuple):
    when_low: str
    when_high: str
    noticeable: float  # the least difference from training that is worth a warning


_MEASURES = {
    "lightness": _Measure("darker", "brighter", 0.35),  # a logarithm, as are contrast and sharpness
    "contrast": _Measure("flatter", "harsher", 0.35),
    "red": _Measure("greener", "redder", 6),  # CIELAB a
    "yellow": _Measure("bluer", "yellower", 8),  # CIELAB b
    "sharpness": _Measure("blurrier", "grainier", 0.35),
}


def appearance(pixels: np.ndarray) -> dict[str, float]:
    """Of (H, W, 3) RGB bytes, at the scale at which the network sees them."""
    height, width = pixels.shape[:2]
    step = math.ceil(max(height, width) / 96)
    means, deviations = cv2.meanStdDev(cv2.cvtColor(np.ascontiguousarray(pixels[::step, ::step]), cv2.COLOR_RGB2LAB))
    middle = pixels[max(height // 2 - 128, 0) :, max(width // 2 - 128, 0) :][:256, :256, 1].astype(np.float32)
    return {
        "lightness": math.log(means[0, 0] + 1),
        "contrast": math.log((deviations[0, 0] + 1) / (means[0, 0] + 1)),
        "red": float(means[1, 0]) - 128,
        "yellow": float(means[2, 0]) - 128,
        "sharpness": math.log((cv2.Laplacian(middle, cv2.CV_32F).std() + 0.1) / (middle.std() + 1)),
    }


def usual_ranges(appearances: list[dict[str, float]]) -> dict[str, list[float]]:
    return {name: [round(end(each[name] for each in appearances), 3) for end in (min, max)] for name in _MEASURES}


def differences(found: dict[str, float], usual: dict[str, list[float]]) -> list[str]:
    """In words like `darker`, how a photograph lies clearly outside the usual ranges."""
    words = []
    for name, (low, high) in usual.items():
        measure = _MEASURES[name]
        if found[name] < low - measure.noticeable:
            words.append(measure.when_low)
        elif found[name] > high + measure.noticeable:
            words.append(measure.when_high)
    return words
