"""Pasting plants into other scenes, so that a rare species is not only ever seen on one soil and in one light."""

import cv2
import numpy as np

from plantbench.formats.images import resized, window
from plantbench.phenotyping.boxes import iou, sides
from plantbench.preprocessing.cache import Pixels

_ZOOM = 0.4  # the natural logarithm of the largest random change of scale
_MOST_PLANTS = 3
_MOST_COVERED = 0.15  # the fraction of its own or another plant's box that a pasted plant may share


class Transplants:
    """The training plants that stand free enough to be cut out.

    Args:
        pixels: The pixels of all images of the dataset.
        images: Each plant's image among them. The plants of one image are next to each other.
        boxes: Each plant's box, in pixels of the original image.
        labels: Each plant's class, or a negative number for a box that is not one plant.
        longest: The longest side of a pasted plant.
    """

    def __init__(
        self, pixels: Pixels, images: np.ndarray, boxes: np.ndarray, labels: np.ndarray, longest: float
    ) -> None:
        by_image = np.split(boxes, np.flatnonzero(np.diff(images)) + 1)
        is_free = np.concatenate([(iou(own, own) > 0.1).sum(axis=1) == 1 for own in by_image]) & (labels >= 0)
        self.pixels, self.longest = pixels, longest
        self.images, self.boxes, self.labels = images[is_free], boxes[is_free], labels[is_free]
        self.cumulative_chances = np.cumsum(np.bincount(self.labels)[self.labels] ** -0.9)

    def __len__(self) -> int:
        return len(self.labels)

    def pasted_into(
        self, crop: np.ndarray, boxes: np.ndarray, labels: np.ndarray, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The crop with up to three more plants on its free ground, and all of its boxes and labels."""
        crop = crop.copy()
        for _ in range(generator.integers(1, _MOST_PLANTS + 1)):
            plant = np.searchsorted(self.cumulative_chances, generator.random() * self.cumulative_chances[-1])
            cut = self._cut_out(int(plant), generator)
            if cut is None:
                continue
            color, opacity = cut
            size = np.array(opacity.shape[::-1])
            corners = generator.integers(0, np.array(crop.shape[1::-1]) - size + 1, (8, 2))
            places = np.c_[corners, corners + size]
            free = places[_covered(places, boxes) < _MOST_COVERED]
            if len(free):
                left, top, right, bottom = free[0]
                ground = crop[top:bottom, left:right]
                ground[:] = cv2.blendLinear(color, np.ascontiguousarray(ground), opacity, 1 - opacity)
                boxes, labels = np.r_[boxes, free[:1]], np.r_[labels, self.labels[plant]]
        return crop, boxes, labels

    def _cut_out(self, plant: int, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray] | None:
        """The plant's colour and opacity, turned and zoomed. None if its greener part does not reach across its box."""
        scene = self.pixels[self.images[plant]]
        box = (self.boxes[plant] * np.tile(scene.scale, 2) - np.tile(scene.offset, 2)).round().astype(int)
        width, height = sides(box).tolist()
        zoom = min(np.exp(generator.uniform(-_ZOOM, _ZOOM)), self.longest / max(width, height, 1))
        if min(width, height) * zoom < 5:
            return None
        color = resized(window(scene.pixels, box[0], box[1], width, height), int(width * zoom), int(height * zoom))
        color = np.ascontiguousarray(np.rot90(color, int(generator.integers(4))))
        redness = cv2.extractChannel(cv2.cvtColor(color, cv2.COLOR_RGB2LAB), 1)
        _, is_leaf = cv2.threshold(redness, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)
        is_leaf = cv2.dilate(is_leaf, None)
        _, _, leaf_width, leaf_height = cv2.boundingRect(is_leaf)
        if leaf_width < 0.85 * color.shape[1] or leaf_height < 0.85 * color.shape[0]:
            return None
        return color, cv2.blur(is_leaf.astype(np.float32), (3, 3))


def _covered(places: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """For each place, the largest area that it shares with one of the boxes, over the smaller of the two areas."""
    shared = np.minimum(places[:, None, 2:], boxes[:, 2:]) - np.maximum(places[:, None, :2], boxes[:, :2])
    smaller = np.minimum(sides(places).prod(axis=1)[:, None], sides(boxes).prod(axis=1))
    return (shared.clip(0).prod(axis=2) / smaller.clip(1e-9)).max(axis=1, initial=0)
