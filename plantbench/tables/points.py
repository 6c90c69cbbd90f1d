"""Pixel positions as people type them. `option` says where the text came from, for messages."""

import re

import cv2
import numpy as np

from plantbench.errors import InputError


def points(text: str, option: str) -> np.ndarray:
    """(N, 2) from numbers in pairs, with any punctuation between."""
    numbers = re.findall(r"-?\d+(?:\.\d+)?", text)
    if not numbers or len(numbers) % 2 or re.search(r"[A-Za-z]", text):
        raise InputError(
            f"{option} '{text}' is not a list of x,y pixel positions, such as '10,20 300,22 298,210 12,208'."
        )
    return np.array(numbers, float).reshape(-1, 2)


def polygon(text: str, option: str) -> np.ndarray:
    """(N, 2) from its corners, or from two opposite corners of a rectangle."""
    corners = points(text, option)
    if len(corners) < 2:
        raise InputError(f"{option} '{text}' needs two opposite corners, or the corners of a polygon.")
    if len(corners) == 2:
        (left, top), (right, bottom) = corners
        corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    if not cv2.contourArea(corners.astype(np.float32)):
        raise InputError(f"{option} '{text}' encloses no area. Give two opposite corners, or go round a polygon.")
    return corners
