"""What a depth image's rows and columns show where they cross an edge or a hole."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from leo_ros.sim.sensor import JUMP

_WIDEST = 60
"""Pixels. A wider gap is out of range or out of view, rather than a hole in a surface."""
_FLANK, _SKIP = 5, 2
"""Readings over which a side's slope is taken, and those between it and the edge."""


class Crossings(NamedTuple):
    """One entry for each place where a row or a column meets a depth edge squarely."""

    jump: np.ndarray
    """Change of inverse depth, times the focal length: pixels of shadow per metre of baseline."""
    gap: np.ndarray
    """Pixels without a reading."""
    between: np.ndarray
    """Share of the two edge pixels that lie between the sides. NaN where that cannot be told."""
    rightward: np.ndarray
    """The x of the unit vector that points to the nearer side."""


def find_crossings(inverse: np.ndarray, focal: float, noise: float) -> tuple[Crossings, np.ndarray]:
    """The edges of an image of inverse depth, and the mask of its surfaces, holes included."""
    nearest = ndimage.distance_transform_edt(inverse == 0, None, False, True)
    smooth = cv2.GaussianBlur(inverse[tuple(nearest)], (0, 0), 4)
    down, right = np.gradient(smooth)
    length = np.hypot(down, right) + 1e-12
    down, right = down / length, right / length
    rows, in_rows = _scan(inverse, noise, right, right)
    columns, in_columns = _scan(inverse.T, noise, down.T, right.T)
    jump, *rest = np.hstack([rows, columns])
    return Crossings(jump * focal, *rest), in_rows & in_columns.T


def _scan(
    inverse: np.ndarray, noise: float, along: np.ndarray, rightward: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Along rows. `along` and `rightward` are components of the direction of nearing."""
    row, column = np.nonzero(inverse)
    value = inverse[row, column]

    def ahead(values: np.ndarray, count: int) -> np.ndarray:
        return np.roll(values, -count)

    def slope(first: int) -> np.ndarray:
        run = ahead(column, first + _FLANK) - ahead(column, first)
        return (ahead(value, first + _FLANK) - ahead(value, first)) / run.clip(1)

    before, after = slope(-_SKIP - _FLANK), slope(1 + _SKIP)
    mean = (before + after) / 2
    width = ahead(column, 1) - column
    span = ahead(column, 1 + _SKIP) - ahead(column, -_SKIP)
    jump = ahead(value, 1 + _SKIP) - ahead(value, -_SKIP) - mean * span
    step = ahead(value, 1) - value - mean * width
    least = np.maximum(JUMP * value, 6 * noise)
    whole = (ahead(row, -_SKIP - _FLANK) == ahead(row, 1 + _SKIP + _FLANK)) & (width <= _WIDEST)

    level = whole & (abs(jump) < least) & (abs(step) < least)
    last = np.cumsum(inverse.ravel() > 0) - 1
    surface = level[last].reshape(inverse.shape)

    edge = whole & (abs(jump) > 2 * least) & (step / np.where(jump, jump, 1) > 0.3)
    edge &= abs(step) == ndimage.maximum_filter1d(abs(step), 2 * (_SKIP + _FLANK) + 1)
    edge &= np.maximum(abs(before), abs(after)) * _FLANK < 0.3 * abs(jump)
    at = np.flatnonzero(edge)
    middle = row[at], column[at] + width[at] // 2
    gap = span[at] - 2 * _SKIP - 1
    inner = np.arange(1, 2 * _SKIP + 1)[:, None]
    share = (value[at - _SKIP + inner] - value[at - _SKIP] - mean[at] * inner) / jump[at]
    # Only the middle three fifths of a jump can be told from a side's own curve and noise.
    between = (abs(share - 0.5) < 0.3).sum(axis=0) / (2 * 0.6)
    between[(gap > 0) | (abs(jump[at]) < 5 * least[at])] = np.nan
    found = np.stack([abs(jump[at]), gap, between, rightward[middle]])
    return found[:, along[middle] * np.sign(jump[at]) > 0.9], surface
