"""Random training crops from the levels of a pyramid."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from plantbench.formats.images import resized
from plantbench.phenotyping.boxes import centres, sides
from plantbench.preprocessing.pyramid import STEP, Pyramid

IGNORED = -1  # the label of a box that is neither a plant to find nor background
_ZOOM = 0.35  # the natural logarithm of the largest random change of scale
_ON_A_PLANT = 0.8  # the fraction of crops that are placed around a plant
_GAP = 4  # px of black between the images of one crop, so that plants from two of them do not seem to be one
_NARROWEST = 32  # px; a narrower strip of a crop is left black


class View(NamedTuple):
    """An image or a part of one, with its plants."""

    pixels: np.ndarray  # (H, W, 3) uint8
    boxes: np.ndarray  # (N, 4)
    labels: np.ndarray  # (N,) or IGNORED
    rarity: np.ndarray  # (N,) how many times commoner the commonest class is


def random_crop(scene: View, another: Callable[[], View], pyramid: Pyramid, generator: np.random.Generator) -> View:
    """A crop of `scene`. If that is too small to fill it, `another` gives more scenes, shown at the same level."""
    level, centre = _random_place(scene, pyramid, generator)
    pixels = np.zeros((pyramid.crop, pyramid.crop, 3), np.uint8)
    parts: list[tuple[np.ndarray, ...]] = []
    empty = [(0, 0, pyramid.crop, pyramid.crop)]  # left, top, width and height
    while empty:
        left, top, width, height = empty.pop()
        if parts:
            scene = another()
            centre = generator.random(2) * scene.pixels.shape[1::-1]
        part = _part_around(centre, scene, np.array([width, height]), level, pyramid, generator)
        own_height, own_width = part.pixels.shape[:2]
        pixels[top : top + own_height, left : left + own_width] = part.pixels
        parts.append((part.boxes + np.array([left, top, left, top]), part.labels, part.rarity))
        beside = (left + own_width + _GAP, top, width - own_width - _GAP, height)
        below = (left, top + own_height + _GAP, own_width, height - own_height - _GAP)
        empty += [space for space in (beside, below) if min(space[2:]) >= _NARROWEST]
    return View(pixels, *(np.concatenate(column) for column in zip(*parts, strict=True)))


def _random_place(scene: View, pyramid: Pyramid, generator: np.random.Generator) -> tuple[int, np.ndarray]:
    """A level, and a point of the scene."""
    if len(scene.boxes) and generator.random() < _ON_A_PLANT:
        # Large plants and weeds among a crop are few; without these weights they would hardly be seen.
        levels = pyramid.level_of(sides(scene.boxes).max(axis=1))
        plant = _drawn(np.bincount(levels)[levels] ** -0.5 * scene.rarity**0.75, generator)
        return levels[plant], centres(scene.boxes[plant])
    level = _drawn(float(STEP) ** -np.arange(pyramid.levels), generator)
    return level, generator.random(2) * scene.pixels.shape[1::-1]


def _drawn(chances: np.ndarray, generator: np.random.Generator) -> int:
    return int(np.searchsorted(chances.cumsum(), generator.random() * chances.sum()))


def _part_around(
    centre: np.ndarray, scene: View, room: np.ndarray, level: int, pyramid: Pyramid, generator: np.random.Generator
) -> View:
    """As much of the scene as fits into a `room` of that width and height, zoomed at random."""
    size = np.array(scene.pixels.shape[1::-1])
    shrink = STEP**level * np.exp(generator.uniform(-_ZOOM, _ZOOM))
    extent = np.minimum((room * shrink).round().astype(int), size)
    left, top = (centre - extent * generator.uniform(0.2, 0.8, 2)).clip(0, size - extent).round().astype(int)
    width, height = (extent / shrink).round().astype(int).clip(1, room).tolist()
    pixels = resized(scene.pixels[top : top + extent[1], left : left + extent[0]], width, height)

    zoom = (width / extent[0], height / extent[1]) * 2
    whole = (scene.boxes - (left, top, left, top)) * zoom
    boxes, longer = whole.clip(0, (width, height, width, height)), sides(whole).max(axis=1)
    visible = sides(boxes).prod(axis=1) / sides(whole).prod(axis=1)
    labels = np.where((visible < 0.3) | (longer < 5), IGNORED, scene.labels)
    # A plant too large for this level is background here, so that its leaves are not taken for plants.
    own = (visible > 0) & (longer <= pyramid.span(level, 1.5)[1])
    return View(pixels, boxes[own], labels[own], scene.rarity[own])
