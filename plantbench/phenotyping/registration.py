"""Where a tray stands in each frame of a time-lapse, relative to where it stood in the first."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from plantbench.phenotyping.boxes import centres, sides

POT_PX = 48  # Frames are compared at the scale at which a pot is about this wide.
_ALIKE = 0.6  # the correlation from which two views show the same tray in the same place
_SUDDEN = 0.9  # A correlation that falls to this fraction of the one before is a reason to look closer.
_FEWEST_POINTS = 10
_UNMOVED = 0.04  # of a pot


class View:
    """One lit frame in grey. Its detail does not depend on the light, or on how wet the soil is."""

    def __init__(self, color: np.ndarray) -> None:
        self.grey = cv2.cvtColor(color, cv2.COLOR_RGB2GRAY)
        logarithm = cv2.log(cv2.GaussianBlur(self.grey.astype(np.float32) + 8, (0, 0), 1))
        # Clipped, so that a few bright leaves do not outweigh all the soil.
        self.detail = (logarithm - cv2.blur(logarithm, (9, 9))).clip(-0.12, 0.12)

    @cached_property
    def landmarks(self) -> tuple[np.ndarray, np.ndarray | None]:
        """(N, 2) points, and their descriptors."""
        even = cv2.createCLAHE(3, (4, 4)).apply(self.grey)
        points, descriptors = cv2.SIFT_create(3000, contrastThreshold=0.02).detectAndCompute(even, None)
        return np.array([point.pt for point in points]).reshape(-1, 2), descriptors


@dataclass
class Follower:
    """Follows one tray. A pose is a 3×3 matrix from its place in the first view to its place in another.

    Args:
        boxes: The tray's pots in the first view.

    Attributes:
        poses: One for each view so far, or None where the tray was not found.
        is_steady: Whether any two views were alike, so that a failure to find the tray means something.
    """

    boxes: np.ndarray
    poses: list[np.ndarray | None] = field(default_factory=list, init=False)
    is_steady: bool = field(default=False, init=False)
    _key: View | None = field(default=None, init=False)  # the view in which the pose was last measured
    _latest: View | None = field(default=None, init=False)  # the last in which the tray was found
    _lost: View | None = field(default=None, init=False)  # the last in which it was not
    _pose: np.ndarray = field(default_factory=lambda: np.eye(3), init=False)
    _usual: float = field(default=_ALIKE, init=False)

    def add(self, view: View) -> None:
        pose = self._find(view)
        self.poses.append(pose)
        if pose is None:
            self.is_steady |= self._lost is not None and self._likeness(self._lost, view, np.eye(3)) > _ALIKE
            self._lost = view
        else:
            self.is_steady |= self._latest is not None
            self._latest, self._pose = view, pose

    def _find(self, view: View) -> np.ndarray | None:
        if self._key is None or self._latest is None:
            self._key = view
            return self._pose
        unmoved = self._likeness(self._key, view, np.eye(3))
        if unmoved >= max(_ALIKE, _SUDDEN * self._usual) and self._latest is not self._key:
            self._usual = unmoved
            return self._pose
        # The key frame shows a slow drift. The latest one has leaves that are more like today's.
        for earlier in dict.fromkeys([self._key, self._latest]):
            still, move = self._likeness(earlier, view, np.eye(3)), self._move(earlier, view)
            if move is None:
                continue
            likeness = self._likeness(earlier, view, move)
            is_real = likeness > still and self._distance(move) > _UNMOVED
            if max(likeness, still) > _ALIKE / 3:
                self._usual = max(likeness, still)
                if is_real or unmoved < _ALIKE:
                    self._key = view
                return move @ self._pose if is_real else self._pose
        return (
            self._pose if self._likeness(self._latest, view, np.eye(3)) >= max(_ALIKE, _SUDDEN * self._usual) else None
        )

    def _tray_in(self, view: View) -> np.ndarray:
        """(H, W) whether each pixel lies in a pot, at the present pose."""
        mask = np.zeros(view.grey.shape, np.uint8)
        for xmin, ymin, xmax, ymax in moved(self.boxes, self._pose).clip(0).astype(int).tolist():
            mask[ymin:ymax, xmin:xmax] = 1
        return mask.view(bool)

    def _likeness(self, earlier: View, later: View, move: np.ndarray) -> float:
        """The correlation of the tray's detail in two views, if it made this move between them."""
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        back = cv2.warpAffine(later.detail, move[:2], later.detail.shape[::-1], flags=flags)
        tray = self._tray_in(earlier)
        first, second = earlier.detail[tray], back[tray]
        return float((first * second).sum() / max(np.sqrt((first * first).sum() * (second * second).sum()), 1e-9))

    def _move(self, earlier: View, later: View) -> np.ndarray | None:
        """The shift and turn that most of the tray's landmarks agree on. The grid repeats, and so has no vote."""
        (points, descriptors), (new_points, new_descriptors) = earlier.landmarks, later.landmarks
        if descriptors is None or new_descriptors is None or len(new_points) < 2:
            return None
        x, y = points.astype(int).T
        own = np.flatnonzero(self._tray_in(earlier)[y, x])
        nearest = cv2.BFMatcher().knnMatch(descriptors[own], new_descriptors, k=2)
        pairs = np.array(
            [(own[best.queryIdx], best.trainIdx) for best, second in nearest if best.distance < 0.75 * second.distance]
        )
        if len(pairs) < _FEWEST_POINTS:
            return None
        move, agrees = cv2.estimateAffinePartial2D(
            points[pairs[:, 0]], new_points[pairs[:, 1]], ransacReprojThreshold=2
        )
        if move is None or agrees.sum() < _FEWEST_POINTS or not 0.8 < np.hypot(*move[0, :2]) < 1.25:
            return None
        return np.vstack([move, [0, 0, 1]])

    def _distance(self, move: np.ndarray) -> float:
        """How far the move takes any pot, in pots."""
        now = moved(self.boxes, self._pose)
        return float(np.abs(centres(moved(now, move)) - centres(now)).max() / np.median(sides(now)))


def moved(boxes: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Boxes stay upright: their centres move, and their sides are swapped by a quarter turn."""
    middle = centres(boxes) @ pose[:2, :2].T + pose[:2, 2]
    half = sides(boxes) * np.hypot(*pose[0, :2]) / 2
    half = half[:, ::-1] if abs(pose[0, 1]) > abs(pose[0, 0]) else half
    return np.c_[middle - half, middle + half]
