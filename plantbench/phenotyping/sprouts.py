"""Suggesting when a seedling came up, with no model and no labels.

A seedling begins as a patch of green that stands free inside its pot, and stays there. A neighbour's leaf comes in
over the rim, a hand does not stay, and algae are faint and flat.
"""

from typing import NamedTuple

import cv2
import numpy as np

SIDE = 48  # px; every pot is looked at in this size
_FAINT, _CLEAR = 0.2, 0.3  # on the scale of `_leafiness`
_FEWEST_PIXELS = 3
_FRAMES_TO_STAY = 4
_DRIFT = 5  # px that a seedling may move from one frame to the next


class Sprout(NamedTuple):
    """`frame` is the first that shows the seedling, or None. `doubt` is from 0 to 1, and only ranks pots."""

    frame: int | None
    doubt: float


def green_patches(colors: np.ndarray, heights: np.ndarray | None) -> np.ndarray:
    """What one frame shows in each pot.

    Args:
        colors: (pots, SIDE, SIDE, 3) RGB bytes.
        heights: (pots, SIDE, SIDE) millimetres above the soil, if there is depth.

    Returns:
        (pots, 4): the strength, x and y of the strongest free patch, and the fraction of the middle that is covered.
    """
    pots, leafiness = len(colors), _leafiness(colors, heights)
    spaced = np.pad(leafiness, ((0, 0), (0, 1), (0, 0))).reshape(-1, SIDE)  # one image, with a gap below each pot
    count, patch_of, boxes, centres = cv2.connectedComponentsWithStats((spaced > _FAINT).view(np.uint8))
    pot, top = np.divmod(boxes[:, 1], SIDE + 1)
    left, width, height = boxes[:, 0], boxes[:, 2], boxes[:, 3]
    clear = np.bincount(patch_of[spaced > _CLEAR], minlength=count)
    is_free = (np.minimum(left, top) > 0) & (np.maximum(left + width, top + height) < SIDE)
    places = centres - np.c_[np.zeros(count), pot * (SIDE + 1)]
    is_free &= (np.abs(places / SIDE - 0.5) < 0.36).all(axis=1)
    strength = np.where(is_free, clear, 0)
    weakest_first = np.argsort(strength)[np.count_nonzero(strength == 0) :]
    found = np.zeros((pots, 4), np.float32)
    found[pot[weakest_first], :3] = np.c_[strength, places][weakest_first]
    middle = slice(SIDE * 3 // 10, SIDE * 7 // 10)
    found[:, 3] = (leafiness[:, middle, middle] > _CLEAR).mean(axis=(1, 2))
    return found


def _leafiness(colors: np.ndarray, heights: np.ndarray | None) -> np.ndarray:
    """How much greener than the soil each pixel is. With depth, what is flat counts half."""
    logs = cv2.LUT(colors.reshape(-1, SIDE, 3), np.log(np.arange(256, dtype=np.float32) + 12))
    green = cv2.transform(logs, np.array([[-0.6, 1, -0.4]], np.float32)).reshape(-1, SIDE, SIDE)
    green = green - np.quantile(green[:, ::4, ::4], 0.3)  # That takes out the colour of the light.
    return green if heights is None else green * (1 + (heights / 4).clip(0, 1)) / 2


def first_sprout(patches: np.ndarray) -> Sprout:
    """From one pot's (frames, 4) results of `green_patches` for its lit frames."""
    strength, places, covered = patches[:, 0], patches[:, 1:3], patches[:, 3]
    if np.median(covered[:3]) > 0.04:
        return Sprout(0, 0.2)
    first = _first_lasting(strength >= _FEWEST_PIXELS, places)
    if first is None:  # The more of the pot is green at the end, the likelier it is that a seedling was hidden.
        return Sprout(None, float(min(1, 4 * np.median(covered[-3:]))))
    while first and strength[first - 1] and np.abs(places[first - 1] - places[first]).max() <= _DRIFT:
        first -= 1
    # A sure seedling appears all at once, on bare soil, and goes on to fill the middle of its pot.
    is_faint = strength[first] < 2 * _FEWEST_PIXELS
    is_crowded = first > 0 and (strength[:first].any() or covered[first - 1])
    return Sprout(first, float(0.25 * is_faint + 0.35 * bool(is_crowded) + 0.4 * (np.median(covered[-3:]) < 0.1)))


def _first_lasting(is_there: np.ndarray, places: np.ndarray) -> int | None:
    """The first frame with a patch that most of the next few frames show at the same place."""
    for frame in np.flatnonzero(is_there):
        later = slice(frame + 1, frame + _FRAMES_TO_STAY)
        stays = is_there[later] & (np.abs(places[later] - places[frame]).max(axis=1) <= _DRIFT)
        if 2 * stays.sum() >= len(stays):
            return int(frame)
    return None
