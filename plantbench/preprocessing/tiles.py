"""Cutting a scene into the tiles that a detector looks at: each level of the pyramid, in pieces if it is large."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from plantbench.formats.images import resized
from plantbench.preprocessing.pyramid import STEP, Pyramid

_TILE_SIDE = 1280


class Tile(NamedTuple):
    """Positions are in pixels of the tile's level.

    Neighbouring tiles overlap, but their cores do not. The overlap is wide enough that a plant whose centre is in a
    core lies entirely inside that core's tile, so a tile reports only the plants centred in its core.
    """

    pixels: np.ndarray  # (H, W, 3) uint8
    level: int
    zoom: np.ndarray  # (2,) the level's width and height over the scene's
    corner: np.ndarray  # (2,) left and top
    core: np.ndarray  # (4,) xmin, ymin, xmax, ymax; infinite at the scene's edges


class _Span(NamedTuple):
    start: int
    stop: int
    core_start: float
    core_stop: float


def tiles_of(pixels: np.ndarray, pyramid: Pyramid | None) -> Iterator[Tile]:
    """Without a pyramid, the scene is one tile."""
    size = np.array(pixels.shape[1::-1])
    margin = 32 * math.ceil(pyramid.crop / 64) if pyramid else max(size)
    for level in range(pyramid.levels if pyramid else 1):
        width, height = np.maximum(size / STEP**level, 1).round().astype(int).tolist()
        pixels = resized(pixels, width, height)
        for across, down in product(_spans(width, margin), _spans(height, margin)):
            yield Tile(
                pixels[down.start : down.stop, across.start : across.stop],
                level,
                zoom=(width, height) / size,
                corner=np.array([across.start, down.start]),
                core=np.array([across.core_start, down.core_start, across.core_stop, down.core_stop]),
            )


def _spans(length: int, margin: int) -> list[_Span]:
    """The tiles along one axis."""
    count = max(1, math.ceil((length - 2 * margin) / (max(_TILE_SIDE, 4 * margin) - 2 * margin)))
    seams = [32 * round((margin + n * (length - 2 * margin) / count) / 32) for n in range(1, count)]
    cores = zip([-math.inf, *seams], [*seams, math.inf], strict=True)
    return [_Span(int(max(low - margin, 0)), int(min(high + margin, length)), low, high) for low, high in cores]
