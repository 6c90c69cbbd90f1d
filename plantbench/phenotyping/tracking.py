"""Plant ids through time, by OPPD's method: boxes are matched between consecutive images in the tray's own frame."""

from collections.abc import Mapping

import cv2
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from plantbench.phenotyping.boxes import centres, iou, sides
from plantbench.tables.dataset import BOX

MIN_IOU = 0.3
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


def track_plants(images: pd.DataFrame, boxes: pd.DataFrame, corners: Mapping[str, np.ndarray]) -> pd.Series:
    """A plant id for each row of `boxes`. `images` needs `image, tray, time`."""
    rows_of, coordinates = boxes.groupby("image").indices, boxes[BOX].to_numpy()
    plants = np.empty(len(boxes), object)
    for tray, series in images.sort_values(["time", "image"]).groupby("tray"):
        before, numbers_before, found = np.empty((0, 4)), np.empty(0, int), 0
        # An image without boxes is passed over, so that one unlabelled photograph does not cut every track.
        for image in series["image"][series["image"].isin(rows_of)]:
            rows = rows_of[image]
            now = in_tray_frame(coordinates[rows], corners[image])
            overlap = iou(before, now)
            old, new = linear_sum_assignment(np.where(overlap > MIN_IOU, 1 - overlap, 1))
            linked = overlap[old, new] > MIN_IOU
            numbers = np.zeros(len(rows), int)
            numbers[new[linked]] = numbers_before[old[linked]]
            fresh = np.flatnonzero(numbers == 0)
            numbers[fresh] = found + 1 + np.arange(len(fresh))
            before, numbers_before, found = now, numbers, found + len(fresh)
            plants[rows] = [f"{tray}_plant{number:04d}" for number in numbers]
    return pd.Series(plants, index=boxes.index, dtype=str)
