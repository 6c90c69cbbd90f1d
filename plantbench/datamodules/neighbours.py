"""Empty pots under a neighbour's leaves, made up from other pots. Few real ones are among any training pots."""

import cv2
import numpy as np

from plantbench.preprocessing.sources import Crop

_LEAF_HEIGHT = 0.3  # in the units of `Crop.depth`: 6 mm
_LEAF_GREEN = 0.25  # excess green, as a fraction of a pixel's brightness


def placement(size: int, generator: np.random.Generator) -> np.ndarray:
    """A 2×3 matrix that enlarges a pot's crop, and moves its middle to just outside of it."""
    middle = (size - 1) / 2
    matrix = cv2.getRotationMatrix2D((middle, middle), generator.uniform(0, 360), generator.uniform(1, 1.6))
    matrix[:, 2] += (
        generator.permutation([generator.choice([-1, 1]) * generator.uniform(0.55, 0.8), generator.uniform(-0.5, 0.5)])
        * size
    )
    return matrix


def under_leaves(pot: Crop, neighbour: Crop, matrix: np.ndarray) -> Crop:
    """Leaves are told from soil by their height or, without that, by their colour."""
    shape = pot.color.shape[:2]
    color = pot.color if pot.dark else cv2.warpAffine(neighbour.color, matrix, shape)
    if pot.depth is None or neighbour.depth is None:
        red, green, blue = color.astype(np.float32).transpose(2, 0, 1)
        is_leaf = 2 * green - red - blue > _LEAF_GREEN * (red + green + blue + 30)
        return pot._replace(color=np.where(is_leaf[..., None], color, pot.color))
    height = cv2.warpAffine(neighbour.depth, matrix, shape)
    is_leaf = height > _LEAF_HEIGHT
    return pot._replace(
        color=np.where(is_leaf[..., None], color, pot.color), depth=np.where(is_leaf, height, pot.depth)
    )
