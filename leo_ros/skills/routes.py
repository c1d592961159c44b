"""Shortest ways over an occupancy map, for a round robot."""

from __future__ import annotations

import heapq
from dataclasses import dataclass

import cv2
import numpy as np

from leo_ros.perception.kernels import kernel
from leo_ros.perception.occupancy import CELL, FREE, UNKNOWN, Floor

MARGIN = 0.08
"""Between the robot's edge and the middle of a blocked cell, on a planned way."""
_COMFORT = 0.2
"""Nearer to an obstacle than this beyond the margin, a way counts as longer."""


@dataclass(frozen=True, eq=False)
class Route:
    points: np.ndarray
    """(N, 2), from the robot on."""
    facing: np.ndarray
    """The spot to turn to at the end."""


class Routes:
    """The ways from one spot. They may cross what is unknown, which is seen on the way."""

    def __init__(
        self, floor: Floor, spot: np.ndarray, radius: float, shunned: np.ndarray | None = None
    ) -> None:
        """Cells that are `shunned` count as blocked."""
        self.floor = floor
        open_ = floor.cells <= FREE if shunned is None else (floor.cells <= FREE) & ~shunned
        self.clearance = CELL * cv2.distanceTransform(
            open_.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE
        )
        spare = self.clearance - radius - MARGIN
        cost = 1 + 2.5 * (1 - spare / _COMFORT).clip(0) ** 2 + 0.7 * (floor.cells == UNKNOWN)
        self._cost = np.where(spare >= 0, cost, np.inf)
        # A robot that finds itself too near something may leave, without coming nearer.
        (x, y), out = floor.index(spot), int((radius + MARGIN) / CELL) + 2
        around = np.s_[max(x - out, 0) : x + out + 1, max(y - out, 0) : y + out + 1]
        tight = (spare[around] < 0) & (spare[around] >= spare[x, y]) & (floor.cells[around] <= FREE)
        self._cost[around][tight] = 10
        self.length = distances(self._cost, np.array([[x, y]]), np.inf)
        """Weighted metres to each cell; infinite where there is no way."""
        self.roomy = np.isfinite(self.length) & (spare >= 0)
        """Where the robot can go and stay."""
        self.airy = self.roomy & (spare >= _COMFORT / 2)
        """Where it goes if it has the choice."""

    def to(self, cell: np.ndarray, facing: np.ndarray) -> Route:
        return Route(self.floor.spots(_descend(self.length, self._cost, *cell)[::-1]), facing)


@kernel
def distances(cost: np.ndarray, sources: np.ndarray, limit: float) -> np.ndarray:
    """Dijkstra's algorithm from (N, 2) cells, in metres times `cost`, up to `limit`."""
    length = np.full(cost.shape, np.inf)
    heap = [(0.0, x, y) for x, y in sources]
    for _, x, y in heap:
        length[x, y] = 0.0
    while heap:
        here, x, y = heapq.heappop(heap)
        if here > length[x, y]:
            continue
        for i in range(max(x - 1, 0), min(x + 2, cost.shape[0])):
            for j in range(max(y - 1, 0), min(y + 2, cost.shape[1])):
                there = here + cost[i, j] * (CELL * 2**0.5 if i != x and j != y else CELL)
                if there < length[i, j] and there <= limit:
                    length[i, j] = there
                    heapq.heappush(heap, (there, i, j))
    return length


@kernel
def _descend(length: np.ndarray, cost: np.ndarray, x: int, y: int) -> np.ndarray:
    """The cells from one back to the source. Of equal ways, that nearest the straight line."""
    source = np.argmin(length)
    home_x, home_y = source // length.shape[1], source % length.shape[1]
    cells = [(x, y)]
    while length[x, y] > 0:
        best, chosen = np.inf, (x, y)
        away = np.hypot(home_x - x, home_y - y)
        for i in range(max(x - 1, 0), min(x + 2, length.shape[0])):
            for j in range(max(y - 1, 0), min(y + 2, length.shape[1])):
                aside = abs((i - x) * (home_y - y) - (j - y) * (home_x - x)) / away
                total = length[i, j] + cost[x, y] * CELL * np.hypot(i - x, j - y) + 1e-4 * aside
                if length[i, j] < length[x, y] and total < best:
                    best, chosen = total, (i, j)
        x, y = chosen
        cells.append(chosen)
    return np.array(cells)
