"""Plant ids through time, by OPPD's method: boxes are matched between consecutive images in the tray's own frame."""

from collections.abc import Mapping

import cv2
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from plantbench.phenotyping.boxes import centres, iou, paired_iou, sides
from plantbench.tables.dataset import BOX

MIN_IOU = 0.3
_SHIFT = 12  # thousandths of the tray's side, by which the error of its corners can move two boxes apart
_MOST_SHRINKAGE = 0.6
_LOOSE_LINK = 0.3  # of `_nearness`
_RIVAL = 0.5  # A box that is this fraction as like as the chosen partner could be the right one.
_SQUARE = np.array([[0, 0], [1000, 0], [1000, 1000], [0, 1000]], float)


def tray_corners(lit: np.ndarray) -> np.ndarray:
    """(4, 2) corners of the (H, W) mask of what is not black, clockwise from the top left."""
    lit = cv2.morphologyEx(lit.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    outlines, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return _SQUARE / 1000 * lit.shape[1::-1]
    corners = cv2.boxPoints(cv2.minAreaRect(max(outlines, key=cv2.contourArea))).astype(float) + 0.5
    x, y = (corners - corners.mean(axis=0)).T
    return corners[np.argsort(np.arctan2(y, x))]


def in_tray_frame(boxes: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Boxes on the 1000×1000 square. Centres move and sides scale: turning a box's corners would swell it."""
    affine = np.linalg.lstsq(np.c_[corners, np.ones(4)], _SQUARE, rcond=None)[0]
    middle = centres(boxes) @ affine[:2] + affine[2]
    half = sides(boxes) * np.linalg.norm(affine[:2], axis=1) / 2
    return np.c_[middle - half, middle + half]


def track_plants(images: pd.DataFrame, boxes: pd.DataFrame, corners: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """For each row of `boxes`, its `plant`, and its `cluster`: the plants that it cannot be told apart from.

    `images` needs `image, tray, time`.
    """
    rows_of, coordinates = boxes.groupby("image").indices, boxes[BOX].to_numpy()
    names = np.empty((len(boxes), 2), object)
    for tray, series in images.sort_values(["time", "image"]).groupby("tray"):
        with_boxes = [image for image in series["image"] if image in rows_of]
        if not with_boxes:
            continue
        views = [in_tray_frame(coordinates[rows_of[image]], corners[image]) for image in with_boxes]
        plants = _follow(views)
        clusters = _clusters(views, plants)
        for image, numbers in zip(with_boxes, plants, strict=True):
            names[rows_of[image]] = [[f"{tray}_plant{each + 1:04d}" for each in (n, clusters[n])] for n in numbers]
    return pd.DataFrame(names, index=boxes.index, columns=["plant", "cluster"], dtype=str)


def _follow(views: list[np.ndarray]) -> list[np.ndarray]:
    """The plant number of each box in each view. A plant that lacks a box waits where it was last seen."""
    last_seen, plants = np.empty((0, 4)), list[np.ndarray]()
    for boxes in views:
        overlap = iou(last_seen, boxes)
        numbers = np.full(len(boxes), -1)
        before = plants[-1] if plants else np.empty(0, int)
        # First the paper's rule on the view before, then on all plants that are left, and last a looser one for
        # those that have grown or are so small that a shift of the tray takes them off their old box.
        everyone = np.arange(len(last_seen))
        for candidates, likeness, least in (
            (before, overlap, MIN_IOU),
            (everyone, overlap, MIN_IOU),
            (everyone, _nearness(last_seen[:, None], boxes), _LOOSE_LINK),
        ):
            waiting, new = np.setdiff1d(candidates, numbers), np.flatnonzero(numbers < 0)
            pairs = likeness[np.ix_(waiting, new)]
            rows, columns = linear_sum_assignment(np.where(pairs > least, 1 - pairs, 1))
            linked = pairs[rows, columns] > least
            numbers[new[columns[linked]]] = waiting[rows[linked]]
        fresh = numbers < 0
        numbers[fresh] = len(last_seen) + np.arange(fresh.sum())
        last_seen = np.vstack([last_seen, boxes[fresh]])
        last_seen[numbers] = boxes
        plants.append(numbers)
    return plants


def _reach(boxes: np.ndarray) -> np.ndarray:
    """How far from a box's centre the centre of another box of the same plant may lie."""
    return (sides(boxes).max(axis=-1) + _SHIFT) / 2


def _nearness(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """For pairs of boxes, from 1 if they have one centre to 0 if they cannot show one plant.

    A plant is rooted, so its box stays in place but for the error of the tray's corners. It grows, and hardly shrinks.
    """
    distance = np.abs(centres(earlier) - centres(later)).max(axis=-1)
    nearness = (1 - distance / np.maximum(_reach(earlier), _reach(later))).clip(0)
    return np.where(_reach(later) >= _MOST_SHRINKAGE * _reach(earlier), nearness, 0)


def _clusters(views: list[np.ndarray], plants: list[np.ndarray]) -> np.ndarray:
    """For each plant, the first of those that it cannot be told apart from.

    An earlier and a later box in one place may show one plant, whatever their numbers say. That is ruled out only if
    one of them has a clearly better partner, of its own number, in the other's view.
    """
    boxes, plant = np.concatenate(views), np.concatenate(plants)
    view, count = np.repeat(np.arange(len(views)), list(map(len, views))), plant.max() + 1
    box_of = np.full((len(views), count), -1)
    box_of[view, plant] = np.arange(len(boxes))

    around = KDTree(centres(boxes)).query_ball_point(centres(boxes), _reach(boxes), p=np.inf)
    pairs = np.stack([np.repeat(np.arange(len(boxes)), list(map(len, around))), np.concatenate(around)])
    earlier, later = np.sort(
        pairs[:, (view[pairs[0]] != view[pairs[1]]) & (plant[pairs[0]] != plant[pairs[1]])], axis=0
    )

    def likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        values = _nearness(boxes[first], boxes[second]) * np.sqrt(paired_iou(boxes[first], boxes[second]))
        return np.where((first >= 0) & (second >= 0), values, 0)

    own = np.maximum(
        likeness(earlier, box_of[view[later], plant[earlier]]), likeness(box_of[view[earlier], plant[later]], later)
    )
    is_doubtful = (_nearness(boxes[earlier], boxes[later]) > 0) & (likeness(earlier, later) >= _RIVAL * own)
    edges = plant[earlier[is_doubtful]], plant[later[is_doubtful]]
    _, component = connected_components(coo_array((np.ones(len(edges[0])), edges), (count, count)), directed=False)
    return np.unique(component, return_index=True)[1][component]
