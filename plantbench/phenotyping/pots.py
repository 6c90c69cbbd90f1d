"""A tray's pots, from its grid and its four outer corners."""

import cv2
import numpy as np
import pandas as pd

from plantbench.errors import InputError
from plantbench.tables.dataset import BOX


def row_name(row: int) -> str:
    """A to Z, then AA."""
    return (row_name(row // 26 - 1) if row >= 26 else "") + chr(ord("A") + row % 26)


def pot_grid(rows: int, columns: int, corners: np.ndarray, tray: str = "") -> pd.DataFrame:
    """`pot, tray, row, column` and a box for each pot.

    The (4, 2) corners go round the tray: first that at pot A1, then that at the other end of row A.
    """
    if not cv2.isContourConvex(np.float32(corners)) or cv2.contourArea(np.float32(corners)) < 4 * rows * columns:
        raise InputError(
            f"The corners {corners.tolist()} do not go round a tray. Start at pot A1, go along row A, and on round."
        )
    grid = np.array([[0, 0], [columns, 0], [columns, rows], [0, rows]], np.float32)
    row, column = np.divmod(np.arange(rows * columns), columns)
    # The middles of a cell's sides: its corners would reach into the next pots when the tray is turned.
    middles = np.c_[column, row][:, None] + np.array([[0.5, 0], [1, 0.5], [0.5, 1], [0, 0.5]])
    seen = cv2.perspectiveTransform(middles, cv2.getPerspectiveTransform(grid, np.float32(corners)))
    boxes = np.c_[seen.min(axis=1), seen.max(axis=1)].round().astype(int)
    names = [f"{tray}{'-' * bool(tray)}{row_name(r)}{c + 1}" for r, c in zip(row, column, strict=True)]
    table = pd.DataFrame({"pot": names, "tray": tray, "row": row + 1, "column": column + 1})
    return table.join(pd.DataFrame(boxes, columns=BOX))
