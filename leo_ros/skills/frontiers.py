"""The edges of what has been seen, from which a search goes on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from leo_ros.perception.occupancy import CELL, FREE, UNKNOWN, Floor
from leo_ros.skills import sight
from leo_ros.skills.routes import Routes

_SIGHT = 2.0
"""How far beyond a frontier the unknown is counted."""
_LEAST = 0.4
"""Square metres. Nothing is searched for in a smaller patch."""
_PIECE = 1.0
_SPENT = 0.5
_NOOK = 0.45
"""Unknown floor nearer than this to a wall is not counted as open."""
_SHORT = 0.8
"""How far short of a frontier the robot may stop."""


@dataclass(frozen=True, eq=False)
class Frontier:
    cell: np.ndarray
    stand: np.ndarray
    """The cell from which it is looked at."""
    beyond: np.ndarray
    """The middle of the unknown next to it."""
    area: float
    """Of the unknown beyond it that is clear of walls. A nook behind a cupboard has none."""
    length: float


def edges(floor: Floor) -> np.ndarray:
    """Free cells beside an unknown patch that is more than a gap between rays."""
    return (floor.cells == FREE) & (cv2.dilate(_unknown(floor), np.ones((3, 3), np.uint8)) > 0)


def find(routes: Routes, spent: Sequence[np.ndarray]) -> list[Frontier]:
    """Those within reach, a metre or so apart, but none near a spot in `spent`."""
    floor, unknown = routes.floor, _unknown(routes.floor)
    cells = np.argwhere(edges(floor) & routes.roomy)
    for spot in spent:
        cells = cells[np.linalg.norm(floor.spots(cells) - spot, axis=1) > _SPENT]
    cells = cells[np.argsort(routes.length[tuple(cells.T)], kind="stable")]
    found, reach, gap = [], round(_SIGHT / CELL), round(_NOOK / CELL)
    wide = unknown & ~sight.widened(sight.walls(floor), gap)
    while len(cells):
        cell = cells[0]
        low = (cell - reach).clip(0)
        window = np.s_[low[0] : cell[0] + reach + 1, low[1] : cell[1] + reach + 1]
        patch = _patch(unknown[window], cell - low, 1)
        if large := len(patch) * CELL**2 > _LEAST:
            close = patch[np.abs(patch + low - cell).max(axis=1) < reach // 3]
            beyond = floor.spots(low + close.mean(axis=0))
            area = len(_patch(wide[window], cell - low, gap)) * CELL**2
            length = float(routes.length[tuple(cell)])
            found.append(Frontier(cell, _stand(routes, cell), beyond, area, length))
        cells = cells[np.linalg.norm(cells - cell, axis=1) * CELL > _PIECE * large + 0.2]
    return found


def _patch(mask: np.ndarray, cell: np.ndarray, gap: int) -> np.ndarray:
    """The cells of the parts of a mask that come within `gap` cells of one."""
    count, labels = cv2.connectedComponents(mask, connectivity=4)
    parts = labels.astype(int)
    (x, y), (right, top) = (cell - gap).clip(0), cell + gap + 1
    touched = np.bincount(parts[x:right, y:top].ravel(), minlength=count) > 0
    return np.argwhere(touched.take(parts) & (mask > 0))


def _stand(routes: Routes, cell: np.ndarray) -> np.ndarray:
    """The last cell with room to spare on the way to one. No nook is worth squeezing into."""
    way = routes.floor.index(routes.to(cell, cell).points)[::-1][: round(_SHORT / CELL)]
    airy = routes.airy[tuple(way.T)]
    return way[airy.argmax() if airy.any() else routes.clearance[tuple(way.T)].argmax()]


def _unknown(floor: Floor) -> np.ndarray:
    unknown = (floor.cells == UNKNOWN).astype(np.uint8)
    return cv2.morphologyEx(unknown, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
