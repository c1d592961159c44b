"""Level tops, found in a height map: from above, a shelf's boards are hidden and a table is not."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from leo_ros.perception.kernels import kernel

_CELL, _MARGIN, _MOST_CELLS = 0.05, 10, 4_000_000
_FLAT = 0.025


@dataclass(eq=False)
class Top:
    height: float
    area: float
    is_table: bool
    """High and broad, unlike a seat, a rim or the back of a sofa."""
    origin: np.ndarray
    distance: np.ndarray
    """From each cell of the plan to the top, in metres."""
    beside: np.ndarray
    """The cells next to it where something rises past it, such as the back of a chair."""

    def covers(self, points: np.ndarray, margin: float) -> np.ndarray:
        return self.distance[self._cells(points)] <= margin

    def _cells(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells = ((points[:, :2] - self.origin) / _CELL).astype(int)
        cells = cells.clip(0, np.array(self.distance.shape) - 1)
        return cells[:, 0], cells[:, 1]

    def carries(self, points: np.ndarray) -> np.ndarray:
        """The top and what runs down from it without a break: legs and fronts, not a chair."""
        under = self.covers(points, 1.5 * _CELL) & (points[:, 2] < self.height + _FLAT)
        under &= ~self.beside[self._cells(points)]
        cells = ((points[under] - (*self.origin, self.height + _FLAT)) / _CELL * (1, 1, -1)).astype(
            int
        )
        under[under] = _hanging(cells) if len(cells) else False
        return under


def find_tops(points: np.ndarray, dense: bool) -> Iterator[Top]:
    """Of one connected clump. Unless `dense`, a top is seen as rows of samples far apart."""
    origin, heights = _height_map(points)
    known = np.sort(heights[heights > 0.3])
    while len(known) >= 10:
        counts = np.searchsorted(known, known + 1.5 * _FLAT) - np.arange(len(known))
        first = int(counts.argmax())
        if counts[first] < (30 if dense else max(10, 0.25 * (heights > 0).sum())):
            return
        height = float(known[first + counts[first] // 2])
        known = known[np.abs(known - height) > 1.5 * _FLAT]
        level = (np.abs(heights - height) < _FLAT).astype(np.uint8)
        count, regions, stats, _ = cv2.connectedComponentsWithStats(
            _close(level, 3 if dense else 9)
        )
        for k in range(1, count):
            if stats[k, cv2.CC_STAT_AREA] < (30 if dense else 10):
                continue
            own = (regions == k) & (level > 0)
            # Clutter hides a top, but a dip in it is none of it.
            plan = _close(own.astype(np.uint8), 9)
            sunk = (plan > 0) & (heights > 0) & (heights < height - 0.1)
            plan[sunk] = 0
            broad = cv2.erode(plan, _disc(7)).any() and sunk.sum() < 0.5 * own.sum()
            is_table = bool(
                broad and height > 0.58 and own.sum() > (0.4 if dense else 0.15) * plan.sum()
            )
            distance = _CELL * cv2.distanceTransform(1 - plan, cv2.DIST_L2, 3)
            beside = dense & (heights > height + 0.08) & (cv2.erode(plan, _disc(3)) == 0)
            beside &= cv2.dilate((beside & (plan == 0)).astype(np.uint8), _disc(3)) > 0
            yield Top(
                float(np.median(heights[own])),
                plan.sum() * _CELL**2,
                is_table,
                origin,
                distance,
                beside,
            )


def _disc(size: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size))


def _close(mask: np.ndarray, size: int) -> np.ndarray:
    return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((size, size), np.uint8))


@kernel
def _height_map(points: np.ndarray) -> tuple:
    origin = np.array([points[:, 0].min(), points[:, 1].min()]) - _MARGIN * _CELL
    rows = int((points[:, 0].max() - origin[0]) / _CELL) + _MARGIN
    columns = int((points[:, 1].max() - origin[1]) / _CELL) + _MARGIN
    if rows * columns > _MOST_CELLS:
        return origin, np.zeros((1, 1), np.float32)
    heights = np.zeros((rows, columns), np.float32)
    for i in range(len(points)):
        x, y = int((points[i, 0] - origin[0]) / _CELL), int((points[i, 1] - origin[1]) / _CELL)
        heights[x, y] = max(heights[x, y], points[i, 2])
    return origin, heights


@kernel
def _hanging(cells: np.ndarray) -> np.ndarray:
    """Which cells, given as x, y and layers down, are reached by going straight or steeply down."""
    x, y = cells[:, 0] - cells[:, 0].min() + 1, cells[:, 1] - cells[:, 1].min() + 1
    reached = np.full((x.max() + 2, y.max() + 2, cells[:, 2].max() + 1), False)
    hangs = np.zeros(len(cells), np.bool_)
    for i in np.argsort(cells[:, 2]):
        z = cells[i, 2]
        hangs[i] = z < 2 or reached[x[i], y[i], z - 2]
        hangs[i] = hangs[i] or reached[x[i] - 1 : x[i] + 2, y[i] - 1 : y[i] + 2, z - 1].any()
        reached[x[i], y[i], z] = hangs[i]
    return hangs
